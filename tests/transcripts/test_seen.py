"""What the model saw is read, or counted in a warning."""

import pytest

from context_compression.engine.encoding import load_counter
from context_compression.replay.harness import Replay
from tests.replay.recordings import asks, load, say
from tests.transcripts.samples import ITEMS, OPENAI, SAMPLES, STORY, claude, codex, hands, outline, text, use

URL = "data:image/png;base64,AAAA"
IMAGE = {"type": "image_url", "image_url": {"url": URL}}
THINKING = {"type": "thinking", "thinking": "Hmm.", "signature": "s"}
TOOLS = "tool definitions, left out: 2"
ELSEWHERE = "links to history that is not in this file, not followed: 1"


def attachment(kind, line=(), **fields):
    return {"type": "attachment", "attachment": {"type": kind, **fields}, **dict(line)}


def replayed(transcript):
    replay = Replay(transcript, load_counter())
    return replay.baseline.error is None and replay.matches(replay.baseline.messages)


@pytest.mark.parametrize(
    ("output", "content"),
    [
        ([{"type": "input_text", "text": "A"}, {"type": "input_image", "image_url": URL}], [text("A"), IMAGE]),
        ([{"type": "input_file", "file_id": "f"}], [{"type": "input_file", "file_id": "f"}]),
        ([{"type": "novel"}, "A"], [{"type": "novel"}, "A"]),
        ([{"stdout": "A"}], '[{"stdout": "A"}]'),
        ({"content": "A", "success": True}, "A"),
    ],
)
def test_a_result_of_any_blocks_replays(tmp_path, output, content):
    transcript = load(tmp_path, [*ITEMS[:3], {**ITEMS[4], "output": output}, ITEMS[-1]])
    assert (transcript.messages[2].content, transcript.warnings) == (content, ())
    assert replayed(transcript)


@pytest.mark.parametrize(
    ("asked", "answer", "name", "content"),
    [
        ({"type": "shell_call", "action": {"x": 1}}, {"output": [{"stdout": "A"}]}, "shell", '[{"stdout": "A"}]'),
        ({"type": "apply_patch_call", "operation": {"x": 1}}, {"output": "A"}, "apply_patch", "A"),
        (
            {"type": "computer_call", "action": {"x": 1}},
            {"output": {"type": "computer_screenshot", "image_url": URL}},
            "computer",
            [IMAGE],
        ),
        (
            {"type": "tool_search_call", "arguments": {"x": 1}},
            {"type": "tool_search_output", "tools": [{"type": "function"}]},
            "tool_search",
            '{"tools": [{"type": "function"}]}',
        ),
    ],
)
def test_built_in_tools_of_the_responses_api(tmp_path, asked, answer, name, content):
    items = [{**asked, "call_id": "c"}, {"type": f"{asked['type']}_output", "call_id": "c", **answer}]
    transcript = load(tmp_path, list(map(codex, items)))
    assert outline(transcript)[0] == ("ai", "", [("c", name, {"x": 1})])
    assert (transcript.messages[1].content, transcript.warnings) == (content, ())


def test_a_custom_tool_call_in_chat_completions(tmp_path):
    transcript = load(tmp_path, [asks({"id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT"}})])
    assert outline(transcript)[0] == ("ai", "", [("c", "sql", {"input": "SELECT"})])


def test_codex_messages_from_other_agents_and_what_it_cannot_hold(tmp_path):
    blocks = [{"type": "input_text", "text": "Found it."}, {"type": "encrypted_content", "encrypted_content": "x"}]
    lines = [
        codex({"id": "s1", "dynamic_tools": [{}, {}], "history_base": {"thread_id": "s0"}}, "session_meta"),
        *map(codex, ITEMS),
        codex({"type": "agent_message", "author": "/root/a", "content": blocks}),
        codex({"author": "/root/b", "content": "Me too."}, "inter_agent_communication"),
        codex({"type": "agent_message", "message": "Done."}, "event_msg"),
        codex({"type": "image_generation_call", "result": "AAAA"}),
        codex({"type": "context_compaction"}),
        codex({"type": "novel"}),
    ]
    transcript = load(tmp_path, lines)
    assert outline(transcript) == [*STORY, ("human", "Found it.", []), ("human", "Me too.", [])]
    assert set(transcript.warnings) == {
        TOOLS,
        ELSEWHERE,
        "encrypted messages from other agents, left out: 1",
        "bookkeeping records, left out: 1",
        "calls that the provider ran itself, left out: 1",
        "the harness's own compactions, left out: 1",
        "unknown records, left out: 1",
    }


@pytest.mark.parametrize(
    "line",
    [
        attachment("queued_command", prompt="Seen."),
        attachment("queued_command", prompt=[text("Seen.")]),
        attachment("novel", {"rendered": [{"content": "Seen."}]}),
        attachment("hook_additional_context", content=["Seen."]),
        attachment("file", content={"type": "text", "file": {"filePath": "a", "content": "Seen."}}),
        attachment("instructions", files=[{"path": "a", "content": "Seen."}]),
        {"type": "system", "subtype": "local_command", "content": "Seen."},
    ],
)
def test_claude_code_reads_what_it_adds_in_mid_turn(tmp_path, line):
    *before, answer = SAMPLES["claude-code"]
    transcript = load(tmp_path, [*before, line, {**line, "isSidechain": True}, answer])
    assert outline(transcript) == [*STORY[:-1], ("human", "Seen.", []), STORY[-1]]
    assert transcript.warnings == ("sub-agent records, left out: 1",)
    assert replayed(transcript)


def test_claude_code_keeps_the_task_first_and_counts_attachments_without_text(tmp_path):
    task, *rest = SAMPLES["claude-code"]
    prompt = attachment("prompt_snapshot", systemPrompt=["Be brief."], tools=[{}])
    lines = [attachment("hook_additional_context", content=["On main."]), task, prompt, *rest, prompt]
    transcript = load(tmp_path, [*lines, attachment("novel", count=3), attachment("hook_success", {"rendered": []})])
    assert transcript.messages[0].content == [text("On main."), text("Be brief.")]
    assert outline(transcript)[1:] == STORY
    assert set(transcript.warnings) == {
        TOOLS,
        "attachments whose text is not in the log, left out: 1",
        "bookkeeping records, left out: 1",
    }


def test_a_rewind_undoes_a_queued_prompt_too(tmp_path):
    undone = [claude("user", "Delete it.", parentUuid="2"), attachment("queued_command", prompt="All of it.")]
    transcript = load(tmp_path, [*SAMPLES["claude-code"], *undone, claude("user", "Keep it.", parentUuid="2")])
    assert outline(transcript) == [*STORY, ("human", "Keep it.", [])]


def test_cline(tmp_path):
    task = [
        {"type": "file", "path": "a.py", "content": "A"},
        {"type": "image", "data": "AAAA", "mediaType": "image/png"},
    ]
    result = {"type": "tool_result", "tool_use_id": "a", "content": [{"query": "a.py", "result": "A"}]}
    messages = [say("user", task), {**say("assistant", [use("a")]), "ts": 1.8e12}, say("user", [result])]
    transcript = load(tmp_path, {"version": 1, "sessionId": "s1", "messages": messages, "system_prompt": "Be brief."})
    assert [message.content for message in transcript.messages] == [
        "Be brief.",
        [text("a.py\nA"), {"type": "image", "base64": "AAAA", "mime_type": "image/png"}],
        "",
        '[{"query": "a.py", "result": "A"}]',
    ]
    assert (transcript.call_times, transcript.warnings) == ((1.8e9,), ())


def test_openhands_sdk_context_reasoning_and_branches(tmp_path):
    task, first, second, seen, failed, answer = SAMPLES["openhands-sdk"]
    prompt = {"system_prompt": text("Be brief."), "dynamic_context": text("On main."), "tools": [{}, {}]}
    result = {"content": [text("A"), {"type": "image", "image_urls": [URL]}], "metadata": {"exit_code": 2}}
    events = [
        {"kind": "SystemPromptEvent", **prompt},
        {**task, "extended_content": [text("A skill.")]},
        {**first, "thinking_blocks": [THINKING], "reasoning_content": "Hmm."},
        second,
        {**seen, "observation": result, "extended_content": [text("A rule.")]},
        {**failed, "id": "fork"},
        {**task, "parent_id": "fork"},
        {**answer, "parent_id": "fork", "llm_message": {**answer["llm_message"], "reasoning_content": "So."}},
    ]
    transcript = load(tmp_path, events)
    assert [message.content for message in transcript.messages] == [
        "Be brief.\n\nOn main.",
        [text("Fix it."), text("A skill.")],
        [THINKING, text("Looking.")],
        [text("A"), IMAGE, text("\n[exit_code: 2]"), text("A rule.")],
        "B",
        [text("Done.")],
    ]
    assert transcript.messages[-1].additional_kwargs == {"reasoning_content": "So."}
    assert set(transcript.warnings) == {TOOLS, "records on an abandoned branch, left out: 1"}


def test_openhands_results_keep_the_state_of_the_shell(tmp_path):
    shell = {"prefix": "<", "suffix": ">", "exit_code": 0, "working_dir": "/app", "py_interpreter_path": None}
    events = [
        hands("a", action="run", args={}),
        hands("a", observation="run", content="A", extras={"metadata": shell}),
        hands("b", observation="browse", content="B", extras={"screenshot": URL}),
    ]
    transcript = load(tmp_path, events)
    assert transcript.messages[1].content == "<A>\n[working_dir: /app]\n[exit_code: 0]"
    assert transcript.warnings == ("browser screenshots, left out: 1",)


@pytest.mark.parametrize("fields", [{"action": "ls"}, {}], ids=["command", "message"])
def test_swe_agent_keeps_thinking(tmp_path, fields):
    reply = {**say("assistant", "Looking."), "thought": "Looking.", "thinking_blocks": [THINKING], **fields}
    assert load(tmp_path, {"trajectory": [], "history": [reply]}).messages[0].content == [THINKING, text("Looking.")]


@pytest.mark.parametrize(
    ("document", "warning"),
    [
        ({"messages": OPENAI, "tools": [{}, {}]}, TOOLS),
        ({**SAMPLES["atif"], "agent": {"tool_definitions": [{}, {}]}}, TOOLS),
        ({"input": ITEMS, "previous_response_id": "r0"}, ELSEWHERE),
    ],
)
def test_what_a_request_holds_beside_messages_is_counted(tmp_path, document, warning):
    transcript = load(tmp_path, document)
    assert (outline(transcript), transcript.warnings) == (STORY, (warning,))
