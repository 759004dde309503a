"""Content blocks that are neither plain text nor plain media are counted, read and edited for what they hold."""

import base64
import json
import random

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.support import Rig, call, count, exchange, prose, whole

FORMS = pytest.mark.parametrize("form", [{"type": "json"}, {}], ids=["standard", "bedrock"])


def answered_with(block):
    made = call("query")
    return [AIMessage("", tool_calls=[made]), ToolMessage([block], tool_call_id=made["id"])]


def filler():
    return [message for seed in range(8) for message in exchange("fetch", prose(1_500, seed), tokens=1)]


@FORMS
def test_json_counts_whatever_its_keys_are(form):
    history = [m for seed in range(12) for m in answered_with({**form, "json": {"data": prose(1_000, seed)}})]
    rig = Rig(window=8_000)
    rig.run([HumanMessage("Add them up."), *history])
    assert count(json.dumps([message.content for message in rig.last])) < 8_000


@FORMS
def test_the_summary_model_reads_json_whatever_its_keys_are(form):
    rig = Rig(window=8_000)
    rig.run([HumanMessage("Find the port."), *answered_with({**form, "json": {"data": {"id": "zebra9"}}}), *filler()])
    assert "zebra9" in "".join(map(whole, rig.summary_model.requests))


@pytest.mark.parametrize(
    "block",
    [
        {"type": "mcp_call", "id": "mcp_1", "name": "port", "arguments": "{}", "output": "zebra9"},
        {"type": "code_interpreter_call", "id": "ci_1", "code": "f()", "outputs": [{"type": "logs", "logs": "zebra9"}]},
        {"type": "file_search_call", "id": "fs_1", "queries": ["port"], "results": [{"text": "zebra9"}]},
    ],
    ids=lambda block: block["type"],
)
def test_the_summary_model_reads_what_openais_own_tools_found(block):
    rig = Rig(window=8_000)
    rig.run([HumanMessage("Find the port."), AIMessage([block, "Found it."]), HumanMessage("Go on."), *filler()])
    assert "zebra9" in "".join(map(whole, rig.summary_model.requests))


def test_the_users_words_stay_when_they_come_in_bedrocks_own_form():
    said = [HumanMessage([{"text": f"Audit depot {n}."}]) for n in range(5)]
    rig = Rig(window=8_000)
    rig.run([*(message for words in said for message in (words, AIMessage("Yes."))), *filler()])
    assert all(f"<user n={n + 1}>\nAudit depot {n}.\n</user>" in rig.last[0].text for n in range(5))


def test_a_generated_image_counts_as_an_image_and_stays_to_be_edited():
    pixels = base64.b64encode(random.Random(0).randbytes(90_000)).decode()
    drawn = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": pixels}
    rig = Rig()
    rig.run([HumanMessage("Draw a crate."), AIMessage([drawn]), HumanMessage("Make it red.")])
    assert rig.fired == [] and rig.last[1].content == [drawn]


def test_a_cut_that_dropped_thinking_suits_replies_that_come_back_as_plain_text():
    reply = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": "All read."}]
    rig = Rig(window=8_000)
    messages = rig.run(
        [HumanMessage("Read."), *filler(), *exchange("look", "ok"), AIMessage(reply), HumanMessage("So?")], "t"
    )
    assert rig.last[-2].content == reply[1:]
    messages[-3] = AIMessage("All read.")
    rig.run([*messages, HumanMessage("And now?")], "t")
    assert rig.fired == ["summary"] and rig.last[-4].content == "All read."
