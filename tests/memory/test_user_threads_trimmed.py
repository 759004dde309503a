"""Recall across a user's threads, when other code removes a thread's messages."""

import pytest
from langchain.agents.middleware import before_model
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver

from tests.memory.chats import Chat
from tests.support import STORED, Rewriting, Rig

TURNS = range(8)


def trimmer(last, spared=0):
    @before_model
    def trim(state, runtime):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][spared:-last]]}

    return trim


def seen_from_another_thread(rig):
    """The orders in all that can be read of `ann:1`, in its order."""
    rig.outer = []
    rig.restart()
    path = STORED.search(rig.ask("recall_search", "ann:2", query="order"))[0]
    page = rig.ask("recall_read", "ann:3", path=path)
    return [int(rest.partition(".")[0]) for rest in page.split("ZX-")[1:]]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    "outer", [trimmer(3), trimmer(4, 1), Rewriting(lambda messages: messages[-5:])], ids=["state", "spared", "request"]
)
def test_turns_that_were_trimmed_are_still_recalled(outer, restarts):
    rig = Rig(user_separator=":", outer=[outer], checkpointer=InMemorySaver())
    for turn in TURNS:
        rig.run(f"My order is ZX-{turn}.", "ann:1")
        if restarts:
            rig.restart()
    assert seen_from_another_thread(rig) == list(TURNS)


def test_also_when_the_user_repeats_a_message():
    rig = Rig(user_separator=":", outer=[trimmer(3)], checkpointer=InMemorySaver())
    for turn in TURNS:
        rig.model.script[:] = ["Shall I send it?", f"Sent in box {turn}."]
        rig.run(f"My order is ZX-{turn}.", "ann:1")
        rig.run("Yes.", "ann:1")
    assert seen_from_another_thread(rig) == list(TURNS)


@pytest.mark.parametrize(("turns", "first"), [(20, 0), (2, 1)])
def test_under_chat_memory(turns, first):
    """Where only archived turns are trimmed, the log shows the first removal alone, which is honoured."""
    rig = Chat(turns=turns, user_separator=":", outer=[trimmer(7)], checkpointer=InMemorySaver())
    for turn in TURNS:
        rig.run(f"My order is ZX-{turn}.", "ann:1")
    assert seen_from_another_thread(rig) == list(TURNS[first:])


@pytest.mark.parametrize("deleted", [0, 1])
def test_a_single_deletion_is_honoured(deleted):
    rig, messages = Rig(user_separator=":"), []
    for turn in TURNS:
        if turn == 4:
            del messages[2 * deleted : 2 * deleted + 2]
        messages = rig.run([*messages, HumanMessage(f"My order is ZX-{turn}.")], "ann:1")
    assert seen_from_another_thread(rig) == [turn for turn in TURNS if turn != deleted]


@pytest.mark.parametrize("change", ["deleted", "undone"])
def test_what_was_taken_back_stays_out_when_its_neighbours_are_trimmed(change):
    rig, messages, before = Rig(user_separator=":"), [], []
    for turn in range(12):
        if turn == 6:
            messages = before if change == "undone" else messages
        if turn == 7 and change == "deleted":
            del messages[-4:-2]
        before, messages = messages, rig.run([*messages[-6:], HumanMessage(f"My order is ZX-{turn}.")], "ann:1")
    assert seen_from_another_thread(rig) == [turn for turn in range(12) if turn != 5]
