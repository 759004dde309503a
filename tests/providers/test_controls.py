"""The controls through the real clients."""

import json
import re

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from context_compression import ToolPolicy, compact
from tests.providers.server_side import ServerSideClaude, doing
from tests.providers.test_payloads import V1, label
from tests.providers.test_thinking import assert_rebuilt
from tests.support import calling, fetching, prose, returning


@pytest.mark.parametrize("secret", ["Thought 1", "Thought"], ids=["once", "always"])
@pytest.mark.parametrize(
    ("provider", "client"), [("claude-extended", {}), ("claude-interleaved", V1), ("claude-adaptive", {})], ids=label
)
def test_a_turn_goes_on_when_its_thinking_holds_a_secret(connect, provider, client, secret):
    options = {"redact": lambda text: text.replace(secret, "[key]"), "checkpointer": InMemorySaver(), "record": "all"}
    server, rig = connect(provider, fetching(3, 50), client=client, **options)
    rig.run(thread="t")
    rig.restart()
    server.script[:] = fetching(1, 50, first=3)
    assert rig.run("More.", "t")[-1].text == "Done."
    assert server.invalid == [] and secret not in json.dumps(server.accepted)
    assert ("Carry on with the task" in json.dumps(server.accepted)) == (provider != "claude-adaptive")
    assert_rebuilt(server, rig)


@pytest.mark.parametrize("client", [{}, V1], ids=label)
def test_thinking_behind_a_redacted_block_is_left_out_with_no_refusal(connect, client):
    script = [doing(calling("fetch", tokens=9), search=50)]
    server, rig = connect("claude-extended", script, client=client, redact=lambda text: text.replace("http", "[url]"))
    server.api = ServerSideClaude()
    rig.run()
    assert "[url]" in json.dumps(server.accepted[-1]) and server.invalid == []


@pytest.mark.parametrize(
    ("provider", "client"),
    [("responses", {"use_previous_response_id": True}), ("claude-extended", {}), ("gemini", {})],
    ids=label,
)
def test_both_ways_to_compact_give_valid_requests(connect, provider, client):
    options = {"window": 100_000, "checkpointer": InMemorySaver(), "compact_tool": True}
    server, rig = connect(provider, fetching(3, 4_000), client=client, **options)
    rig.run(thread="t")
    compact(rig.agent, {"configurable": {"thread_id": "t"}})
    rig.restart()
    server.script[:] = [*fetching(3, 4_000, first=3), calling("compact_conversation")]
    rig.run("More.", "t")
    assert server.invalid == [] and server.sizes[4] < server.sizes[3] / 2 and server.sizes[-1] < server.sizes[-2] / 2


@pytest.mark.parametrize("provider", ["chat", "responses", "claude", "gemini"])
def test_a_tool_whose_name_looks_like_a_key_keeps_its_name_and_its_policy(connect, provider):
    name = "mcp__github__list_pull_request_reviews"
    options = {"redact": lambda text: re.sub(r"\w{32,}", "[key]", text), "tool_policies": {name: ToolPolicy(keep=True)}}
    server, rig = connect(
        provider, [calling(name), *fetching(6, 1_000)], tools=[returning(prose(300, 77), name)], **options
    )
    rig.run()
    assert "[key]" not in json.dumps(server.accepted[1])
    assert rig.fired and json.dumps(prose(300, 77))[1:-1] in json.dumps(server.accepted[-1])
