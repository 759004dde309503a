"""Compacting, policies and events in a plain loop."""

import json

import pytest

from context_compression import ToolPolicy
from tests.support import calling, fetching, prose

PROVIDERS = pytest.mark.parametrize(("provider", "is_async"), [("chat", False), ("responses", True), ("claude", False)])


@PROVIDERS
def test_compact_makes_the_next_call_short_even_in_a_new_process(start, provider, is_async):
    loop = start(provider, fetching(10, 1_500), window=100_000, is_async=is_async).run()
    before, after = loop.wait(loop.create.compact("Mind the lexer.", **loop.arguments, **{loop.items: loop.history}))
    loop.restart()
    loop.run("Go on.")
    assert before > 15_000 and after < 4_000 and loop.server.sizes[-1] < 4_000
    (asked,) = loop.server.summaries
    assert "Mind the lexer." in json.dumps(asked)


@PROVIDERS
def test_the_model_compacts_a_kept_result_stays_and_events_say_so(start, provider, is_async):
    events = []
    script = [*fetching(10, 1_500), calling("compact_conversation", focus="The tests.")]
    policies = {"fetch": ToolPolicy(keep=True)}
    options = {"compact_tool": True, "progress_events": True, "tool_policies": policies, "keep_tokens": 3_200}
    loop = start(provider, script, window=100_000, is_async=is_async, on_event=events.append, **options).run()
    assert [event["type"] for event in events] == [
        *["context_usage"] * 11,
        "context_notes",
        "context_compression",
        "context_usage",
    ]
    assert events[-1]["tokens"] < events[10]["tokens"] / 2 and json.dumps(prose(1_500, 8))[1:-1] in json.dumps(
        loop.sent[-1]
    )
