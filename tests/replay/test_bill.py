import pytest
from langchain.agents.middleware import wrap_model_call

from context_compression import compression_middleware, load_history
from context_compression.core.prices import Prices
from context_compression.core.tokens import ESTIMATE
from context_compression.engine.clock import current_clock
from context_compression.replay.harness import Replay
from tests.replay.recordings import asks, call, editing_session, load, result, say, source_line, step
from tests.replay.test_harness import REPLY, USER, figures, replay_of, sending

START = 1_800_000_000
FILE = "\n".join(map(source_line, range(200)))


def forgetful():
    def task_and_last_step(messages):
        last = max((at for at, message in enumerate(messages) if message.type == "ai"), default=1)
        return messages[:1] + messages[last:]

    return sending(task_and_last_step)


def edit_of(*edits):
    results = [result(edit["id"], "ok") for edit in edits]
    return [USER, *step("a", FILE, "Read", file_path="a.py"), *step("b", name="ls"), asks(*edits), *results, REPLY]


def edit(old, call_id="e"):
    return call(call_id, "Edit", file_path="a.py", old_string=old, new_string="new")


def chat_at(*seconds):
    return [
        {**message, "timestamp": START + second + late}
        for second in seconds
        for late, message in enumerate((USER, REPLY))
    ]


def test_an_edit_of_text_that_left_is_read_again_and_paid_for(tmp_path):
    replay = replay_of(tmp_path, edit_of(edit(source_line(100))))
    requests = []
    run = replay.run(lambda *_: [forgetful()], 10**6, on_request=lambda _, sent: requests.append(sent))
    (reread,) = run.rereads
    asked, shown = requests[2][-2:]
    assert [(c["name"], c["args"]["file_path"]) for c in asked.tool_calls] == [("Read", "a.py")]
    assert shown.content == "\n".join(map(source_line, range(60, 141)))
    assert (run.error, run.file_edits, len(run.calls), len(requests)) == (None, 1, 4, 4)
    assert run.cost(Prices(1, 1)) == sum(c.tokens for c in run.calls) + reread.call.tokens
    assert replay.matches(run.messages, run.rereads)
    assert not replay.matches(replay.baseline.messages, run.rereads)
    assert (replay.baseline.file_edits, replay.baseline.rereads) == (1, [])


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ([edit(source_line(5)[:19])], (0, 0)),
        ([edit(source_line(5)[:20])], (1, 1)),
        ([edit("a long line that was never shown")], (0, 0)),
        ([edit(f"\t{source_line(5)}\r\n")], (1, 1)),
        ([edit(source_line(5)), edit(source_line(190), "f")], (1, 1)),
        ([call("e", "MultiEdit", file_path="a.py", edits=[{"old_string": source_line(5)}])], (1, 1)),
        ([call("e", "edit", path="a.py", oldText=source_line(5))], (1, 1)),
        ([call("e", "Write", file_path="a.py", content=source_line(5))], (0, 0)),
    ],
)
def test_which_edits_count(tmp_path, edits, expected):
    found = figures(replay_of(tmp_path, edit_of(*edits)), forgetful())
    assert (found["file_edits"], found["rereads"], found["completed"], found["broken_pairs"]) == (*expected, 1, 0)


def test_a_reread_that_is_hidden_too_is_not_repeated(tmp_path):
    records = [USER, *step("a", FILE, "bash"), asks(edit(source_line(5))), result("e", "ok"), REPLY]
    run = replay_of(tmp_path, records).run(lambda *_: [sending(lambda messages: messages[:1])], 10**6)
    assert (run.error, len(run.rereads)) == (None, 1)
    assert source_line(5) in run.messages[4].content


def test_rereads_can_be_left_out(tmp_path):
    replay = Replay(load(tmp_path, edit_of(edit(source_line(5)))), ESTIMATE, rereads=False)
    assert replay.run(lambda *_: [forgetful()], 10**6).rereads == []


def test_a_reread_is_archived_and_later_cuts_keep_their_step(tmp_path):
    replay, workspace = replay_of(tmp_path, editing_session()), tmp_path / "workspace"
    run = replay.run(lambda *_: compression_middleware(workspace), 8000)
    (reread,) = run.rereads
    assert replay.matches(load_history(workspace, run.messages), run.rereads)
    later = [edit.call for edit in run.edits if edit.layer == "summary" and edit.call > reread.before_call]
    assert later and all(run.calls[at].tokens < run.calls[at - 1].tokens for at in later)


def test_nothing_is_cached_after_five_minutes(tmp_path):
    replay = replay_of(tmp_path, chat_at(0, 300, 601, 700))
    calls = replay.baseline.calls
    assert [call.cached_tokens for call in calls] == [0, calls[0].tokens, 0, calls[2].tokens]
    assert figures(replay)["cache_expiries"] == 1


def after_each_call(seconds, work):
    @wrap_model_call
    def later(request, handler):
        response, clock = handler(request), current_clock()
        clock.call_at(clock.now() + seconds, lambda: current_clock().call_soon(lambda: work(request)))
        return response

    return later


def take_notes(request):
    request.model.invoke([*request.messages, ("user", "Notes?")], {"tags": ["context_compression"]})


def test_timers_run_at_their_time_and_after_the_last_call(tmp_path):
    seen = []

    def note(what):
        seen.append((what, current_clock().now() - START))

    timer = after_each_call(240, lambda _: note("timer"))
    replay_of(tmp_path, chat_at(0, 100, 300)).run(lambda *_: [timer], 1000, on_request=lambda *_: note("call"))
    assert seen == [("call", 0), ("call", 100), ("timer", 240), ("call", 300), ("timer", 340), ("timer", 540)]


@pytest.mark.parametrize(("delay", "warm"), [(240, True), (301, False)])
def test_notes_are_cheap_only_on_a_warm_cache_and_do_not_keep_it_warm(tmp_path, delay, warm):
    run = replay_of(tmp_path, chat_at(0, 400)).run(lambda *_: [after_each_call(delay, take_notes)], 1000)
    assert [notes.cached_tokens for notes in run.summary_calls] == [call.tokens * warm for call in run.calls]
    assert [notes.before_call for notes in run.summary_calls] == [1, 2]
    assert run.calls[1].cached_tokens == 0


def test_notes_may_carry_the_request_before_the_latest(tmp_path):
    middleware = [sending(lambda messages: messages[-1:]), after_each_call(50, take_notes)]
    records = chat_at(0, 10)
    records[2]["content"] = "something else"
    run = replay_of(tmp_path, records).run(lambda *_: middleware, 1000)
    assert run.summary_calls[0].before_call == 2
    assert run.summary_calls[0].cached_tokens == run.calls[0].tokens


def test_without_timestamps_no_time_passes(tmp_path):
    times = []
    replay = replay_of(tmp_path, [USER, REPLY, say("user", "more"), REPLY])
    replay.run(lambda *_: [], 1000, on_request=lambda *_: times.append(current_clock().now()))
    assert times[0] == times[1]
