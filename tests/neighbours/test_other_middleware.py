import pytest
from langchain.agents.middleware import ModelFallbackMiddleware, ModelRetryMiddleware, wrap_model_call

from tests.neighbours.support import ALL_LAYERS, WINDOW, assert_complete, long_job
from tests.support import Provider, Rig, said, whole

SIDES = pytest.mark.parametrize("side", ["outer", "inner"])


@SIDES
def test_a_retry_repeats_the_request_and_pays_for_no_second_summary(side, how, prune_state):
    script = long_job()
    steady = Rig(script, window=WINDOW, prune_state=prune_state)
    expected = steady.run(how=how)
    flaky = [step for reply in [*script, "Done."] for step in (ConnectionError("reset"), reply)]
    retry = ModelRetryMiddleware(initial_delay=0, jitter=False, on_failure="error")
    rig = Rig(flaky, window=WINDOW, prune_state=prune_state, **{side: [retry]})
    messages = rig.run(how=how)
    assert rig.fired == steady.fired and set(rig.fired) == ALL_LAYERS
    assert len(rig.summary_model.requests) == len(steady.summary_model.requests)
    assert list(map(said, rig.model.requests[::2])) == list(map(said, rig.model.requests[1::2]))
    assert len(messages) == len(expected)
    assert_complete(rig.history(messages), script)


@SIDES
def test_a_fallback_with_a_smaller_window_gets_a_request_that_fits(side, how, prune_state):
    early, late = long_job(), long_job(1)
    small = Provider(late, window=WINDOW)
    large = Provider(early, window=64_000, otherwise=ConnectionError("down"))
    rig = Rig(model=large, prune_state=prune_state, **{side: [ModelFallbackMiddleware(small)]})
    messages = rig.run("Build the parser.", how=how)
    assert messages[-1].content == "Done." and "summary" in rig.fired
    assert all("Build the parser." in whole(request) for request in small.requests)
    # From the inside it swaps the model after the request is measured, so only a refusal can tell.
    assert bool(small.refused) == (side == "inner")
    assert_complete(rig.history(messages), early + late)


def test_middleware_that_sends_copies_of_the_tools_does_not_stop_compression():
    @wrap_model_call
    def reword(request, handler):
        return handler(request.override(tools=[t.model_copy(update={"description": "Use."}) for t in request.tools]))

    rig = Rig(long_job(), window=WINDOW, outer=[reword])
    rig.run()
    assert set(rig.fired) == ALL_LAYERS and rig.model.refused == []
