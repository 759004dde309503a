"""The notes call of a wrapped `create`, and Claude's cache."""

import json
import threading

import pytest

from context_compression.engine import background
from context_compression.engine.clock import using_clock
from tests.clocks import SetClock
from tests.providers.rules import breakpoints, unmarked
from tests.providers.test_claude_cache import LONG, SHORT, assert_notes_read_the_cache, misses, wide_rounds
from tests.sdk.loops import APIS, SCHEMA
from tests.sdk.test_loops import edits, said
from tests.support import work

WAYS = [{}, {"is_async": True}, {"stream": True}, {"is_async": True, "stream": True}]


def without_prompt(body, items):
    *before, last = body[items]
    if isinstance(last["content"], list) and last["content"][:-1]:
        before.append({**last, "content": last["content"][:-1]})
    return {**body, items: before}


@pytest.mark.parametrize("provider", APIS)
@pytest.mark.parametrize("how", WAYS, ids=lambda how: "-".join(how) or "sync")
def test_the_notes_call_is_the_loops_own_request_and_one_message(start, server, provider, how):
    loop = start(provider, work(14, tokens=700), **how).run()
    sent = [{key: value for key, value in body.items() if key != "stream"} for body in unmarked(server.accepted)]
    assert server.summaries
    for body in unmarked(server.summaries):
        assert "reply with notes alone" in said(body[loop.items][-1])
        assert without_prompt(body, loop.items) in sent
    if provider == "claude":
        assert_notes_read_the_cache(server)
        assert len(misses(server)) == len(server.summaries) and all(use.read for use in misses(server))


@pytest.mark.parametrize(
    ("provider", "arguments"),
    [
        ("chat", {"tool_choice": "required"}),
        ("chat", {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}}),
        ("responses", {"tool_choice": {"type": "function", "name": "fetch"}}),
        ("responses", {"text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}}),
        ("claude", {"tool_choice": {"type": "any"}, "cache_control": SHORT}),
        ("claude", {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}),
    ],
)
def test_a_forced_call_or_a_schema_gets_its_notes_as_plain_text(start, server, provider, arguments):
    loop = start(provider, work(10, tokens=700))
    loop.arguments |= arguments
    assert "summary" in edits(loop.run()) and server.summaries
    for body in server.summaries:
        assert len(body[loop.items]) == 1 and not {"tools", *arguments} & set(body)
        assert "cache_control" not in json.dumps(body)


@pytest.mark.parametrize("provider", APIS)
@pytest.mark.parametrize("how", WAYS, ids=lambda how: "-".join(how) or "sync")
def test_the_loop_goes_on_while_notes_are_taken(start, server, provider, how, monkeypatch):
    loop = start(provider, work(60, tokens=250), window=12_000, background_notes=True, **how).say()
    asked, may_answer, respond = threading.Event(), threading.Event(), server.respond

    def respond_late(body, streamed):
        if "reply with notes alone" in said(body[loop.items][-1]):
            asked.set()
            may_answer.wait(60)
        return respond(body, streamed)

    monkeypatch.setattr(server, "respond", respond_late)
    before = set(background._in_flight)
    try:
        while not (jobs := background._in_flight - before):
            assert loop.step()
        assert loop.step() and server.summaries == []
    finally:
        may_answer.set()
    waiting = jobs.pop().end(60)
    loop.wait(waiting.awaitable() if loop.is_async else waiting.blocking())
    while "summary" not in edits(loop):
        assert loop.step()
    assert asked.is_set() and len(server.summaries) == 1 and "Read the lexer" in said(loop.sent[-1])
    if provider == "claude":
        assert_notes_read_the_cache(server)


def test_a_round_of_many_calls_still_finds_the_cache_and_usage_is_whole(start, server):
    loop = start("claude", wide_rounds(), window=32_000).run()
    assert len(server.accepted) == 5 and misses(server) == []
    assert [step.usage["input_tokens"] for step in loop.session.log.steps] == server.sizes


@pytest.mark.parametrize("where", ["argument", "newest message"])
def test_notes_read_the_cache_that_the_caller_asked_for(start, server, where):
    loop = start("claude", work(12, tokens=700), dicts=True)
    loop.arguments["system"] = [{"type": "text", "text": "Be exact.", "cache_control": LONG}]

    def mark():
        loop.history[:] = unmarked(loop.history)
        (loop.arguments if where == "argument" else loop.history[-1]["content"][-1])["cache_control"] = LONG

    loop.run(before_each=mark)
    assert {tuple(breakpoints(body).values()) for body in server.accepted} == {("1h", "1h")}
    assert_notes_read_the_cache(server)


@pytest.mark.parametrize(
    ("arguments", "is_cut"), [({}, True), ({"cache_control": LONG}, False), ({"model": "another"}, False)]
)
def test_a_free_cut_is_made_only_after_claudes_five_minute_cache(start, server, arguments, is_cut):
    with using_clock(clock := SetClock()):
        loop = start("claude", work(8, tokens=5_000), window=128_000, background_notes=True)
        loop.arguments |= arguments
        loop.run().run("And?")
        clock.wait(250)
        clock.wait(400)
        loop.run("Back again.")
    assert (edits(loop), len(server.summaries)) == ((["summary"], 1) if is_cut else ([], 0))
