"""What Claude's cache gives the real client, on a server that keeps one."""

import asyncio
import itertools
import json

import anthropic
import pytest
from deepagents import create_deep_agent
from langchain.agents.middleware import ModelFallbackMiddleware, wrap_model_call
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.graph import MessagesState, StateGraph

from context_compression import compression_nodes, deep_agent_middleware
from context_compression.core.breakpoints import with_breakpoints
from context_compression.engine.clock import using_clock
from tests.clocks import SetClock
from tests.providers.rules import breakpoints
from tests.support import call, exchange, fetch, prose, work

SHORT, LONG = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}


def misses(server):
    """The requests that did not read the whole of the one before from the cache."""
    uses = server.cache.of(server.accepted)
    return [after for before, after in itertools.pairwise(uses) if after.read != before.tokens]


def assert_notes_read_the_cache(server):
    sizes, notes = {use.tokens for use in server.cache.of(server.accepted)}, server.cache.of(server.summaries)
    assert notes and all(use.read in sizes and use.written == 0 for use in notes)


def wide_rounds():
    return [AIMessage("", tool_calls=[call("fetch", tokens=20, seed=at) for at in range(n)]) for n in (9, 10, 30, 1)]


@pytest.mark.parametrize("how", ["invoke", "ainvoke"])
@pytest.mark.parametrize("client", [{}, {"streaming": True, "output_version": "v1"}], ids=["plain", "streamed"])
def test_every_request_reads_the_one_before_and_a_cut_keeps_the_prompt(connect, tmp_path, client, how):
    server, rig = connect("claude-adaptive", work(16, tokens=700), client=client, workspace=tmp_path, record="all")
    state = rig.run(how=how)
    prompt = sum(map(server.cache.count, [*server.accepted[0]["tools"], *server.accepted[0]["system"]]))
    assert [use.read for use in misses(server)] == [prompt] * len(server.summaries)
    assert_notes_read_the_cache(server)
    assert [m.usage_metadata["input_tokens"] for m in state if isinstance(m, AIMessage)] == server.sizes
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert "cache_control" not in repr(state) and stored and not any(b"cache_control" in data for data in stored)


def test_a_round_of_many_calls_still_finds_the_cache(connect):
    server, rig = connect("claude", wide_rounds(), window=32_000)
    rig.run()
    assert len(server.accepted) == 5 and misses(server) == []

    server, rig = connect("claude", wide_rounds(), window=32_000, client={"model_kwargs": {"cache_control": SHORT}})
    rig.run()
    assert [use.read for use in misses(server)] == [0, 0]  # one breakpoint is not enough


def test_a_reminder_at_the_end_of_each_request_does_not_lose_the_cache(connect):
    @wrap_model_call
    def remind(request, handler):
        return handler(request.override(messages=[*request.messages, HumanMessage("Mind the budget.")]))

    server, rig = connect("claude", work(8, tokens=700), window=32_000, outer=[remind])
    rig.run()
    uses = server.cache.of(server.accepted)
    assert uses[-1].read > uses[-4].tokens


@pytest.mark.parametrize("ttl", ["5m", "1h"])
@pytest.mark.parametrize("place", ["outer", "inner"])
def test_langchains_caching_middleware_is_left_to_it(connect, place, ttl):
    server, rig = connect("claude", work(12, tokens=700), **{place: [AnthropicPromptCachingMiddleware(ttl=ttl)]})
    rig.run()
    assert {tuple(breakpoints(body).values()) for body in server.accepted} == {(ttl,) * 3}
    assert all("cache_control" not in json.dumps(body["messages"]) for body in server.accepted)
    assert_notes_read_the_cache(server)


def test_a_deep_agent_keeps_its_own_markers(connect):
    server, rig = connect("claude", work(14, tokens=2_000), window=24_000)
    middleware = deep_agent_middleware("memory://", background_notes=False)
    create_deep_agent(rig.model, [fetch], system_prompt="Be exact.", middleware=middleware).invoke({"messages": "Go."})
    assert all("cache_control" not in json.dumps(body["messages"]) for body in server.accepted)
    assert len(misses(server)) == len(server.summaries)
    assert_notes_read_the_cache(server)


@pytest.mark.parametrize("is_async", [False, True])
def test_graph_nodes_with_no_system_prompt_mark_the_tools(connect, is_async):
    server, rig = connect("claude")
    node = compression_nodes(rig.model, [fetch], "memory://").model
    graph = StateGraph(MessagesState).add_node("model", node).set_entry_point("model").compile()
    for messages in (["One."], ["One.", AIMessage("Done."), "Two."]):
        asyncio.run(graph.ainvoke({"messages": messages})) if is_async else graph.invoke({"messages": messages})
    assert server.accepted[1]["tools"][-1]["cache_control"] == SHORT and misses(server) == []


def test_a_marker_of_the_callers_is_the_only_one(connect):
    server, rig = connect("claude", work(2))
    rig.agent_options["system_prompt"] = SystemMessage([{"type": "text", "text": "Be exact.", "cache_control": LONG}])
    rig.restart()
    rig.run()
    assert [list(breakpoints(body).values()) for body in server.accepted] == [["1h"]] * 3


@pytest.mark.parametrize(("provider", "options"), [("claude", {"cache_control": False}), ("chat", {})])
def test_none_is_sent_if_it_is_turned_off_or_to_another_provider(connect, provider, options):
    server, rig = connect(provider, work(12, tokens=700), **options)
    rig.run()
    assert server.summaries and "cache_control" not in json.dumps(server.accepted + server.summaries)


def test_none_reaches_a_fallback_of_another_provider(connect):
    server, rig = connect("claude")
    claude = rig.model
    server, rig = connect("chat")
    rig.inner, rig.model = [ModelFallbackMiddleware(rig.model)], claude
    rig.restart()
    respond = server.respond
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(server, "respond", lambda body, s: (500, {}) if "system" in body else respond(body, s))
        assert rig.run()[-1].text == "Done."
    assert "cache_control" not in json.dumps(server.accepted)


@pytest.mark.parametrize("client", [{}, {"model_kwargs": {"cache_control": SHORT}}], ids=["ours", "the model's"])
def test_notes_asked_for_as_text_carry_no_marker(connect, client):
    server, rig = connect("claude", work(12, tokens=700), client=client, summary_prompt="Sum it up.")
    rig.run()
    assert server.summaries and "cache_control" not in json.dumps(server.summaries)


def test_blocks_that_take_no_marker_are_passed_over():
    uses = [{"type": "tool_use", "id": name, "name": "fetch", "input": {}} for name in "abc"]
    uses[2]["caller"] = {"type": "code_execution_20260120"}
    results = [
        {"type": "tool_result", "tool_use_id": i, "content": c} for i, c in zip("abc", ["A", "", "C"], strict=True)
    ]
    body = {
        "tools": [{"name": "fetch"}, {"name": "later", "defer_loading": True}],
        "system": "",
        "messages": [
            {"role": "user", "content": "Go."},
            {"role": "assistant", "content": uses},
            {"role": "user", "content": [*results, {"type": "text", "text": ""}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]},
        ],
    }
    assert list(breakpoints(with_breakpoints(body))) == [0, 2, 6] and "cache_control" not in json.dumps(body)


@pytest.mark.parametrize(
    ("marked", "rule"),
    [([SHORT] * 5, "more than 4"), ([SHORT, LONG], "1h breakpoint after")],
)
def test_the_server_refuses_what_claude_does(connect, marked, rule):
    _, rig = connect("claude")
    with pytest.raises(anthropic.BadRequestError, match=rule):
        rig.model.invoke([HumanMessage([{"type": "text", "text": "Hi.", "cache_control": each} for each in marked])])


@pytest.mark.parametrize(
    ("provider", "options", "is_cut"),
    [
        ("claude", {}, True),
        ("claude", {"inner": [AnthropicPromptCachingMiddleware()], "cache_control": False}, True),
        ("claude", {"cache_control": False}, False),
        ("claude", {"client": {"model_kwargs": {"cache_control": LONG}}}, False),
        ("claude", {"outer": [AnthropicPromptCachingMiddleware(ttl="1h")]}, False),
        ("claude", {"inner": [AnthropicPromptCachingMiddleware(ttl="1h")]}, False),
        ("claude", {"inner": [AnthropicPromptCachingMiddleware(ttl="1h")], "client": {"streaming": True}}, False),
        ("chat", {}, False),
    ],
)
def test_a_free_cut_is_made_only_after_a_five_minute_cache(connect, provider, options, is_cut):
    with using_clock(clock := SetClock()):
        server, rig = connect(provider, window=128_000, background_notes=True, **options)
        pages = [message for seed in range(30) for message in exchange("fetch", prose(1_300, seed))]
        state = rig.run([HumanMessage("Read."), *pages], "t")
        state = rig.run([*state, HumanMessage("And?")], "t")
        clock.wait(250)
        clock.wait(400)
        rig.restart()
        rig.run([*state, HumanMessage("Back again.")], "t")
    assert (rig.fired, len(server.summaries)) == ((["summary"], 1) if is_cut else ([], 0))
    if is_cut and not options:
        assert_notes_read_the_cache(server)
        assert server.cache.of(server.accepted)[-1].read == 0
