"""Notes beside the agent's own work, and cuts that cost nothing because the cache has expired."""

import asyncio
import itertools
import shutil
import subprocess
import sys
import threading
import time

import pytest
from langchain.agents.middleware import ExtendedModelResponse, dynamic_prompt, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.config import get_stream_writer
from langgraph.types import Command
from typer.testing import CliRunner

from context_compression.cli import app
from context_compression.core import policy
from context_compression.engine import background
from context_compression.engine.clock import Clock, using_clock
from tests.layers.test_notes import TASK, Agent, note_taker, page, pages, read_on, seals_in
from tests.support import Provider, Rig, calling, exchange, fetching, prose, said, summarizer, whole, work


class Gate:
    """A summary model's answer, held back until the test opens the gate."""

    def __init__(self):
        self.asked, self.opened = threading.Event(), threading.Event()

    def __call__(self, request):
        self.asked.set()
        assert self.opened.wait(30)
        return note_taker(request)


def until_no_job_runs():
    for job in list(background._in_flight):
        job.end(30).blocking()


def early(**options):
    return Rig(**{"window": 32_000, "summary_model": summarizer(note_taker), "background_notes": True, **options})


@pytest.mark.parametrize("how", ["stream", "astream"])
def test_the_agent_works_on_while_notes_are_late_and_waits_only_when_it_would_not_fit(how, monkeypatch):
    gate, end = Gate(), background.Background.end
    monkeypatch.setattr(background.Background, "end", lambda job, timeout: gate.opened.set() or end(job, timeout))

    def step(request):
        if model.sizes[-1] > 30_000:  # the next request cannot fit
            assert gate.asked.wait(30)
        return calling("fetch", tokens=1_000, seed=len(model.sizes)) if len(model.sizes) < 36 else "Done."

    model = Agent(notes=gate, window=32_000, otherwise=step)
    rig = early(model=model, summary_model=None, progress_events=True)
    state = rig.run(TASK, how=how)
    begun, edit = (event for event in rig.events if event["type"] != "context_usage")
    assert (begun["type"], begun["background"], edit["layer"]) == ("context_notes", True, "summary")
    assert edit["fallback"] is None and max(model.sizes) > 30_000 and model.refused == []
    ((request, _),) = model.asked
    assert said(request[:-1]) in map(said, model.requests) and "Goal: audit" not in whole(state)


def test_notes_that_are_on_time_are_used_at_the_trigger_and_cover_all_that_leaves(clock):
    rig = early()
    read_on(rig, 0, 70)
    assert len(rig.summary_model.requests) == rig.fired.count("summary") == 3
    assert max(rig.model.sizes) < 32_000 * 0.85 and seals_in(rig.last) == set(range(70))


def test_notes_that_end_while_a_cut_is_planned_are_not_paid_for_again(clock, monkeypatch):
    held, plan = [], policy.plan

    def plan_while_jobs_end(*arguments):
        while held:
            held.pop()()
        return plan(*arguments)

    monkeypatch.setattr(clock, "call_soon", held.append)
    monkeypatch.setattr(policy, "plan", plan_while_jobs_end)
    rig = early()
    read_on(rig, 0, 30)
    assert len(rig.summary_model.requests) == rig.fired.count("summary") == 1


def test_no_notes_are_started_where_moving_writes_will_be_enough(clock):
    rig = early(script=[calling("write_file", path=f"m{n}.py", content=prose(1_500, n)) for n in range(40)])
    rig.run()
    assert set(rig.fired) == {"truncate"} and rig.summary_model.requests == []


def test_what_inner_middleware_does_in_a_notes_call_never_reaches_state():
    gate = Gate()

    @wrap_model_call
    def sign(request, handler):
        response = handler(request)
        if request.messages[-1].type != "human" or len(request.messages) == 1:
            if gate.asked.is_set():  # the notes call ends while the agent's own is under way
                gate.opened.set()
                until_no_job_runs()
            return response
        return ExtendedModelResponse(response, Command(update={"messages": [AIMessage("From the notes call.")]}))

    model = Agent(fetching(34, 1_000), notes=gate, window=32_000)
    rig = early(model=model, summary_model=None, inner=[sign])
    assert "From the notes call." not in whole(rig.run(TASK)) and rig.fired == ["summary"]


def test_another_process_uses_the_notes_that_were_finished(clock, tmp_path):
    rig = early(workspace=tmp_path)
    state = read_on(rig, 0, 21)
    assert len(rig.summary_model.requests) == 1 and rig.fired == []
    rig.restart()
    read_on(rig, 21, 24, state)
    assert len(rig.summary_model.requests) == 1 and rig.fired == ["summary"] and seals_in(rig.last) == set(range(24))
    assert CliRunner().invoke(app, ["sessions", "verify", "--workspace", str(tmp_path)]).exit_code == 0


@pytest.mark.parametrize("finished", [False, True])
def test_notes_on_an_abandoned_branch_are_never_applied(finished):
    gate = Gate()
    rig = early(summary_model=summarizer(gate))
    state = read_on(rig, 0, 21)
    assert gate.asked.wait(30)
    if finished:
        gate.opened.set()
        until_no_job_runs()
    state = read_on(rig, 100, 103, state[: 1 + 3 * 17])
    gate.opened.set()
    until_no_job_runs()
    read_on(rig, 103, 112, state)
    assert "summary" in rig.fired and seals_in(rig.last) == {*range(17), *range(100, 112)}


def test_after_a_failed_job_notes_are_taken_at_the_trigger(clock):
    rig = early(summary_model=summarizer(note_taker, script=[ConnectionError()]))
    read_on(rig, 0, 24)
    assert [event["fallback"] for event in rig.events] == [None] and len(rig.summary_model.requests) == 2


def test_the_jobs_in_flight_are_bounded(monkeypatch):
    until_no_job_runs()
    monkeypatch.setattr(background, "_MOST_IN_FLIGHT", 2)
    gate = Gate()
    rig = early(summary_model=summarizer(gate), progress_events=True)
    for thread in "abcd":
        read_on(rig, 19, 21, pages(19), thread)
    gate.opened.set()
    assert [event["type"] for event in rig.events if event["type"] != "context_usage"] == ["context_notes"] * 2


def test_a_job_whose_event_loop_has_ended_is_not_waited_for():
    class Stuck(Agent):
        async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
            if "context_compression" in run_manager.tags:
                await asyncio.Event().wait()
            return self._generate(messages, stop, run_manager, **kwargs)

    rig = early(model=Stuck(window=32_000), summary_model=None, summary_timeout=3_600)
    rig.model.script[:] = fetching(2, 1_200)
    state = rig.run(pages(19), "t", "astream")
    read_on(rig, 19, 26, state)
    assert rig.fired == ["summary"] and seals_in(rig.last) == set(range(26))


@pytest.mark.parametrize("ways", [["astream"], ["stream", "astream"]], ids=["a loop a turn", "sync and async in turn"])
def test_no_job_is_started_that_could_not_end(ways):
    rig, state = early(model=Agent(window=32_000), summary_model=None), ()
    for n in range(26):
        state = read_on(rig, n, n + 1, state, how=ways[n % len(ways)])
    assert rig.fired == ["summary"] and len(rig.model.asked) == 1


def test_notes_are_never_taken_in_another_users_request(clock):
    @dynamic_prompt
    def greet(request):
        return f"You serve {request.runtime.context}."

    rig = early(model=Agent(window=32_000), summary_model=None, inner=[greet])
    for user, count in (("ann", 10), ("bob", 21), ("bob", 24)):
        opening = [HumanMessage("Hi."), AIMessage("Hello."), HumanMessage(f"I am {user}.")]
        rig.agent.invoke({"messages": [*opening, *pages(count)[1:]]}, context=user)
    assert {request[0].content for request, _ in rig.model.asked} == {"You serve bob."}


@pytest.mark.parametrize("background_notes", [False, True])
def test_inner_middleware_that_streams_replies_does_not_stream_notes(clock, background_notes):
    @wrap_model_call
    def relay(request, handler):
        response = handler(request)
        for write in (request.runtime.stream_writer, get_stream_writer()):
            write({"layer": "relay", "text": response.result[0].content})
        return response

    rig = early(model=Agent(window=32_000), summary_model=None, inner=[relay], background_notes=background_notes)
    read_on(rig, 0, 26)
    assert "summary" in rig.fired and {event["text"] for event in rig.events if "text" in event} == {"Noted."}


def test_a_script_exits_without_waiting_for_its_notes():
    script = """
import threading
from tests.layers.test_early_notes import Gate, early, pages, read_on, summarizer
gate = Gate()
gate.opened.wait = lambda _: threading.Event().wait()
read_on(early(summary_model=summarizer(gate), summary_timeout=3_600, cache_seconds=300), 19, 21, pages(19))
assert gate.asked.wait(30)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stderr) == (0, "")


def chat_of_40k(rig):
    state = rig.run([*pages(30), AIMessage("Done."), HumanMessage("And?")], "t")
    return [*state, HumanMessage("Back again.")]


@pytest.mark.parametrize("restart", [False, True])
def test_notes_are_taken_while_the_cache_is_warm_and_the_cut_is_made_once_it_has_expired(clock, restart):
    rig = early(model=Agent(window=128_000), summary_model=None, cache_seconds=300)
    state = chat_of_40k(rig)
    clock.wait(200)
    assert rig.model.asked == []
    clock.wait(60)
    ((request, _),) = rig.model.asked
    assert said(request[:-1]) == said(rig.last)
    clock.wait(600)
    if restart:
        rig.restart()
    rig.run(state, "t")
    assert rig.fired == ["summary"] and len(rig.model.asked) == 1
    assert rig.model.sizes[-1] < 20_000 and seals_in(rig.last) == set(range(30))


def test_notes_that_were_not_needed_yet_are_built_on(clock):
    rig = early(model=Agent(window=64_000), summary_model=None, cache_seconds=300)
    state = chat_of_40k(rig)
    clock.wait(260)
    state = rig.run(state, "t")
    assert rig.fired == [] and len(rig.model.asked) == 1
    rig.run([*state, *(m for n in range(30, 52) for m in exchange("read", page(n), page=n))], "t")
    assert rig.fired == ["summary"] and seals_in(rig.last) == set(range(52))
    assert whole(rig.last).count("#7003 ") == 1


@pytest.mark.parametrize("options", [{}, {"cache_seconds": 0}, {"cache_seconds": 3_600}], ids=str)
def test_nothing_is_cut_early_if_the_caches_lifetime_is_unknown_or_long(clock, options):
    rig = early(window=128_000, **options)
    state = chat_of_40k(rig)
    clock.wait(100_000)
    rig.run(state, "t")
    assert rig.events == [] and rig.summary_model.requests == []


def test_no_idle_notes_for_a_finished_task_or_for_a_conversation_that_another_process_has_gone_on_with(clock):
    rig = early(window=128_000, cache_seconds=300)
    rig.run(pages(30), "one turn")
    state, first = chat_of_40k(rig), rig.agent
    clock.wait(100)
    rig.restart()
    rig.run(state, "t")
    clock.wait(150)
    assert first and rig.summary_model.requests == []


def test_old_writes_are_moved_for_free_with_no_background_at_all(clock):
    rig = Rig(
        [calling("write_file", path=f"m{n}.py", content=prose(3_000, n)) for n in range(12)],
        window=128_000,
        cache_seconds=300,
    )
    state = rig.run(TASK, "t")
    clock.wait(301)
    rig.run([*state, HumanMessage("More.")], "t")
    assert rig.fired == ["truncate"] and rig.summary_model.requests == []


def test_notes_that_end_after_their_session_was_deleted_leave_nothing_behind(tmp_path):
    gate = Gate()
    read_on(early(summary_model=summarizer(gate), workspace=tmp_path / "w"), 19, 21, pages(19))
    assert gate.asked.wait(30)
    shutil.rmtree(tmp_path / "w")
    gate.opened.set()
    until_no_job_runs()
    assert not (tmp_path / "w").exists()


class Named(Provider):
    model_name: str


def cuts_under_economy(model_name, **options):
    script = fetching(100, 700)
    rig = Rig(model=Named(script, window=200_000, model_name=model_name), preset="economy", **options)
    rig.run()
    return [event["tokens_before"] for event in rig.events]


def test_economy_cuts_sooner_where_carrying_the_history_costs_more_and_a_given_size_holds():
    dear, cheap = cuts_under_economy("gpt-4o"), cuts_under_economy("claude-sonnet-4-5")  # a cache read is 0.5 and 0.1
    assert dear[0] < 0.7 * cheap[0] and len(dear) > len(cheap)
    assert all(40_000 < tokens < 42_000 for tokens in cuts_under_economy("gpt-4o", working_tokens=40_000))


def test_the_wall_clock_runs_what_is_due_in_order():
    clock, ran, done = Clock(), [], threading.Event()
    clock.now = itertools.repeat(time.time()).__next__  # it stands still until all three are set
    clock.call_at(clock.now() + 3_600, lambda: ran.append("much later"))
    clock.call_at(clock.now() + 0.05, lambda: (ran.append("second"), done.set()))
    clock.call_at(0, lambda: ran.append("first"))
    del clock.now
    assert done.wait(30) and ran == ["first", "second"]


def test_a_process_that_can_start_no_timer_still_gets_its_replies(monkeypatch):
    start, refused = threading.Thread.start, []

    def start_all_but_timers(thread):
        if thread.name == "notes-timer":
            refused.append(thread)
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_all_but_timers)
    rig = Rig(work(8), window=8_000, background_notes=True)
    with using_clock(Clock()):
        assert rig.run()[-1].content == "Done." and refused
