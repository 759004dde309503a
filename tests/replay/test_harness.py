import pytest
from langchain.agents.middleware import AgentMiddleware, SummarizationMiddleware, wrap_model_call
from langchain_core.tools import tool

from context_compression.core.prices import Prices
from context_compression.core.tokens import ESTIMATE
from context_compression.replay.harness import Replay
from context_compression.replay.identifiers import far_identifiers, identifiers
from context_compression.replay.metrics import Outcome, metrics
from tests.replay.recordings import asks, call, load, long_session, result, say, step

USER, REPLY = say("user", "go"), say("assistant", "done")
SHAPES = {
    "ends on a result": [USER, *step("a")],
    "ends on the user": [USER, REPLY, say("user", "more"), say("user", "and more")],
    "user after a result": [USER, *step("a"), say("user", "stop"), REPLY],
    "two replies in a row": [USER, REPLY, *step("a"), REPLY, REPLY],
    "system in the middle": [say("system", "one"), USER, say("system", "two"), REPLY],
    "starts with a reply": [REPLY, USER, REPLY],
    "reused call ids": [USER, *step("a", "first"), *step("a", "second"), REPLY],
    "parallel calls": [USER, asks(call("a"), call("b", "ls")), result("b", "B"), result("a", "A"), REPLY],
    "half a surrogate pair": [USER, *step("a", "cut \ud83d"), REPLY, USER, REPLY],
}


def replay_of(tmp_path, records):
    return Replay(load(tmp_path, records), ESTIMATE)


def figures(replay, *middleware, window=10**6):
    run = replay.run(lambda *_: middleware, window)
    return metrics([Outcome("s", run, replay.baseline, True)], Prices())


def sending(choose):
    @wrap_model_call
    def edit(request, handler):
        return handler(request.override(messages=choose(request.messages)))

    return edit


@pytest.mark.parametrize("records", SHAPES.values(), ids=SHAPES)
def test_each_request_is_the_recording_so_far(tmp_path, records):
    replay = replay_of(tmp_path, records)
    requests = []
    run = replay.run(lambda *_: [], 10**6, on_request=lambda _, sent: requests.append(sent))
    recorded = replay.transcript.messages
    expected = [[m.content for m in recorded[:i]] for i, m in enumerate(recorded) if m.type == "ai"]
    assert run.error is None
    assert [[m.content for m in sent] for sent in requests] == expected
    assert replay.matches(run.messages)


@pytest.mark.parametrize("change", [{"content": "x"}, {"id": "x"}, {"status": "error"}, {"artifact": 1}])
def test_any_changed_field_is_a_mismatch(tmp_path, change):
    replay = replay_of(tmp_path, [USER, *step("a")])
    *earlier, last = replay.baseline.messages
    assert not replay.matches([*earlier, last.model_copy(update=change)])
    assert not replay.matches(earlier)


def test_recorded_results_win_over_a_subjects_tool(tmp_path):
    @tool
    def read() -> str:
        """The subject's own."""
        return "live"

    class Peer(AgentMiddleware):
        tools = (read,)

    run = replay_of(tmp_path, [USER, *step("a", "recorded")]).run(lambda *_: [Peer()], 1000)
    assert run.messages[-1].content == "recorded"


def test_an_oversized_request_is_rejected(tmp_path):
    replay = replay_of(tmp_path, long_session(5))
    peak = replay.baseline.calls[-1].tokens
    assert figures(replay, window=peak)["completed"] == 1
    over = figures(replay, window=peak - 1)
    assert (over["completed"], over["rejected_requests"], over["calls"]) == (0, 1, 5)


def test_cost_follows_the_unchanged_prefix(tmp_path):
    replay = replay_of(tmp_path, [USER, REPLY, say("user", "again"), REPLY])
    first, second = (call.tokens for call in replay.baseline.calls)
    assert replay.baseline.cost(Prices(0.5, 2)) == 2 * first + 0.5 * first + 2 * (second - first)
    copied = replay.run(lambda *_: [sending(lambda ms: [m.model_copy(deep=True) for m in ms])], 1000)
    assert copied.calls[1].cached_tokens == first
    assert replay.run(lambda *_: [sending(lambda ms: ms[-1:])], 1000).calls[1].cached_tokens == 0


def test_schemas_are_cached_by_content_not_by_object(tmp_path):
    @wrap_model_call
    def rebuild_tools(request, handler):
        name = "later" if len(request.messages) > 3 else "first"
        return handler(request.override(tools=[{"type": "function", "function": {"name": name}}]))

    replay = replay_of(tmp_path, [USER, *step("a"), *step("b"), REPLY])
    calls = replay.run(lambda *_: [rebuild_tools], 1000).calls
    assert [call.cached_tokens for call in calls] == [0, calls[0].tokens, 0]


def test_forgetting_shows_in_the_metrics(tmp_path):
    records = [say("user", "Fix src/app.py"), say("user", "Use tabs"), say("user", "long " * 300)]
    for n in range(11):
        records += step(f"c{n}", **({"path": "src/app.py"} if n == 10 else {}))
    replay = replay_of(tmp_path, records)
    whole, cut = figures(replay), figures(replay, sending(lambda ms: ms[1:]))
    assert [whole[key] for key in ("task_kept", "said_kept", "far_recall", "broken_pairs")] == [1, 1, 1, 0]
    assert [cut[key] for key in ("task_kept", "said_kept", "far_recall")] == [0, 0.5, 0]
    assert figures(replay, sending(lambda ms: ms[-1:]))["broken_pairs"] == 10
    assert figures(replay, sending(lambda ms: ms[:2] + ms[3:4]))["broken_pairs"] == 10


@pytest.mark.parametrize(("between", "expected"), [(9, []), (10, ["a/b.py"])])
def test_far_means_over_ten_calls_ago(tmp_path, between, expected):
    records = [USER, *step("first", "see a/b.py")]
    for n in range(between):
        records += step(f"c{n}")
    records += step("last", path="a/b.py", other="never_seen")
    assert far_identifiers(load(tmp_path, records).messages)[-1] == expected


def test_what_an_identifier_is():
    text = f"plainword a_b snake_case camelCase sha256 123456 well-known x/y.py {'a_' * 61}"
    assert identifiers(text) == ["snake_case", "camelCase", "sha256", "x/y.py"]


def test_a_peer_is_charged_for_its_summaries(tmp_path):
    def peer(model, summary_model, window):
        return [SummarizationMiddleware(summary_model, trigger=("messages", 12), keep=("messages", 2))]

    replay = replay_of(tmp_path, long_session(12))
    run = replay.run(peer, 10**6)
    assert run.error is None
    assert "value_" in run.messages[0].content
    assert run.summary_calls
    assert run.cost(Prices(0, 0)) == sum(c.input_tokens + 5 * c.output_tokens for c in run.summary_calls)
    assert not replay.matches(run.messages)


def taking_notes(question, answers):
    @wrap_model_call
    def notes(request, handler):
        if len(request.messages) == 3:
            model = request.model.model_copy().bind_tools(request.tools)
            answers.append(model.invoke([*request.messages, ("user", question)], {"tags": ["context_compression"]}))
        return handler(request)

    return notes


def test_a_tagged_call_goes_to_the_summary_model_and_shares_the_cached_prefix(tmp_path):
    replay, answers = replay_of(tmp_path, [USER, *step("a", "see src/app.py"), REPLY]), []
    run = replay.run(lambda *_: [taking_notes("Notes?", answers)], 1000)
    assert [answer.text for answer in answers] == ["src/app.py"]
    assert replay.matches(run.messages)
    assert run.calls == replay.baseline.calls
    (notes,) = run.summary_calls
    assert notes.cached_tokens == run.calls[0].tokens
    assert notes.cost(Prices(0.5, 9, 0)) == notes.input_tokens - 0.5 * notes.cached_tokens


def test_a_tagged_call_over_the_window_is_rejected(tmp_path):
    run = replay_of(tmp_path, [USER, *step("a"), REPLY]).run(lambda *_: [taking_notes("long " * 2000, [])], 1000)
    assert (run.rejected, run.summary_calls) == (1, [])
    assert "ContextOverflowError" in run.error


@pytest.mark.parametrize("calls", [1, 2, 3])
def test_a_replay_can_stop_early(tmp_path, calls):
    replay = replay_of(tmp_path, [USER, *step("a"), REPLY, USER, *step("b"), REPLY])
    run = replay.run(lambda *_: [], 1000, calls=calls)
    assert (run.error, run.calls) == (None, replay.baseline.calls[:calls])
