"""A cut that too many images force falls only where the provider accepts what follows."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from tests.providers.media import payloads, png
from tests.providers.server_side import ServerSideClaude, doing
from tests.support import calling, returning

WIDE = 200_000


def images(start, count):
    return [{"type": "image", "base64": png(seed), "mime_type": "image/png"} for seed in range(start, start + count)]


@pytest.mark.parametrize("each", [30, 40, 60])
def test_a_system_message_stays_with_the_users_turn(connect, each):
    server, rig = connect("claude", window=WIDE)
    rig.model.profile["mid_conversation_system_messages"] = True
    turns = [(HumanMessage(images(n * each, each)), SystemMessage(f"Day {n}."), AIMessage("Seen.")) for n in range(4)]
    state = rig.run([message for turn in turns for message in turn][:-1])
    assert state[-1].text == "Done." and "summary" in rig.fired
    assert (server.refused, server.invalid) == ([], [])
    assert png(4 * each - 1) in payloads(server.accepted[-1])


def test_a_script_stays_with_its_result(connect):
    script = [
        calling("before"),
        doing(calling("fetch", tokens=9), script="starts"),
        doing(calling("after"), script="ends"),
    ]
    tools = [returning(images(0, 60), "before"), returning(images(60, 60), "after")]
    server, rig = connect("claude", script, window=WIDE, tools=tools)
    server.api = ServerSideClaude()
    assert rig.run()[-1].text == "Done." and "summary" in rig.fired
    assert (server.refused, server.invalid) == ([], [])
    assert payloads(server.accepted[-1]) == [png(seed) for seed in range(60, 120)]
