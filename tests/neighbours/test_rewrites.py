"""Outer middleware, or the app itself, changes the messages."""

import itertools
import logging
import shutil

import pytest
from langchain.agents.middleware import ClearToolUsesEdit, ContextEditingMiddleware, wrap_model_call
from langchain_core.messages import AIMessage, HumanMessage, convert_to_openai_messages

from tests.sessions.support import session_of
from tests.support import Provider, Rewriting, Rig, calling, exchange, prose, said, whole, work

TASK = "Build the parser."


def summaries(*outer, how="stream", **options):
    rig = Rig(work(31), window=8_000, outer=outer, **options)
    messages = rig.run(TASK, "t", how)
    assert rig.model.refused == [] and all(TASK in whole(request) for request in rig.model.requests)
    return len(rig.summary_model.requests), rig, messages


def test_clearing_results_that_are_already_archived_costs_no_new_summary():
    clearing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=3_000, keep=3)])
    assert 0 < summaries(clearing)[0] <= summaries()[0]


@pytest.mark.parametrize("cause", ["fork", "lost workspace"])
def test_an_archived_result_that_comes_back_into_sight_is_as_outer_middleware_made_it(cause, tmp_path):
    secrets = []

    def redact(messages):
        return [m.model_copy(update={"content": "***"}) if m.content in secrets else m for m in messages]

    rig = Rig(work(14), window=8_000, workspace=tmp_path / "w", outer=[Rewriting(redact)])
    messages = rig.run([HumanMessage(TASK), *exchange("lookup", "zebra9")], "t")
    assert "summary" in rig.fired
    secrets.append("zebra9")
    rig.model.window, rig.model.profile = 64_000, {"max_input_tokens": 64_000}
    if cause == "lost workspace":
        shutil.rmtree(tmp_path / "w")
    rig.run([*messages[: 5 if cause == "fork" else None], HumanMessage("Go on.")], "t")
    assert "zebra9" not in whole(rig.last)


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


@pytest.mark.parametrize("tokens", [1_800, 9_000])
def test_a_leading_note_that_leaves_no_room_is_shortened_like_any_message(tokens):
    note = Rewriting(lambda messages: [HumanMessage(prose(tokens)), *messages])
    rig = Rig(window=8_000, system_prompt=prose(2_200), reply_tokens=4_000, outer=[note])
    rig.run(TASK)
    assert rig.model.refused == [] and rig.last[-1].content == TASK


def test_a_reminder_that_ends_each_request_does_not_make_unread_results_old():
    remind = Rewriting(lambda messages: [*messages, HumanMessage("Be brief.")])
    rig = Rig([calling("fetch", tokens=1_800, seed=n) for n in range(20)], window=8_000, outer=[remind])
    rig.run(TASK)
    assert rig.fired and all(prose(1_800, n) in whole(rig.model.requests[n + 1]) for n in range(20))


@pytest.mark.parametrize(
    "opening",
    [["Likes Rust."], ["2 + 2?", AIMessage("4"), "3 + 3?", AIMessage("6")], [prose(9_000)]],
    ids=["profile", "examples", "too large"],
)
def test_messages_put_ahead_of_a_pruned_summary_hide_nothing(opening):
    _, rig, messages = summaries(prune_state=True)
    before, ahead = rig.history(messages), [HumanMessage(m) if isinstance(m, str) else m for m in opening]
    assert said(rig.history([*ahead, *messages])) == said([*ahead, *before])
    rig.model.script[:] = work(20)
    rig.events.clear()
    after = rig.history(rig.run([*ahead, *messages, HumanMessage("More.")], "t"))
    assert "summary" in rig.fired and TASK in whole(rig.last) and ahead[0].content[:30] in whole(rig.last)
    assert said(after[:-42]) == said([*ahead, *before])


def test_plain_dicts_ahead_of_a_pruned_summary_come_back_once():
    _, rig, messages = summaries(prune_state=True)
    before, plain = said(rig.history(messages)), convert_to_openai_messages(messages)
    assert said(rig.history(["Likes Rust.", *plain])) == said([HumanMessage("Likes Rust.")]) + before
    examples = [HumanMessage("2 + 2?"), AIMessage("4")] * 15
    assert said(rig.history([*examples, *plain])) == said(examples) + before
    assert said(rig.history([TASK, *plain])) == before, "a message with no id is archived but cannot be removed"


def test_a_summary_that_the_user_pastes_is_only_text(how, prune_state):
    _, rig, messages = summaries(how=how, prune_state=prune_state)
    pasted = HumanMessage(rig.last[0].content, id="pasted")
    assert said(rig.history([*messages, pasted])) == said([*rig.history(messages), pasted])


def test_a_note_that_voids_every_summary_is_warned_of_once(caplog):
    clock = itertools.count()
    summaries(Rewriting(lambda messages: [messages[0], HumanMessage(f"Time: {next(clock)}"), *messages[1:]]))
    assert caplog.text.count("each call pays for a new summary") == 1


def test_hiding_the_recall_tools_is_warned_of_once(caplog):
    @wrap_model_call
    def select(request, handler):
        return handler(request.override(tools=[tool for tool in request.tools if "recall" not in tool.name]))

    with caplog.at_level(logging.WARNING):
        Rig(work(3), outer=[select]).run()
        Rig(work(3)).run()
    assert caplog.text.count("always_include") == 1


def test_usage_from_an_agent_with_a_large_prompt_is_no_reason_to_compress():
    first = Rig(model=Provider(window=128_000), system_prompt=prose(25_000), name="planner")
    messages = first.run([HumanMessage(TASK), AIMessage(prose(10_000)), HumanMessage("Hand over.")])
    second = Rig(window=32_000)
    second.run([*messages, HumanMessage("Next.")])
    assert second.fired == []


def test_a_worker_heeds_the_usage_of_turns_that_another_served():
    rig = Rig(model=Provider(window=16_000, scale=1.4))
    idle, messages = rig.agent, rig.run("Hi.", "t")
    rig.restart()
    for turn in range(10):
        messages = rig.run([*messages, HumanMessage(prose(900, turn))], "t")
    rig.agent = idle
    rig.run([*messages, HumanMessage(prose(2_300, 99))], "t")
    assert rig.fired and rig.model.refused == []
