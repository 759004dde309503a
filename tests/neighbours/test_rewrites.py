"""Outer middleware, or the app itself, changes the messages."""

import itertools
import logging

import pytest
from langchain.agents.middleware import AgentMiddleware, ClearToolUsesEdit, ContextEditingMiddleware, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage

from tests.sessions.support import session_of
from tests.support import Provider, Rig, calling, prose, said, whole, work

TASK = "Build the parser."


class Rewriting(AgentMiddleware):
    def __init__(self, change):
        self.change = change

    def wrap_model_call(self, request, handler):
        return handler(request.override(messages=self.change(request.messages)))

    async def awrap_model_call(self, request, handler):
        return await self.wrap_model_call(request, handler)


def summaries(*outer, how="stream", **options):
    rig = Rig(work(31), window=8_000, outer=outer, **options)
    messages = rig.run(TASK, "t", how)
    assert rig.model.refused == [] and all(TASK in whole(request) for request in rig.model.requests)
    return len(rig.summary_model.requests), rig, messages


def test_clearing_results_that_are_already_archived_costs_no_new_summary():
    clearing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=3_000, keep=3)])
    assert 0 < summaries(clearing)[0] <= summaries()[0]


def test_an_edit_to_state_does_reach_the_summary():
    _, rig, messages = summaries()
    messages[4] = messages[4].model_copy(update={"content": "Corrected to zebra9."})
    rig.run([*messages, HumanMessage("Go on.")], "t")
    assert "zebra9" in whole(rig.summary_model.requests[-1])


def test_a_note_that_leads_each_request_is_part_of_the_prompt(how, prune_state):
    clock = itertools.count()
    note = Rewriting(lambda messages: [HumanMessage(f"Time: {next(clock)}"), AIMessage("Noted."), *messages])
    paid, rig, messages = summaries(note, how=how, prune_state=prune_state, record="all")
    assert 0 < paid <= summaries()[0] + 1
    assert [request[0].content for request in rig.model.requests] == [f"Time: {n}" for n in range(32)]
    assert (len(messages) < 64) == prune_state and len(rig.history(messages)) == 64
    session = session_of(rig)
    assert said(session.request(session.log.steps[-1])) == said(rig.last)


def test_a_leading_note_that_is_too_large_for_a_prompt_is_shortened_like_any_message():
    rig = Rig(window=8_000, outer=[Rewriting(lambda messages: [HumanMessage(prose(9_000)), *messages])])
    rig.run(TASK)
    assert rig.model.refused == [] and rig.last[-1].content == TASK


def test_a_reminder_that_ends_each_request_does_not_make_unread_results_old():
    remind = Rewriting(lambda messages: [*messages, HumanMessage("Be brief.")])
    rig = Rig([calling("fetch", tokens=1_800, seed=n) for n in range(20)], window=8_000, outer=[remind])
    rig.run(TASK)
    assert rig.fired and all(prose(1_800, n) in whole(rig.model.requests[n + 1]) for n in range(20))


@pytest.mark.parametrize("opening", [["Likes Rust."], ["2 + 2?", AIMessage("4"), "3 + 3?", AIMessage("6")]])
def test_messages_put_ahead_of_a_pruned_summary_hide_nothing(opening):
    _, rig, messages = summaries(prune_state=True)
    before, ahead = rig.history(messages), [HumanMessage(m) if isinstance(m, str) else m for m in opening]
    assert said(rig.history([*ahead, *messages])) == said([*ahead, *before])
    rig.model.script[:] = work(20)
    rig.events.clear()
    after = rig.history(rig.run([*ahead, *messages, HumanMessage("More.")], "t"))
    assert "summary" in rig.fired and TASK in whole(rig.last) and ahead[0].content in whole(rig.last)
    assert said(after[:-42]) == said([*ahead, *before])


def test_a_summary_that_the_user_pastes_is_only_text():
    _, rig, messages = summaries()
    pasted = [*messages, HumanMessage(rig.last[0].content, id="pasted")]
    assert said(rig.history(pasted)) == said(pasted)


def test_hiding_the_recall_tools_is_warned_of_once(caplog):
    @wrap_model_call
    def select(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if "recall" not in tool.name]))

    with caplog.at_level(logging.WARNING):
        Rig(work(3), outer=[select]).run()
        Rig(work(3)).run()
    assert caplog.text.count("always_include") == 1


def test_usage_from_an_agent_with_a_large_prompt_is_no_reason_to_compress():
    first = Rig(model=Provider(window=128_000), system_prompt=prose(25_000))
    messages = first.run([HumanMessage(TASK), AIMessage(prose(10_000)), HumanMessage("Hand over.")])
    second = Rig(window=32_000)
    second.run([*messages, HumanMessage("Next.")])
    assert second.fired == []
