"""Embedding in the background ends when its thread is erased."""

import threading

import pytest
from langgraph.store.memory import InMemoryStore

from context_compression import erase
from tests.search.support import Topics, put
from tests.support import Rig, prose
from workspace_fs import open_workspace


class Held(Topics):
    """Does not answer its first batch until it is released."""

    def __init__(self):
        super().__init__("fish")
        self.asked, self.released, self.batches = threading.Event(), threading.Event(), 0

    def embed_documents(self, texts):
        self.batches, self.worker = self.batches + 1, threading.current_thread()
        self.asked.set()
        self.released.wait(30)
        return super().embed_documents(texts)

    def batches_despite_erasing(self, workspace):
        assert self.asked.wait(30)
        assert erase(workspace, "ann:1")
        self.released.set()
        self.worker.join(30)
        return self.batches


@pytest.mark.parametrize("crowded", [False, True])
@pytest.mark.parametrize("store", ["folder", "memory", "langgraph"])
def test_no_more_of_its_stored_text_is_sent(tmp_path, monkeypatch, store, crowded):
    monkeypatch.setattr("workspace_fs.search.local._MOST_INDEXES", 1)
    place = {"folder": tmp_path, "memory": "memory://", "langgraph": InMemoryStore()}[store]
    rig = Rig(workspace=open_workspace(place, embeddings=(model := Held())))
    put(rig.workspace.for_thread("ann:1"), prose(25_000))
    rig.ask("recall_search", "ann:1", query="fish")
    if crowded:
        rig.ask("recall_search", "bob:1", query="fish")
    assert model.batches_despite_erasing(rig.workspace) == 1


def test_nor_of_what_another_thread_has_copied():
    rig = Rig(workspace=open_workspace("memory://", embeddings=(model := Held())), user_separator=":", window=64_000)
    rig.run(prose(25_000), "ann:1")
    rig.ask("recall_search", "ann:2", query="fish")
    assert model.batches_despite_erasing(rig.workspace) == 1
