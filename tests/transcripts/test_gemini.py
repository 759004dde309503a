import pytest

from context_compression.sessions.transcripts import read_transcripts
from tests.replay.recordings import load, save
from tests.transcripts.samples import (
    CONTENTS,
    GEMINI_CALLS,
    GEMINI_HEADER,
    GEMINI_RECORDS,
    SAMPLES,
    STORY,
    function_response,
    gemini,
    outline,
    text,
)

CONTEXT = gemini("env", "user", [{"text": "<session_context>On main.</session_context>"}])
HEADER, *LINES = SAMPLES["gemini-cli-log"]
LOG = [HEADER, {"$set": {"messages": [CONTEXT]}}, *LINES]
RECORDS = [CONTEXT, LINES[0], *LINES[2:]]
NEXT = [gemini("5", "user", "Test it."), gemini("6", "gemini", "Tested.", model="m")]
NEXT_STORY = [("human", "Test it.", []), ("ai", "Tested.", [])]
SUMMARY = [gemini("s1", "user", [{"text": "So far..."}]), gemini("s2", "gemini", [{"text": "Got it."}])]
COMPACTED = "the harness's own compactions, left out: 1"


def restated(*records):
    return {"$set": {"messages": list(records)}}


def copies(*records):
    return [gemini(f"copy-{record['id']}", record["type"], record["content"]) for record in records]


MASKED = copies(
    CONTEXT, *RECORDS[1:3], gemini("3", "user", [function_response(n, "[masked]") for n in "ab"]), RECORDS[4]
)


@pytest.mark.parametrize(
    ("lines", "more", "warnings"),
    [
        ([], [], set()),
        ([restated(CONTEXT, *SUMMARY, *copies(RECORDS[4])), *NEXT], NEXT_STORY, {COMPACTED}),
        ([*MASKED, restated(*MASKED), *NEXT], NEXT_STORY, {COMPACTED}),
        ([restated(*RECORDS[3:]), *NEXT], NEXT_STORY, set()),
        ([*NEXT, {"$rewindTo": "5"}], [], {"messages undone by a rewind, left out: 2"}),
        ([NEXT[0], restated(*RECORDS)], [], {"messages undone by a rewind, left out: 1"}),
        (
            [restated(CONTEXT, *SUMMARY), NEXT[0], restated(CONTEXT, *SUMMARY)],
            [],
            {COMPACTED, "messages undone by a rewind, left out: 1"},
        ),
        (
            [*NEXT, restated(CONTEXT, *SUMMARY, *copies(*NEXT)), {"$rewindTo": "copy-5"}],
            [],
            {COMPACTED, "messages undone by a rewind, left out: 2"},
        ),
        ([{"$rewindTo": "9"}], [], {"rewinds to a message that is not in the log, ignored: 1"}),
        ([gemini("7", "info", "Saved."), {"$set": {"summary": "A fix"}}], [], {"bookkeeping records, left out: 2"}),
    ],
    ids=[
        "plain",
        "summarised",
        "masked",
        "oldest-dropped",
        "rewound",
        "cancelled",
        "cancelled-after-summary",
        "rewound-into-kept",
        "rewound-to-nothing",
        "notices",
    ],
)
def test_a_log_gives_the_uncompacted_conversation(tmp_path, lines, more, warnings):
    transcript = load(tmp_path, [*LOG, *lines])
    assert outline(transcript) == [("system", CONTEXT["content"][0]["text"], []), *STORY, *more]
    assert (set(transcript.warnings), transcript.session_id) == (warnings, "s1")


@pytest.mark.parametrize(
    "results",
    [["A", "B"], [CONTENTS[2]["parts"]] * 2, [function_response(n) for n in "ab"]],
    ids=["text", "each-holds-all", "one-part"],
)
def test_calls_that_are_logged_apart_from_their_text(tmp_path, results):
    calls = [{**call, "result": result} for call, result in zip(GEMINI_CALLS, results, strict=True)]
    reply = [gemini("2", "gemini", "Looking."), gemini("3", "gemini", "", toolCalls=calls, thoughts=[{}])]
    transcript = load(tmp_path, {**GEMINI_HEADER, "messages": [GEMINI_RECORDS[0], *reply, GEMINI_RECORDS[2]]})
    assert (outline(transcript), transcript.warnings) == (STORY, ("reasoning items, left out: 1",))


def test_a_list_of_sessions(tmp_path):
    sessions = [{**SAMPLES["gemini-cli"], "sessionId": name} for name in "xy"]
    assert [(t.session_id, outline(t)) for t in read_transcripts(save(tmp_path, sessions))] == [
        (n, STORY) for n in "xy"
    ]


@pytest.mark.parametrize("saved", [CONTENTS, {"history": CONTENTS}, {"history": [], "clientHistory": CONTENTS}])
def test_saved_chats_and_checkpoints(tmp_path, saved):
    assert outline(load(tmp_path, saved)) == STORY


def test_a_request_from_python_with_media_errors_and_calls_with_no_id(tmp_path):
    image = {"inline_data": {"mime_type": "image/png", "data": "AAAA"}, "text": None}
    failure = {"id": "made-up", "name": "read", "response": {"error": "No."}, "parts": [image]}
    contents = [
        {"role": "model", "parts": [{"text": "Hmm.", "thought": True}, {"function_call": {"name": "read"}}]},
        {"role": "user", "parts": [{"function_response": failure}]},
        {"role": "model", "parts": [{"executable_code": {"code": "1"}}]},
    ]
    transcript = load(tmp_path, {"system_instruction": {"parts": [{"text": "Be brief."}]}, "contents": contents})
    assert [message.content for message in transcript.messages] == [
        [text("Be brief.")],
        "",
        [text("No."), {"type": "image", "mime_type": "image/png", "base64": "AAAA"}],
        [text('{"executableCode": {"code": "1"}}')],
    ]
    assert transcript.messages[2].status == "error"
    assert set(transcript.warnings) == {
        "reasoning items, left out: 1",
        "calls with a missing or repeated id, given a new one: 1",
    }
