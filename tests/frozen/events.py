"""The custom stream's events as data, from real runs that give every kind."""

from langchain_core.messages import HumanMessage

from tests.memory.chats import Chat, small_talk
from tests.support import Rig, calling, prose, work, writing


def stream_events(**options):
    """The fields that every event of a kind has."""
    script = [calling("fetch", tokens=1_200), *writing(6, tokens=600), *work(7, tokens=600, say=110)]
    rig = Rig(script, window=4_000, **options)
    rig.run()
    rig.run([HumanMessage(prose(5_000))])
    chat = Chat(turns=1, retrieve_tokens=200)
    chat.talk(range(3))
    chat.say(small_talk(0)[0])
    fields = {}
    for event in rig.events + chat.events:
        name = " ".join(filter(None, ["event", event["type"], event.get("layer")]))
        fields[name] = fields.get(name, set(event)) & set(event)
    return {name: [f"*{field}" for field in sorted(fields[name])] for name in sorted(fields)}
