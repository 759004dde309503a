"""Files that a real `SqliteSaver` wrote under a real agent."""

import json
import operator
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from typing import Annotated, TypedDict
from uuid import uuid4

import ormsgpack
import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Overwrite, interrupt

from context_compression import compression_middleware
from context_compression.engine.encoding import load_counter
from context_compression.memory import load_chat
from context_compression.replay.harness import Replay
from context_compression.sessions.transcripts import TranscriptError, documents, read_transcripts
from tests.support import Provider, call, calling, fetch, prose, summarizer
from tests.transcripts.samples import MESSAGES, STORY, outline

THREAD = {"configurable": {"thread_id": "t1"}}
AGENTS = pytest.mark.parametrize("create", [create_agent, create_deep_agent])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a b?#%.sqlite"


@pytest.fixture
def saver(path):
    """It stays open, as in a running app, so the newest checkpoints are only in the write-ahead log."""
    with SqliteSaver.from_conn_string(str(path)) as saver:
        yield saver


def texts(path, session=None):
    return [message.text for message in load_chat(path, session)]


def script(steps, tokens=5):
    return [*(calling("fetch", tokens=tokens, seed=n) for n in range(steps)), "Done."]


def story(task, steps, tokens=5):
    return [task, *(text for n in range(steps) for text in ("", prose(tokens, n))), "Done."]


def ask(agent, words, config=THREAD, **options):
    return agent.invoke({"messages": [{"role": "user", "content": words}]}, config, **options)["messages"]


def graph(saver, node, state=MessagesState):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(checkpointer=saver)


def holding(saver, messages):
    app = graph(saver, lambda state: {})
    app.invoke({"messages": [message.model_copy() for message in messages]}, THREAD)
    return app


@AGENTS
@pytest.mark.parametrize("durability", [pytest.param("sync", marks=pytest.mark.long), "exit"])
def test_each_thread_is_what_the_agent_holds_and_replays(path, saver, create, durability):
    # A deep agent stores only its writes, and the whole list at every 50th.
    agent = create(Provider(script(27) + script(1) + script(2)), [fetch], checkpointer=saver)
    ask(agent, "One.", durability=durability)
    first = ask(agent, "Two.", durability=durability)
    second = ask(agent, "Three.", {"configurable": {"thread_id": "t2"}}, durability=durability)
    transcripts = read_transcripts(path)
    assert [(t.session_id, t.messages, t.warnings) for t in transcripts] == [("t1", first, ()), ("t2", second, ())]
    assert len(transcripts[0].call_times) == 30
    replay = Replay(transcripts[1], load_counter())
    assert replay.matches(replay.baseline.messages)


@pytest.mark.parametrize(("create", "durability"), [(create_agent, "sync"), (create_deep_agent, "exit")])
def test_what_a_summary_replaced_is_recovered(path, saver, create, durability):
    class Summarising(SummarizationMiddleware):
        """Under another name, so that a deep agent takes it beside its own."""

    middleware = [Summarising(summarizer(), trigger=("messages", 7), keep=("messages", 2))]
    agent = create(Provider(script(8)), [fetch], middleware=middleware, checkpointer=saver)
    assert len(ask(agent, "Go.", durability=durability)) < 8
    (transcript,) = read_transcripts(path)
    assert [message.text for message in transcript.messages] == story("Go.", 8)
    assert transcript.warnings == ("the harness's own compactions, left out: 3",)


def test_a_summary_stays_if_no_checkpoint_holds_what_it_replaced(path, saver):
    middleware = [SummarizationMiddleware(summarizer(), trigger=("messages", 7), keep=("messages", 2))]
    agent = create_agent(Provider(["Hello.", *script(8)]), [fetch], middleware=middleware, checkpointer=saver)
    ask(agent, "Hi.", durability="exit")
    state = ask(agent, "Go.", durability="exit")
    (transcript,) = read_transcripts(path)
    assert [message.text for message in transcript.messages] == ["Hi.", "Hello.", *(m.text for m in state)]
    assert transcript.warnings == ("summaries of messages that no checkpoint holds, kept in their place: 1",)


def test_a_run_that_was_saved_only_after_it_was_trimmed_says_so(path, saver):
    app = graph(saver, lambda state: {"messages": Overwrite([AIMessage("Done.", id=str(uuid4()))])})
    for words in ("One.", "Two."):
        ask(app, words, durability="exit")
    assert read_transcripts(path)[0].warnings[0].startswith("gaps between checkpoints")


def test_a_message_that_is_given_an_id_later_is_read_once(path, saver):
    class State(TypedDict):
        messages: list

    ask(graph(saver, lambda state: {"messages": [HumanMessage("Go.", id="1"), AIMessage("Done.")]}, State), "Go.")
    assert texts(path) == ["Go.", "Done."]


def test_what_this_package_pruned_is_recovered(path, saver):
    options = {"summary_model": summarizer(), "background_notes": False, "prune_state": True}
    replies = [AIMessage(prose(700, n), tool_calls=[call("fetch", tokens=5, seed=n)]) for n in range(20)]
    middleware = compression_middleware("memory://", **options)
    agent = create_agent(Provider(replies, window=8_000), [fetch], middleware=middleware, checkpointer=saver)
    assert len(ask(agent, "Go.")) < 30
    assert texts(path) == ["Go.", *(prose(size, n) for n in range(20) for size in (700, 5)), "Done."]


def test_a_sub_agent_is_a_session_of_its_own(path, saver):
    task = calling("task", description="Look.", subagent_type="general-purpose")
    ask(create_deep_agent(Provider([task, *script(1), "All done."]), [fetch], checkpointer=saver), "Go.")
    thread, sub_agent = read_transcripts(path)
    assert texts(path, "t1") == [message.text for message in thread.messages] == ["Go.", "", "Done.", "All done."]
    assert sub_agent.session_id.startswith("t1/tools:")
    assert [message.text for message in sub_agent.messages] == story("Look.", 1)


def test_an_agent_that_is_a_node_is_read_once(path, saver):
    ask(graph(saver, create_agent(Provider(script(1)), [fetch])), "Go.")
    (transcript,) = read_transcripts(path)
    assert [message.text for message in transcript.messages] == story("Go.", 1)
    assert transcript.warnings == ("subgraphs whose messages are all in their thread, left out: 1",)


@AGENTS
def test_a_result_that_is_still_a_pending_write_is_read(path, saver, create):
    @tool
    def wait() -> str:
        """Wait for a person."""
        return interrupt("?")

    reply = AIMessage("", tool_calls=[call("fetch", tokens=5), call("wait")])
    ask(create(Provider([reply]), [fetch, wait], checkpointer=saver), "Go.")
    assert texts(path) == ["Go.", "", prose(5), "[no result was recorded]"]


@AGENTS
def test_a_call_that_a_person_edited_is_read_as_it_was_next_sent(path, saver, create):
    model = Provider(script(1))
    agent = create(model, [fetch], middleware=[HumanInTheLoopMiddleware({"fetch": True})], checkpointer=saver)
    ask(agent, "Go.")
    edit = {"type": "edit", "edited_action": {"name": "fetch", "args": {"tokens": 9}}}
    agent.invoke(Command(resume={"decisions": [edit]}), THREAD)
    assert load_chat(path)[:3] == model.requests[-1][-3:]


@AGENTS
def test_the_newest_fork_is_read(path, saver, create):
    agent = create(Provider(["A.", "B.", "C."]), checkpointer=saver)
    ask(agent, "One.")
    fork = agent.get_state(THREAD).config
    ask(agent, "Two.")
    state = ask(agent, "Three.", fork)
    (transcript,) = read_transcripts(path)
    assert [m.text for m in transcript.messages] == [m.text for m in state] == ["One.", "A.", "Three.", "C."]
    assert transcript.warnings[0].startswith("records on an abandoned branch")


@AGENTS
@pytest.mark.parametrize(
    ("change", "kept", "warning"),
    [
        (lambda m: [RemoveMessage(id=each.id) for each in m[:4]], 5, None),
        (lambda m: Overwrite(m[4:]), 5, None),
        (lambda m: [m[2].model_copy(update={"content": "[cleared]"})], 5, "the harness's own compactions"),
        (lambda m: [RemoveMessage(id="__remove_all__"), SystemMessage("So far"), m[4]], 5, "the harness's own comp"),
        (lambda m: [RemoveMessage(id=m[4].id)], 4, "messages undone by a rewind"),
    ],
    ids=["trimmed", "overwritten", "cleared", "unmarked-summary", "undone"],
)
def test_changes_that_an_app_makes(path, saver, create, change, kept, warning):
    agent = create(Provider(), checkpointer=saver)
    state = agent.invoke({"messages": [message.model_copy() for message in MESSAGES[:4]]}, THREAD)["messages"]
    agent.update_state(THREAD, {"messages": change(state)})
    (transcript,) = read_transcripts(path)
    assert outline(transcript) == STORY[:kept]
    assert [each.startswith(warning) for each in transcript.warnings] == ([True] if warning else [])


def test_plain_messages_with_no_ids_that_repeat(path, saver):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    app = graph(saver, lambda state: {"messages": [("assistant", "Yes.")]}, State)
    for _ in range(2):
        ask(app, "More?")
    assert texts(path) == ["More?", "Yes."] * 2


def test_a_deep_agent_whose_first_checkpoints_were_deleted_says_so(path, saver):
    agent = create_deep_agent(Provider(["A.", "B."]), checkpointer=saver)
    ask(agent, "One.")
    with saver.cursor() as cursor:
        cursor.execute("DELETE FROM checkpoints WHERE checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints)")
    ask(agent, "Two.")
    assert read_transcripts(path)[0].warnings == ("links to history that is not in this file, not followed: 1",)


def test_a_closed_file_is_not_changed(path):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        holding(saver, MESSAGES)
    before = path.read_bytes()
    assert outline(read_transcripts(path)[0]) == STORY
    assert path.read_bytes() == before


def test_reading_leaves_the_app_its_locks(path, saver):
    """Without them, the next process to close the file deletes the log that the app is writing to."""
    app = holding(saver, MESSAGES)
    read_transcripts(path)
    code = (
        "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); print(db.execute(sys.argv[2]).fetchall()); db.close()"
    )
    count = [sys.executable, "-c", code, str(path), "SELECT count(*) FROM checkpoints"]
    before = subprocess.check_output(count)
    ask(app, "More.")
    assert subprocess.check_output(count) != before


def store(saver, kind, data):
    """Replace every checkpoint of the thread."""
    holding(saver, MESSAGES)
    with saver.cursor() as cursor:
        cursor.execute("UPDATE checkpoints SET type = ?, checkpoint = ?", (kind, data))


def test_json_checkpoints_of_early_releases(path, saver):
    store(saver, "json", json.dumps({"channel_values": {"messages": dumpd(MESSAGES)}}))
    assert outline(read_transcripts(path)[0]) == STORY


def test_nothing_that_a_file_names_is_called(path, saver, tmp_path):
    made = tmp_path / "made"
    named = ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(made)]))
    reply = {"type": "ai", "content": "Done.", "additional_kwargs": {"x": named}}
    store(saver, "msgpack", ormsgpack.packb({"channel_values": {"messages": [named, reply], "other": named}}))
    (transcript,) = read_transcripts(path)
    assert set(transcript.warnings) == {"unknown records, left out: 1", "Python objects in messages, left out: 1"}
    assert not made.exists()


def test_a_pickled_thread_is_counted_and_the_others_are_read(path, saver):
    store(saver, "pickle", pickle.dumps({}))
    messages = [HumanMessage("Hi."), calling("fetch"), ToolMessage("A", tool_call_id="a", artifact=date.min)]
    graph(saver, lambda state: {}).invoke({"messages": messages}, {"configurable": {"thread_id": "t2"}})
    (transcript,) = read_transcripts(path)
    assert transcript.session_id == "t2"
    assert "threads that are pickled or encrypted, left out: 1" in transcript.warnings


@pytest.mark.parametrize(
    ("kind", "data", "cause"),
    [
        ("pickle", pickle.dumps({}), "pickled or encrypted"),
        ("msgpack+aes", b"x", "pickled or encrypted"),
        ("msgpack", b"\xc1", "thread t1: a checkpoint is damaged"),
        ("msgpack", None, "damaged"),
        ("json", "[]", "damaged"),
        ("json", '{"channel_values": {"messages": [{"role": "user", "content": 5}]}}', "content must be"),
    ],
)
def test_refusals_name_the_cause(path, saver, kind, data, cause):
    store(saver, kind, data)
    with pytest.raises(TranscriptError, match=cause):
        read_transcripts(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"NOT NULL", b"NOT \xffULL"),
        lambda data: data.replace(b"parent_checkpoint_id", b"parent_checkpoint_xx"),
    ],
    ids=["cut-short", "schema", "column"],
)
def test_a_damaged_file_is_refused(path, damage):
    with SqliteSaver.from_conn_string(str(path)) as saver:
        holding(saver, MESSAGES)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(TranscriptError, match=r"cannot be read|damaged"):
        read_transcripts(path)


def test_other_databases_are_refused(path, saver, tmp_path):
    saver.setup()
    with pytest.raises(TranscriptError, match="have no `messages`"):
        read_transcripts(path)
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE people (name)")
    with pytest.raises(TranscriptError, match="not one of LangGraph's"):
        read_transcripts(tmp_path / "other.db")


def test_the_size_limit_counts_each_message_once(path, saver, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 10**6)
    app = holding(saver, [AIMessage("x" * 600_000)])
    ask(app, "More.")
    assert len(read_transcripts(path)[0].messages) == 2
    ask(app, "y" * 600_000)
    with pytest.raises(TranscriptError, match="limit of 1 MB"):
        read_transcripts(path)
