"""What search keeps in memory is bounded in bytes."""

import gc

import pytest
from langgraph.store.memory import InMemoryStore

from tests.support import Rig, calling, prose
from workspace_fs.search.sqlite_file import Database

MOST_BYTES = 600_000


def index_bytes():
    """By SQLite's own count, of every index in memory."""
    gc.collect()
    databases = [each._db for each in gc.get_objects() if type(each) is Database and each._db and not each._path]
    return sum(len(db.serialize()) for db in databases)


@pytest.mark.parametrize("store", [InMemoryStore, lambda: "memory://"])
def test_local_indexes(store, monkeypatch):
    monkeypatch.setattr("workspace_fs.search.local._MOST_BYTES", MOST_BYTES)
    rig, before = Rig(workspace=store()), index_bytes()
    for thread in "01234567":
        rig.model.script[:] = [calling("fetch", tokens=15_000, seed=int(thread))]
        rig.ask("recall_search", thread, rig.run(thread=thread), query="build")
    assert MOST_BYTES / 2 < index_bytes() - before < 2 * MOST_BYTES
    assert "tool_results" in rig.ask("recall_search", "0", query="build")


def test_the_copies_of_users_threads(monkeypatch):
    monkeypatch.setattr("context_compression.engine.user_threads._BYTES_KEPT", MOST_BYTES)
    rig, before = Rig(user_separator=":"), index_bytes()
    monkeypatch.setattr("workspace_fs.search.local._MOST_BYTES", 0)  # the threads' own indexes
    for user in range(8):
        rig.run(f"swordfish{user} {prose(15_000, user)}", f"{user}:1")
        rig.ask("recall_search", f"{user}:2", query="build")
    assert MOST_BYTES / 3 < index_bytes() - before < 2 * MOST_BYTES
    assert "swordfish0" in rig.ask("recall_search", "0:2", query="swordfish0")
