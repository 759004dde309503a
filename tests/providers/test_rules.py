"""The server's checks can fail: each rule refuses a history that was cut or edited carelessly."""

import pytest
from langchain_core.messages import HumanMessage, SystemMessage

from tests.support import calling, prose


def without(*positions):
    return lambda messages: [message for at, message in enumerate(messages) if at not in positions]


def in_first_reply(change):
    return lambda m: [m[0], m[1].model_copy(update={"content": change(m[1].content)}), *m[2:]]


def another_task(messages):
    return [HumanMessage("Something else."), *messages[1:]]


def unsigned(messages):
    return [message.model_copy(update={"additional_kwargs": {}}) for message in messages]


PAIRING = [(without(1), "result without call"), (without(2), "call without result")]
MISTAKES = [
    *((provider, *mistake) for provider in ("chat", "responses", "claude") for mistake in PAIRING),
    ("gemini", *PAIRING[1]),  # its client drops a result that has no call
    ("strict", lambda messages: [HumanMessage("Summary."), *messages], "roles must alternate"),
    ("strict", lambda messages: [*messages, HumanMessage("And?")], "user after tool"),
    ("strict", without(0), "user first"),
    ("responses", in_first_reply(lambda blocks: blocks[1:]), "item without its reasoning"),
    ("responses", in_first_reply(lambda blocks: blocks[:1]), "reasoning without its following item"),
    ("responses", in_first_reply(lambda b: [{**b[0], "encrypted_content": "x"}, b[1]]), "encrypted content altered"),
    ("claude", without(0), "user first"),
    ("claude-adaptive", another_task, "signature of another prefix"),
    ("claude-redacted", another_task, "signature of another prefix"),
    ("claude-extended", without(1, 2), "open turn must begin with thinking"),
    ("gemini", without(0), "call must follow a user turn"),
    ("gemini", unsigned, "thought signature lost"),
]


@pytest.mark.parametrize(("provider", "mistake", "rule"), MISTAKES, ids=[f"{m[0]}: {m[2]}" for m in MISTAKES])
def test_a_broken_rule_is_refused(connect, provider, mistake, rule):
    _, rig = connect(provider, [calling("fetch", tokens=9), calling("fetch", tokens=9)], layers=[])
    messages, model = rig.run()[:-1], rig.model.bind_tools(rig.tools)
    assert model.invoke([SystemMessage("Be exact."), *messages]).text == "Done."
    with pytest.raises(Exception, match=rule):
        model.invoke([SystemMessage("Be exact."), *mistake(messages)])


@pytest.mark.parametrize("provider", ["chat", "responses", "claude", "gemini"])
def test_without_the_layers_the_window_is_exceeded(connect, provider):
    _, rig = connect(provider, layers=[])
    with pytest.raises(Exception, match=r"maximum|context window"):
        rig.run(prose(7_000))
