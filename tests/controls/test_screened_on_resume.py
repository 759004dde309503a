"""A result that waits for `PIIMiddleware`, when another process makes the next model call."""

import pytest
from langchain.agents.middleware import PIIMiddleware
from langgraph.checkpoint.memory import InMemorySaver

from tests.support import Rig, calling, prose, returning


@pytest.mark.parametrize("tokens", [2_500, 5_000])
def test_it_is_offloaded_by_the_models_own_window(tokens):
    export = returning(f"{prose(tokens)}\nann@example.com")
    outer = [PIIMiddleware("email", apply_to_tool_results=True)]
    script = [calling("probe"), ConnectionError("The model is down.")]
    rig = Rig(script, window=8_000, tools=[export], outer=outer, checkpointer=InMemorySaver())
    with pytest.raises(ConnectionError):
        rig.run(thread="t")
    rig.restart()
    state = rig.run(None, "t")
    assert state[2].content.startswith("[offloaded") and rig.last[2].content == state[2].content
    assert rig.history(state)[2].content == f"{prose(tokens)}\n[REDACTED_EMAIL]"
