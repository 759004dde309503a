"""What is read back is what the model was sent."""

from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from context_compression import ArchiveError, compression_middleware, open_session
from context_compression.engine.encoding import load_counter
from context_compression.replay.harness import Replay
from context_compression.sessions.anatomy import cached_tokens, composition
from context_compression.sessions.events import log_path
from context_compression.sessions.log import find_session, listed_sessions
from context_compression.sessions.overview import overview
from context_compression.sessions.reader import Session
from context_compression.sessions.restore import Losses
from context_compression.sessions.transcripts import read_transcripts
from context_compression.sessions.verify import verify
from tests.sessions.support import busy, exactly, requests_of, session_of
from tests.support import Provider, Rig, calling, exchange, prose, returning, work
from workspace_fs import open_workspace

RECORDED = Path(__file__).parents[3] / "shared" / "data" / "sessions"


def assert_reads_back(rig):
    session = session_of(rig)
    assert requests_of(session) == list(map(exactly, rig.model.requests))
    assert [sum(composition(session, step).values()) for step in session.log.steps] == [
        step.tokens for step in session.log.steps
    ]
    assert verify(rig.workspace).damage == []


@pytest.mark.parametrize("thread", [None, "t"])
@pytest.mark.parametrize("prune_state", [False, True])
def test_every_step_over_two_turns_and_a_restart(thread, prune_state):
    rig = busy(prune_state=prune_state, system_prompt="Be brief.")
    state = rig.run([SystemMessage("Pinned."), HumanMessage("Build it.")], thread)
    rig.restart()
    rig.model.script[:] = work(10, tokens=800)
    state = rig.run([*state, HumanMessage("Go on.")], thread)
    assert {"offload", "truncate", "summary"} <= set(rig.fired)
    assert len(listed_sessions(rig.workspace)) == 1
    assert_reads_back(rig)
    assert exactly(open_session(rig.workspace).history()) == exactly(rig.history(state)[1:])


@pytest.mark.parametrize("prune_state", [False, True])
def test_by_default_archived_steps_are_rebuilt_and_the_rest_say_why_not(prune_state):
    rig = busy(record="edits", prune_state=prune_state)
    state = rig.run()
    reader = open_session(rig.workspace)
    assert [exactly(reader.request(step)) for step in range(1, 9)] == list(map(exactly, rig.model.requests[:8]))
    with pytest.raises(ArchiveError, match='record="all"'):
        reader.request(reader.steps)
    with pytest.raises(ArchiveError, match='record="all"'):
        reader.history()
    start = reader.history(partial=True)
    assert len(start) > 10
    assert exactly(start) == exactly(rig.history(state)[: len(start)])


def test_a_fork_keeps_both_branches():
    rig = busy()
    state = rig.run(thread="t")
    rig.model.script[:] = work(8, tokens=700)
    forked = rig.run([*state[:7], HumanMessage("Try another way.")], "t")
    assert_reads_back(rig)
    assert exactly(open_session(rig.workspace).history()) == exactly(rig.history(forked))


def test_a_pruned_state_that_forks_before_the_edits_of_its_cut():
    rig = Rig([*work(3, tokens=10, say=1_700), calling("fetch", tokens=1_500)], window=8_000, record="all")
    rig.options |= {"prune_state": True}
    rig.restart()
    history = [HumanMessage("Go."), *(m for n in range(9) for m in exchange("fetch", "ok", prose(700, n), seed=n))]
    state = rig.run([*history, HumanMessage(prose(9_000))], "t")
    rig.restart()
    rig.run([state[0], AIMessage("So."), HumanMessage("Something else.")], "t")
    assert_reads_back(rig)


def test_refused_and_failed_calls_are_steps():
    rig = busy(model=Provider(work(9), window=5_000, profile={"max_input_tokens": 20_000}))
    rig.model.script.append(RuntimeError("down"))
    with pytest.raises(RuntimeError):
        rig.run(thread="t")
    session = session_of(rig)
    errors = [step.error for step in session.log.steps]
    assert errors.count("ContextOverflowError") == len(rig.model.refused) > 0
    assert errors[-1] == "RuntimeError"
    steps = [step for step in session.log.steps if step.error != "ContextOverflowError"]
    assert [exactly(session.request(step)) for step in steps] == list(map(exactly, rig.model.requests))


def test_a_subagent_has_its_own_session():
    workspace = open_workspace("memory://")
    child = busy(workspace=workspace, name="child")

    @tool
    def delegate() -> str:
        """Hand the work over."""
        return child.agent.invoke({"messages": [HumanMessage("Child task.")]})["messages"][-1].content

    parent = Rig([calling("delegate")], workspace=workspace, tools=[delegate], record="all")
    parent.run(thread="t")
    sessions = [session_of(parent, listed.id) for listed in listed_sessions(workspace)]
    assert [session.log.steps[0].agent for session in sessions] == [None, "child"]
    assert list(map(requests_of, sessions)) == [list(map(exactly, rig.model.requests)) for rig in (parent, child)]


def test_a_running_session_is_read_up_to_its_last_finished_call():
    seen = []

    def look(request):
        seen.append((requests_of(session_of(rig)), verify(rig.workspace).damage))
        return replies.pop(0)

    replies = work(12)
    rig = Rig([replies.pop(0), *[look] * 11], window=8_000, record="all", checkpointer=InMemorySaver())
    rig.run(thread="t")
    assert "summary" in rig.fired
    assert seen == [(list(map(exactly, rig.model.requests[:steps])), []) for steps in range(1, 12)]


def test_a_state_carried_to_another_thread_reads_from_the_old_one():
    rig = busy(2)
    state = rig.run(thread="old")
    state = rig.run([*state, HumanMessage("Again.")], "new")
    assert exactly(open_session(rig.workspace).history()) == exactly(rig.history(state))
    assert verify(rig.workspace).damage == []


@pytest.mark.parametrize("steps", [9, 14], ids=["same cut", "new cut"])
@pytest.mark.parametrize("record", ["edits", "all"])
def test_a_pruned_state_carried_to_another_thread_has_lost_nothing(steps, record):
    rig = busy(steps, prune_state=True, record=record)
    state = rig.run([*rig.run(thread="old"), HumanMessage("Again.")], "new")
    session = session_of(rig)
    assert (session.log.thread, overview(session.log)["goal"]) == ("new", "Build the parser.")
    assert verify(rig.workspace).damage == []
    known = None if record == "all" else session.cut(session.step(1)).first_shown
    assert exactly(session.history(Losses(allowed=True))) == exactly(rig.history(state)[:known])


@pytest.mark.parametrize("prune_state", [False, True])
def test_edits_do_not_follow_a_summary_to_another_thread(prune_state):
    options = {"record": "all", "prune_state": prune_state}
    old = Rig([*work(8), *work(1, tokens=9_000, say=1_500)], window=8_000, **options)
    state, session = old.run(thread="old"), session_of(old)
    cut = session.cut(session.log.steps[-1])
    assert cut.summary and cut.edits
    new = Rig(workspace=old.workspace, window=64_000, **options)
    new.run([*state, HumanMessage("Again.")], "new")
    assert requests_of(session_of(new)) == list(map(exactly, new.model.requests))


def test_a_log_that_lost_its_opening_is_not_taken_for_a_carried_state():
    rig = busy(prune_state=True)
    rig.run(thread="t")
    area, path = rig.workspace.for_thread("t"), log_path(session_of(rig).log.id)
    lines = area.read(path).splitlines(keepends=True)
    first_call = next(at for at, line in enumerate(lines) if '"type":"call"' in line)
    area.write(path, "".join([*(line for line in lines if '"type":"prompt"' in line), *lines[first_call + 1 :]]))
    assert "has lost records" in verify(rig.workspace).damage[0].problem
    with pytest.raises(ArchiveError, match="has lost"):
        session_of(rig).history()


def test_a_final_return_direct_result_is_not_logged():
    rig = Rig([calling("probe")], tools=[returning("answer", return_direct=True)], record="all")
    assert exactly(rig.run()[:-1]) == exactly(open_session(rig.workspace).history())


@pytest.mark.parametrize("record", ["edits", "all"])
def test_storage_grows_with_the_session_not_its_square(record):
    def bytes_a_message(steps):
        rig = Rig(work(steps, tokens=300, say=80), window=4_000, record=record)
        messages = len(rig.run(how="invoke"))
        stored = messages if record == "all" else messages - len(rig.last)  # by default, only those that have left
        return sum(file.size for file in rig.workspace.list("/workspace/.cache")) / stored

    assert bytes_a_message(400) < 1.25 * bytes_a_message(100)  # a square would make it 4


def test_ids_steps_and_their_errors():
    rig = busy(0)
    rig.run(thread="t")
    reader = open_session(rig.workspace)
    assert (open_session(rig.workspace, reader.id[:4]).id, reader.thread, reader.steps) == (reader.id, "t", 2)
    for step in (0, 3, -1):
        with pytest.raises(LookupError, match="steps 1 to 2"):
            reader.request(step)
    for name in ("", "zz", "../x"):
        with pytest.raises(LookupError, match="no session"):
            open_session(rig.workspace, name)


@pytest.mark.parametrize("name", ["claude-code-sound-recorder", "openhands-ponyc-4588", "deer-flow-zh-football-site"])
def test_every_step_of_a_recorded_session(name):
    if not RECORDED.is_dir():
        pytest.skip("the recorded sessions are not at hand")
    workspace, received = open_workspace("memory://"), []
    run = Replay(read_transcripts(RECORDED / f"{name}.json.gz")[0], load_counter(), rereads=False).run(
        lambda model, summary_model, window: compression_middleware(
            workspace, summary_model=summary_model, record="all"
        ),
        16_000,
        on_request=lambda _, messages: received.append(exactly(messages)),
    )
    session = Session(find_session(workspace, "latest"))
    assert run.error is None
    assert {"truncate", "summary"} & set(session.log.compressions)
    assert requests_of(session) == received
    assert verify(workspace).damage == []
    # The replay's meter compares the requests themselves, and knows nothing of logs or cuts.
    assert sum(cached_tokens(session)) == pytest.approx(sum(call.cached_tokens for call in run.calls), rel=0.02)
