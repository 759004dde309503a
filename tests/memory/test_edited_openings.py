"""An edited first message starts a new session, and so does a subagent. Recall must tell the two apart."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from tests.sdk import conftest as sdk
from tests.search.test_branches import chat, noting
from tests.support import Rig, calling

server, start = sdk.server, sdk.start
OLD, NEW = "My order number is ZX-4471.", "My order number is AB-1."


def orders(workspace):
    """What another thread of the user finds."""
    return Rig(workspace=workspace, user_separator=":").ask("recall_search", "ann:other", query="order number")


def shop(**options):
    return Rig(user_separator=":", **options)


@pytest.mark.parametrize("api", ["chat", "responses", "claude"])
@pytest.mark.parametrize("keeps_the_rest", [False, True])
def test_an_edit_through_the_sdk(start, api, keeps_the_rest):
    loop = start(api, thread_id="ann:1", user_separator=":").run(OLD).run("Thanks.")
    assert OLD in orders(loop.workspace)
    before, at = list(loop.history), loop.history.index({"role": "user", "content": OLD})
    loop.history[at:] = [{"role": "user", "content": NEW}, *before[at + 1 :]] if keeps_the_rest else []
    loop.run("And when?" if keeps_the_rest else NEW)
    found = orders(loop.workspace)
    assert NEW in found and OLD not in found
    loop.history = before
    loop.run("No, I was right.")
    found = orders(loop.workspace)
    assert OLD in found and NEW not in found


def test_a_sliding_window_is_no_edit(start):
    loop = start("claude", thread_id="ann:1", user_separator=":").run(OLD)
    for turn in range(4):
        del loop.history[:-2]
        loop.run(f"Question {turn}.")
    assert OLD in orders(loop.workspace)


def test_a_call_for_a_title_is_no_edit(start):
    loop = start("chat", thread_id="ann:1", user_separator=":").run(OLD)
    loop.create(model="local", messages=[{"role": "user", "content": "Give this chat a title."}])
    assert OLD in orders(loop.workspace)


def test_a_subagent_through_the_same_wrapper_is_no_edit(start):
    loop = start("chat", [calling("fetch", tokens=5)], thread_id="ann:1", user_separator=":")

    def delegate(*call):
        loop.create(**loop.arguments, messages=[loop.history[0], {"role": "user", "content": "Find order number Q-7."}])
        return "Found."

    loop.run_tool = delegate
    found = orders(loop.run(OLD).workspace)
    assert OLD in found and "Q-7" in found


def test_a_fork_from_before_the_first_message():
    rig, config = shop(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "ann:1"}}
    rig.run(OLD, "ann:1")
    rig.agent.invoke({"messages": [NEW]}, list(rig.agent.get_state_history(config))[-1].config)
    assert OLD not in [message.content for message in rig.last]
    found = orders(rig.workspace)
    assert NEW in found and OLD not in found


def test_the_system_prompt_may_have_changed_a_little():
    prompt = "You are the assistant of a shop. Be brief and kind. Today is {}."
    facts = "\n\n<user_memory>\n" + " ".join(f"fact{number}" for number in range(50)) + "\n</user_memory>"
    rig = shop(system_prompt=prompt.format("Monday"))
    rig.run(OLD, "ann:1")
    shop(workspace=rig.workspace, system_prompt=prompt.format("Tuesday") + facts).run(NEW, "ann:1")
    found = orders(rig.workspace)
    assert NEW in found and OLD not in found


def test_an_edit_after_a_run_that_broke_off_in_a_tool():
    @tool
    def pay() -> str:
        """Pay."""
        raise ConnectionError

    rig = shop(script=[calling("pay")], tools=[pay])
    with pytest.raises(ConnectionError):
        rig.run(OLD, "ann:1")
    rig.run(NEW, "ann:1")
    found = orders(rig.workspace)
    assert NEW in found and OLD not in found


@pytest.mark.parametrize("kind", ["a twin", "another agent", "another agent that ends the run"])
def test_subagents_stay_until_the_message_that_led_to_them_is_edited(kind):
    @tool(return_direct="ends" in kind)
    def task(text: str) -> str:
        """Delegate."""
        for number in "12":
            inner.agent.invoke({"messages": [f"{text}{number}"]})
        return "Found."

    rig = shop(script=[calling("task", text="Find order number Q-")], tools=[task])
    own = {"tools": [task]} if kind == "a twin" else {"system_prompt": "You look up orders in the warehouse."}
    inner = shop(workspace=rig.workspace, **own)
    rig.run(OLD, "ann:1")
    found = orders(rig.workspace)
    assert OLD in found and "Q-1" in found and "Q-2" in found
    rig.run(NEW, "ann:1")
    found = orders(rig.workspace)
    assert NEW in found and OLD not in found and "Q-" not in found


def test_agents_with_other_names_share_a_thread():
    rig = shop(name="sales")
    rig.run(OLD, "ann:1")
    shop(workspace=rig.workspace, name="support").run(
        [HumanMessage(NEW), AIMessage("Yes."), HumanMessage("?")], "ann:1"
    )
    found = orders(rig.workspace)
    assert NEW in found and OLD in found


def test_within_the_thread_a_replaced_conversation_comes_with_a_warning():
    rig = Rig(window=8_000, summary_model=noting())
    messages = chat(rig, [], "zebrafish")
    assert "may have been edited" not in rig.ask("recall_search", "t", messages, query="zebrafish")
    messages = chat(rig, [], "lionfish")
    entries = rig.ask("recall_search", "t", messages, query="zebrafish").split("\n\n")
    assert (old := [entry for entry in entries if "zebrafish" in entry])
    assert all("may have been edited" in entry for entry in old)
    assert "may have been edited" not in rig.ask("recall_search", "t", messages, query="lionfish")
