"""Background notes under Claude's extended thinking, where an open turn can only be summarised whole."""

import json

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool

from tests.support import calling, fetching


def test_a_long_tool_loop_pays_for_its_notes_once(connect, clock):
    server, rig = connect("claude-extended", fetching(24, 1_500), window=32_000, background_notes=True)
    rig.run("Build.", "t")
    assert rig.fired == ["summary"] and len(server.summaries) == 1


def test_the_result_of_a_slow_tool_is_read_before_a_free_cut(connect, clock):
    @tool
    def build() -> str:
        """Build, slowly."""
        clock.wait(260)
        return "Built as 4711."

    script = [*fetching(20, 1_500), calling("build"), *fetching(6, 1_500, first=30)]
    server, rig = connect("claude-extended", script, window=64_000, tools=[build], background_notes=True)
    state = rig.run("Build.", "t")
    clock.wait(400)
    state = rig.run([*state, HumanMessage("More.")], "t")
    clock.wait(400)
    rig.run([*state, HumanMessage("And more.")], "t")
    assert rig.fired == ["summary"] and "Built as 4711." in json.dumps(server.summaries)
