"""Claude's thinking through the real client: its real size, and the signatures that bind it."""

import itertools
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.store.memory import InMemoryStore

from context_compression import compression_middleware
from context_compression.memory import UserMemoryMiddleware
from context_compression.middleware.layers import ToolCallTruncationMiddleware
from context_compression.sessions.log import find_session
from context_compression.sessions.reader import Session
from tests.memory.users import as_user, extract
from tests.providers.server import texts
from tests.providers.server_side import ServerSideClaude, doing
from tests.providers.test_payloads import STREAMED, V1, converse, label
from tests.support import Provider, Rewriting, calling, fetch, prose, summarizer


def thinking(steps, tokens=900):
    return [doing(calling("fetch", tokens=60, seed=step), thought=tokens) for step in range(steps)]


def assert_rebuilt(server, rig):
    """Each accepted request, from the log and the stored cuts alone."""
    session = Session(find_session(rig.workspace, "latest"))
    requests = [session.request(step) for step in session.log.steps if step.reply]
    for request, body in zip(requests, server.accepted, strict=True):
        rebuilt = rig.model._get_request_payload(request)["messages"]
        assert texts(rebuilt) == texts(body["messages"])
        assert json.dumps(rebuilt).count('"signature"') == json.dumps(body["messages"]).count('"signature"')


@pytest.mark.parametrize("client", [{}, V1 | STREAMED], ids=label)
@pytest.mark.parametrize("layers", [None, [ToolCallTruncationMiddleware]], ids=["all", "no-summary"])
@pytest.mark.parametrize("provider", ["claude-adaptive", "claude-extended"])
def test_thinking_whose_text_is_left_out_still_counts(connect, provider, layers, client):
    server, rig = connect(provider, thinking(14), client=client, layers=layers, record="all")
    server.api = ServerSideClaude()
    assert rig.run()[-1].text == "Done."
    assert (server.refused, server.invalid) == ([], [])
    assert max(server.sizes) > 4_000
    assert_rebuilt(server, rig)


def test_thinking_is_measured_by_the_growth_of_requests_if_output_is_not_reported(connect, monkeypatch):
    monkeypatch.setattr("context_compression.core.history.sealed_tokens", lambda blocks: 0)
    server, rig = connect("claude-adaptive", thinking(30), window=20_000)
    server.api = ServerSideClaude(reports_output=False)
    rig.run()
    assert server.refused == []
    assert rig.fired == ["summary"]


def test_old_thinking_that_the_model_drops_causes_no_cut(connect):
    server, rig = connect("claude-adaptive")
    server.api = ServerSideClaude(keeps_old_thinking=False)
    converse(server, rig, [thinking(1) for _ in range(10)])
    assert rig.fired == []


@pytest.mark.parametrize("client", [{}, V1], ids=label)
@pytest.mark.parametrize("provider", ["claude-adaptive", "claude-extended"])
def test_thinking_behind_a_search_that_was_moved_out_goes_too(connect, provider, client):
    server, rig = connect(provider, [doing(calling("fetch", tokens=9), search=7_000)], client=client, record="all")
    server.api = ServerSideClaude()
    assert rig.run()[-1].text == "Done."
    kinds = [block["type"] for block in server.accepted[-1]["messages"][1]["content"]]
    assert sorted(kinds) == ["text", "thinking", "tool_use"]
    assert (server.refused, server.invalid) == ([], [])
    assert_rebuilt(server, rig)


@pytest.mark.parametrize("interleaved", [False, True])
def test_extended_thinking_outlasts_the_window_with_no_summary_layer(connect, interleaved):
    server, rig = connect("claude-extended", layers=[ToolCallTruncationMiddleware], record="all")
    server.api = ServerSideClaude(interleaved=interleaved)
    reading = [calling("fetch", tokens=1_200, seed=step) for step in range(3)]
    messages = []
    # The second turn begins under the trigger, and has nothing of its own to give up but its opening thought.
    for script in (reading, [*thinking(1, 2_200), *thinking(2, 50)], thinking(1, 50)):
        rig.restart()
        messages = converse(server, rig, [script], messages)
    assert (server.refused, server.invalid) == ([], [])
    assert "Carry on with the task" in json.dumps(server.accepted[-1])
    assert_rebuilt(server, rig)


@pytest.mark.parametrize("reminder", [HumanMessage("Be brief."), None], ids=["reminder", "none"])
def test_a_turn_that_is_summarised_whole_is_paid_for_once_and_shows_its_latest_result(connect, reminder):
    remind = Rewriting(lambda messages: [*messages, *filter(None, [reminder])])
    script = [doing(calling("fetch", tokens=900, seed=step), thought=20) for step in range(8)]
    server, rig = connect("claude-extended", script, outer=[remind])
    server.api = ServerSideClaude()
    rig.options["summary_model"] = summarizer()
    rig.restart()
    rig.run()
    assert rig.fired == ["summary"]
    assert "latest_results" in json.dumps(server.accepted)


def changing(what):
    """Middleware that changes the prompt or the tools at every third call."""
    calls = itertools.count()

    @wrap_model_call
    def change(request, handler):
        if (period := next(calls) // 3) % 2 and what == "tools":
            return handler(request.override(tools=request.tools[::-1]))
        return handler(request.override(system_message=SystemMessage(f"Day {period * (what == 'prompt')}.")))

    return change


@pytest.mark.parametrize("what", ["prompt", "tools"])
@pytest.mark.parametrize("provider", ["claude-adaptive", "claude-redacted", "claude-extended"])
def test_a_new_prompt_or_new_tools_cost_only_the_earlier_thinking(connect, provider, what):
    server, rig = connect(provider, outer=[changing(what)], record="all")
    messages = converse(server, rig, [thinking(4), thinking(3)])
    assert len(server.accepted) == 9
    assert "thinking" in json.dumps(server.accepted[-1]["messages"])
    assert "thinking" in messages[1].content[0]["type"]
    # An open turn is ended only for a model that has refused it.
    assert len(server.invalid) == (2 if provider == "claude-extended" else 0)
    assert_rebuilt(server, rig)


def test_a_change_that_cannot_be_seen_costs_one_refusal_and_is_then_remembered(connect):
    server, rig = connect("claude-adaptive")
    messages = converse(server, rig, [thinking(2)])
    rig.agent_options["system_prompt"] = "Be brief."
    for _ in range(2):
        rig.restart()
        messages = converse(server, rig, [thinking(1)], messages)
    assert len(server.invalid) == 1


def test_a_refused_signature_with_no_thinking_to_drop_is_raised():
    error = ValueError("Invalid `signature` in `thinking` block")
    agent = create_agent(model := Provider([error]), middleware=compression_middleware("memory://"))
    with pytest.raises(ValueError, match="signature"):
        agent.invoke({"messages": [HumanMessage("Hello.")]})
    assert len(model.requests) == 1


def test_learning_a_fact_about_the_user_does_not_end_the_conversation(connect):
    server, rig = connect("claude-adaptive")
    memory = UserMemoryMiddleware(Provider(otherwise=extract), store=InMemoryStore())
    agent = create_agent(rig.model, [fetch], middleware=[memory, *compression_middleware("memory://")])
    messages = []
    for words in ("I live in Oslo.", "I am vegetarian.", "What should I cook?"):
        messages = agent.invoke({"messages": [*messages, HumanMessage(words)]}, as_user("ada", "t"))["messages"]
        assert memory.flush(60)
    assert "vegetarian" in json.dumps(server.accepted[-1]["system"])
    assert server.invalid == []


@pytest.mark.parametrize("tokens", [300, 500, 700, 1_500])
def test_a_system_message_stays_behind_its_user_turn(connect, tokens):
    server, rig = connect("claude")
    rig.model.profile["mid_conversation_system_messages"] = True
    turns = [(HumanMessage(prose(tokens, n)), SystemMessage(f"Day {n}."), AIMessage(prose(300, -n))) for n in range(12)]
    assert rig.run([message for turn in turns for message in turn][:-1])[-1].text == "Done."
    assert "summary" in rig.fired
    assert server.accepted[-1]["messages"][-1]["role"] == "system"
