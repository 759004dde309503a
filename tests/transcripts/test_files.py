import gzip
import json

import pytest
import zstandard
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict

from context_compression.sessions.transcripts import TranscriptError, documents, read_transcripts
from tests.replay.recordings import asks, call, load, result, say, step

RECORDS = [say("user", "修复\u2028it"), *step("a", "text", path="x.py"), say("assistant", "done")]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]


def read(tmp_path, data):
    path = tmp_path / "no-suffix"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_transcripts(path)


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(RECORDS, indent=2),
        json.dumps({"model": "m", "messages": RECORDS}),
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
        "\r".join(LINES).replace('"assistant"', '"AI"'),
        gzip.compress("\n".join(LINES).encode(), mtime=0),
        b"".join(zstandard.compress(f"{line}\n".encode()) for line in LINES),
    ],
    ids=["list", "object", "lines", "windows", "cr-and-role-alias", "gzip", "zstd-frames"],
)
def test_containers_are_recognised_by_content(tmp_path, data):
    (transcript,) = read(tmp_path, data)
    assert [m.content for m in transcript.messages] == ["修复\u2028it", "", "text", "done"]
    assert transcript.messages[1].tool_calls[0]["args"] == {"path": "x.py"}
    assert transcript.warnings == ()


@pytest.mark.parametrize("dump", [messages_to_dict, lambda ms: [m.model_dump() for m in ms], dumpd])
def test_langchain_messages_keep_every_field(tmp_path, dump):
    messages = [
        HumanMessage([{"type": "text", "text": "go"}], id="1", name="ann"),
        AIMessage("", id="2", tool_calls=[{"name": "t", "args": {}, "id": "c"}], response_metadata={"a": 1}),
        ToolMessage("no", id="3", tool_call_id="c", status="error", artifact={"rows": [1]}),
    ]
    assert load(tmp_path, dump(messages)).messages == messages


def test_a_session_is_read_past_the_records_that_tell_its_format(tmp_path):
    lines = [*LINES, *['{"event": 1}'] * 10_000, LINES[0]]
    for data in ("\n".join(lines), '{"messages": [' + ",".join(lines) + "]}"):
        assert len(read(tmp_path, data)[0].messages) == 5


def test_a_session_on_each_line(tmp_path):
    line = json.dumps({"messages": RECORDS})
    assert [t.name for t in read(tmp_path, f"{line}\n{line}")] == ["no-suffix#1", "no-suffix#2"]


def test_a_last_line_that_is_torn_anywhere_is_reported(tmp_path):
    last = json.dumps(
        {**say("user", [{"type": "text", "text": "修 }]\x01"}]), "n": [-1.5e-9, True]}, ensure_ascii=False
    )
    for end in range(1, len(last.encode())):
        (transcript,) = read(tmp_path, "\n".join([*LINES, ""]).encode() + last.encode()[:end])
        assert len(transcript.messages) == 4
        assert transcript.warnings == ("incomplete last line, left out: 1",)


def test_messages_as_people_write_them(tmp_path):
    reply = {"type": "AI", "content": "", "tool_calls": [{"name": "t", "args": {}, "id": "c", "index": 0}]}
    transcript = load(tmp_path, [say("user", [{"type": "text", "text": None}, "go"]), reply, result("c", "C")])
    assert ([m.content for m in transcript.messages], transcript.warnings) == ([["go"], "", "C"], ())


def test_every_repair_is_counted(tmp_path):
    torn = {"id": "c", "function": {"name": "t", "arguments": '{"a": '}}
    records = [say("user", "go"), asks(call("a"), call("b"), torn), result("c", "C"), say("user", "wait")]
    transcript = load(tmp_path, [*records, result("a", "A"), result("z", "Z"), {"event": 1}, 7])
    assert [m.content for m in transcript.messages[2:]] == ["A", "[no result was recorded]", "C", "wait"]
    assert set(transcript.warnings) == {
        "calls whose arguments are not a JSON object, kept as text: 1",
        "late results, moved up to their call: 1",
        "results that answer no call, left out: 1",
        "unanswered calls, given a placeholder result: 1",
        "unknown records, left out: 2",
    }


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (" \n", "empty"),
        ("a,b\n1,2", "not valid JSON"),
        ('{"name": "package"}', "no OpenAI or LangChain messages"),
        ('[{"role": [], "type": {}}]', "no OpenAI or LangChain messages"),
        (LINES[0], "no assistant message"),
        (f"{LINES[0]}\noops\n{LINES[3]}", "line 2"),
        (f"{LINES[0]}\n{LINES[3][:-1]},}}", "line 2"),
        (f'{LINES[0]}\n{{"role": "bot"}}', "nothing to replay; unknown records, left out: 1"),
        (b"\x89PNG", "not UTF-8"),
        (gzip.compress(b"[1, 2, 3]", mtime=0)[:-6], "gzip"),
        pytest.param(zstandard.compress("\n".join(LINES).encode())[:-3], "zstd data is cut short", id="torn-zstd"),
        (zstandard.compress(b"[1, 2, 3]")[:4] + b"\xff" * 20, "zstd data is damaged"),
        # These two end in an error that parsing them whole would report instead.
        pytest.param('{"messages": [' + "{}," * 100_000, "not a transcript", id="no-key"),
        pytest.param('{"content": 1}\n' * 10_000 + "oops\n1", "first 10,000 records", id="no-message"),
        pytest.param(json.dumps([[{"content": 1}] * 100] * 101), "first 10,000 records", id="no-message-nested"),
        pytest.param(json.dumps({"messages": [{}] * 10_000 + RECORDS}), "no OpenAI", id="no-message-wrapped"),
        pytest.param("[" * 100_000, "nested deeper", id="very-deep"),
        pytest.param("[" * 65 + "]" * 65, "nested deeper", id="deep"),
        ('[{"role": "user", "content": 5}]', "record 1: content"),
        ('[{"role": "assistant", "tool_calls": [3]}]', "no function name"),
        ('[{"type": "tool", "content": "x"}]', "record 1"),
        ('[{"role": "assistant", "content": [{"type": "tool_use"}]}]', "no function name"),
        ('[{"role": "assistant", "content": [{"toolUse": {}}]}]', "toolUse blocks are not supported"),
        ('{"original_messages": [], "format": 2}', "Upgrade"),
    ],
)
def test_refusals_name_the_cause_in_one_line(tmp_path, data, cause):
    with pytest.raises(TranscriptError, match=cause) as caught:
        read(tmp_path, data)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_the_size_limit_applies_after_decompression(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(documents, "MAX_BYTES", 10**6)
    with pytest.raises(TranscriptError, match="limit of 1 MB"):
        read(tmp_path, compress(b" " * 2 * 10**6))
