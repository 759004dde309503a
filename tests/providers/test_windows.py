"""Where a model's window and its reply's reserve come from, and which errors may change them."""

import json

import pytest
from langchain.agents.structured_output import ProviderStrategy, StructuredOutputValidationError
from langchain.chat_models import init_chat_model
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_core.runnables import ConfigurableField
from pydantic import BaseModel

from context_compression import ContextFitError
from tests.providers.server import PROVIDERS
from tests.providers.test_overflow import LENGTH, WINDOW, history, saying
from tests.support import Provider, Rig

QUOTE = "This model's maximum context length is 4000 tokens"


def client(server, window=WINDOW, **options):
    return PROVIDERS["chat"][1](server.url, profile={"max_input_tokens": window}, **options)


def configurable(server, **options):
    return init_chat_model(
        "openai:local", base_url=server.url, api_key="test", configurable_fields=["max_tokens"], **options
    )


WRAPPED = {
    "bind": lambda server: client(server).bind(max_tokens=3_000),
    "smaller-bind": lambda server: client(server, max_tokens=3_000).bind(max_tokens=10),
    "with_config": lambda server: client(server, max_tokens=3_000).with_config(tags=["x"]),
    "extra_body": lambda server: client(server, extra_body={"max_tokens": 3_000}),
    "first-of-fallbacks": lambda server: client(server, max_tokens=3_000).with_fallbacks([client(server)]),
    "smaller-fallback": lambda server: client(server).with_fallbacks([client(server, 3_000)]),
    "init_chat_model": lambda server: configurable(server, max_tokens=3_000, profile={"max_input_tokens": WINDOW}),
}


@pytest.mark.parametrize("wrapper", WRAPPED)
def test_limits_are_read_behind_wrappers(server, wrapper):
    server.play(PROVIDERS["chat"][0], [], 3_000)
    assert Rig(model=WRAPPED[wrapper](server)).run(history(4))[-1].text == "Done."
    assert server.refused == []


@pytest.mark.parametrize("kind", ["init_chat_model", "configurable_fields"])
def test_a_configurable_model_is_read_as_each_run_sets_it(server, kind):
    server.play(PROVIDERS["chat"][0], [], WINDOW)
    if kind == "init_chat_model":
        model = configurable(server, profile={"max_input_tokens": WINDOW})
    else:
        model = client(server).configurable_fields(max_tokens=ConfigurableField("max_tokens"))
    for settings in ({}, {"max_tokens": 3_000}):
        Rig(model=model).agent.invoke({"messages": history(4)}, {"configurable": settings})
    assert server.sizes[0] > 3_000 > server.sizes[1]


@pytest.mark.parametrize(("options", "is_cut"), [({}, False), ({"max_tokens": 3_000}, True)], ids=["default", "chosen"])
def test_claude_s_default_of_its_longest_reply_keeps_no_room(server, options, is_cut):
    server.play(PROVIDERS["claude"][0], [], WINDOW)
    model = ChatAnthropic(model="claude-haiku-4-5", base_url=server.url, api_key="test", streaming=True, **options)
    rig = Rig(model=model, max_input_tokens=WINDOW)
    rig.run(history(4))
    assert bool(rig.fired) == is_cut


def test_requests_for_notes_leave_room_for_max_tokens_too(server):
    server.play(PROVIDERS["chat"][0], [], 3_000)
    Rig(model=client(server, max_tokens=3_000), summary_model=None).run(history())
    assert server.summaries
    assert server.refused == []


def is_sent_whole(server, rig):
    """Whether another conversation may still take more than any window that these tests' errors name."""
    server.play(server.api, [], 100_000)
    rig.run(history(), "other")
    return server.sizes[0] > 9_000


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (
            [{"type": "image_url", "image_url": {"url": "https://x.invalid/context_length_exceeded?n_ctx=4000"}}],
            "Error while downloading https://x.invalid/context_length_exceeded?n_ctx=4000.",
        ),
        ("maximum context length is 4000", "Invalid value: 'maximum context length is 4000'."),
    ],
    ids=["url", "message"],
)
def test_an_error_that_quotes_the_request_passes_through(connect, content, error):
    server, rig = connect("chat", window=0, profile=False)
    server.overflow = saying(error)
    with pytest.raises(Exception, match=r"downloading|Invalid value"):
        rig.run([*history(), HumanMessage(content)], "first")
    assert len(server.refused) == 1
    assert is_sent_whole(server, rig)


def test_an_error_that_quotes_the_reply_passes_through():
    class Answer(BaseModel):
        answer: int

    model = Provider([json.dumps({"answer": "maximum context length is 4000"})])
    with pytest.raises(StructuredOutputValidationError, match="maximum context length"):
        Rig(model=model, response_format=ProviderStrategy(Answer)).run(history())
    assert len(model.requests) == 1


@pytest.mark.parametrize("words", ["Input is too long for requested model.", LENGTH.format(window=WINDOW)])
def test_a_refusal_is_recovered_when_the_user_has_pasted_its_words(connect, words):
    server, rig = connect("chat", profile=False)
    server.overflow = saying(words)
    assert rig.run([*history(), HumanMessage(words)], "first")[-1].text == "Done."
    assert is_sent_whole(server, rig)


def test_a_window_is_not_shared_unless_a_smaller_request_is_accepted(connect):
    server, rig = connect("chat", window=0, profile=False, max_input_tokens=100_000)
    server.overflow = saying(QUOTE)
    with pytest.raises(ContextFitError):
        rig.run(history(), "first")
    assert is_sent_whole(server, rig)


@pytest.mark.parametrize("named", [200, 90_000_000])
def test_an_implausible_window_is_not_believed(connect, named):
    server, rig = connect("chat", profile=False)
    server.overflow = saying(LENGTH.format(window=named))
    assert rig.run(history(), "first")[-1].text == "Done."
    assert is_sent_whole(server, rig)
    server.play(server.api, [], 128_000)
    rig.run(history(150), "long")
    assert server.refused == []


def test_a_learnt_window_expires(connect, clock):
    server, rig = connect("chat", profile=False)
    rig.run(history(), "first")
    rig.run(history(), "second")
    assert len(server.refused) == 1
    clock.wait(3_601)
    assert is_sent_whole(server, rig)
