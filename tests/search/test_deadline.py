"""Recall under a deadline: by a clock that the test moves, or while the test holds what it waits for."""

import itertools
import sqlite3
import threading
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import closing, contextmanager, suppress

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables.config import ContextThreadPoolExecutor

from context_compression.engine import recall_deadline
from tests.memory.chats import Chat
from tests.search.support import Topics, put
from tests.support import STORED, Rig, prose
from tests.workspace.own_store import DictStore
from workspace_fs import open_workspace
from workspace_fs.search import sqlite_file


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(recall_deadline, "monotonic", lambda: 0.0)
    rig = Rig()
    put(rig.workspace.for_thread("t"), f"{prose(5_000)}\nthe swordfish swims")
    put(rig.workspace.for_thread("t"), "a small swordfish")
    return rig


@pytest.mark.parametrize("query", ["swordfish", "where swordfish are"])
def test_text_too_large_to_index_in_time_is_scanned(rig, query, monkeypatch):
    monkeypatch.setattr(recall_deadline, "INDEX_SECONDS", 0.001)
    answer = rig.ask("recall_search", "t", query=query)
    assert "swordfish swims" in answer and "small swordfish" in answer and "not indexed" in answer
    assert "Partial" in rig.ask("recall_search", "t", query=query, last_minutes=5)
    monkeypatch.setattr(recall_deadline, "INDEX_SECONDS", 3)
    answer = rig.ask("recall_search", "t", query=query)
    assert "swordfish swims" in answer and "Partial" not in answer


def test_when_time_runs_out_it_does_not_claim_that_nothing_is_stored(rig, monkeypatch):
    monkeypatch.setattr(recall_deadline, "monotonic", itertools.count(step=10).__next__)
    answer = rig.ask("recall_search", "t", query="swordfish")
    assert "time ran out" in answer and "Nothing stored" not in answer and "swordfish" not in answer


def test_a_users_other_threads_are_under_the_same_deadline(monkeypatch):
    rig = Rig(user_separator=":")
    rig.run("The swordfish swims.", "ann:1")
    monkeypatch.setattr(recall_deadline, "monotonic", itertools.count(step=10).__next__)
    answer = rig.ask("recall_search", "ann:2", query="swordfish")
    assert "time ran out" in answer and "swims" not in answer
    monkeypatch.setattr(recall_deadline, "monotonic", lambda: 0.0)
    answer = rig.ask("recall_search", "ann:2", query="swordfish")
    assert "swordfish swims" in answer and "Partial" not in answer


@pytest.fixture
def impatient(monkeypatch):
    """Within this, a wait for the index is short. The clock stands still, so that no other step is late."""
    monkeypatch.setattr(recall_deadline, "monotonic", lambda: 0.0)

    @contextmanager
    def impatient(*limits):
        with monkeypatch.context() as patch:
            for limit in limits:
                patch.setattr(recall_deadline, limit, 0.3)
            yield

    return impatient


@contextmanager
def locked(folder, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_WAIT_SECONDS", 30)
    with closing(sqlite3.connect(next(folder.rglob(".index.sqlite")))) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


@pytest.mark.parametrize("query", ["swordfish", "where swordfish are"])
def test_a_scan_answers_while_the_index_is_locked(tmp_path, impatient, monkeypatch, query):
    rig = Rig(workspace=tmp_path)
    put(rig.workspace.for_thread("t"), "the swordfish swims")
    assert "Partial" not in rig.ask("recall_search", "t", query=query)
    with locked(tmp_path, monkeypatch), impatient("INDEX_WAIT_SECONDS"):
        answer = rig.ask("recall_search", "t", query=query)
    assert "swordfish swims" in answer and "Partial" in answer
    assert "Partial" not in rig.ask("recall_search", "t", query=query)


def test_a_chat_goes_on_while_the_index_is_locked(tmp_path, impatient, monkeypatch, caplog):
    chat = Chat(workspace=tmp_path, turns=1, retrieve_tokens=300)
    chat.say("The swordfish swims.")
    chat.say("Hello.")
    with locked(tmp_path, monkeypatch), impatient("ANSWER_SECONDS"):
        chat.say("What does the swordfish do?")
        threads = threading.active_count()
        chat.say("Well?")
        for thread in threading.enumerate()[threads:]:
            thread.join(10)
        assert threading.active_count() <= threads
    assert "Partial" in chat.last[-1].text and "ran out of time" in caplog.text
    chat.say("Tell me of the swordfish.")
    assert "swordfish swims" in chat.last[-1].text and "Partial" not in chat.last[-1].text


class Holding(DictStore):
    """Does not answer a read of a key with `held` in it until it is released."""

    held = None

    @contextmanager
    def holding(self, part):
        self.held, self.reached, self.released = part, Future(), threading.Event()
        yield
        self.held = None
        self.released.set()

    def read(self, key):
        if self.held and self.held in key:
            with suppress(InvalidStateError):  # another read was first
                self.reached.set_result(key)
            self.released.wait(30)
        return super().read(key)

    def until_held(self, seconds, work):
        """A wait whose time runs out when `work` reaches the held read, however long that takes."""
        job = (pool := ContextThreadPoolExecutor()).submit(work)
        pool.shutdown(wait=False)
        wait([job, self.reached], 30, FIRST_COMPLETED)
        return job.result(0)


def test_a_store_that_does_not_answer(impatient):
    rig = Rig(workspace=(store := Holding()))
    put(rig.workspace.for_thread("t"), "the swordfish swims")
    with store.holding("tool_results"), impatient("INDEX_WAIT_SECONDS", "ANSWER_SECONDS"):
        answer = rig.ask("recall_search", "t", query="swordfish")
    assert "time ran out" in answer and "Nothing stored" not in answer


def test_an_embedding_model_that_does_not_answer(impatient):
    class Held(Topics):
        def embed_query(self, text):
            released.wait(30)
            return super().embed_query(text)

    rig, released = Rig(workspace=open_workspace("memory://", embeddings=Held("fish"))), threading.Event()
    put(rig.workspace.for_thread("t"), "the swordfish swims")
    with impatient("INDEX_WAIT_SECONDS"):
        answer = rig.ask("recall_search", "t", query="swordfish")
    released.set()
    assert "swordfish swims" in answer and "Partial" in answer


@pytest.mark.parametrize("way", ["tool", "chat"])
def test_one_huge_thread_hides_no_other(impatient, monkeypatch, way):
    def recalled():
        if way == "tool":
            return chat.ask("recall_search", "ann:now", query="swordfish")
        chat.run(f"Swordfish{next(marks)}", "ann:now")
        return chat.last[-1].text

    marks = iter("?!")
    monkeypatch.setattr("context_compression.engine.user_threads._LARGE_LOG_BYTES", 20_000)
    chat = Chat(workspace=(store := Holding()), retrieve_tokens=600 if way == "chat" else 0, user_separator=":")
    chat.run(f"{prose(6_000)}\nA huge swordfish.", "ann:huge")
    chat.run("A small swordfish.", "ann:small")
    chat.restart()
    with store.holding("ann_huge"), monkeypatch.context() as patch:
        patch.setattr(recall_deadline, "within", store.until_held)
        answer = recalled()
    assert "small swordfish" in answer and "Partial" in answer and "huge swordfish" not in answer
    answer = recalled()
    assert "small swordfish" in answer and "Partial" not in answer and "huge swordfish" in answer


def test_a_long_thread_is_indexed_a_part_at_a_time_and_reads_as_one(monkeypatch):
    monkeypatch.setattr("context_compression.engine.user_threads._PART_CHARS", 2_000)
    rig = Rig(user_separator=":")
    rig.run([HumanMessage("A swordfish."), AIMessage(prose(9_000)), HumanMessage("A lionfish.")], "ann:1")
    rig.run("A catfish.", "ann:short")
    answers = []
    while not answers or "Partial" in answers[-1]:
        assert len(answers) < 10
        monkeypatch.setattr(recall_deadline, "monotonic", itertools.count(step=0.1).__next__)
        answers.append(rig.ask("recall_search", "ann:2", query="swordfish lionfish catfish"))
    assert len(answers) > 1 and all(f"A {kind}fish." in answers[-1] for kind in ("sword", "lion"))
    assert "A catfish." in answers[0]
    monkeypatch.setattr(recall_deadline, "monotonic", lambda: 0.0)
    path = STORED.search(rig.ask("recall_search", "ann:2", query="lionfish"))[0]
    page = rig.ask("recall_read", "ann:2", path=path)
    earlier = STORED.search(page)[0]
    assert "A lionfish." in page and "the build" in rig.ask("recall_read", "ann:2", path=earlier)
    assert "A swordfish." in rig.ask("recall_search", "ann:2", query="swordfish", path=path)


def test_reading_another_thread_does_not_wait_for_it(impatient):
    rig = Rig(workspace=(store := Holding()), user_separator=":")
    rig.run("The swordfish swims.", "ann:1")
    path = STORED.search(rig.ask("recall_search", "ann:2", query="swordfish"))[0]
    rig.restart()
    with store.holding("ann_1"), impatient("ANSWER_SECONDS"):
        assert "Ask again" in rig.ask("recall_read", "ann:2", path=path)
    assert "swordfish swims" in rig.ask("recall_read", "ann:2", path=path)
