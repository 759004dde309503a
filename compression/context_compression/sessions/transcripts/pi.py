"""pi's session logs, which are trees of entries, and the events of its JSON mode."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from context_compression.sessions.transcripts import openai_chat
from context_compression.sessions.transcripts.blocks import as_blocks, text_block
from context_compression.sessions.transcripts.fields import (
    added_by,
    content_at,
    count_tools,
    object_at,
    text_at,
    tool_call,
)
from context_compression.sessions.transcripts.transcript import (
    BOOKKEEPING,
    COMPACTION,
    UNKNOWN,
    Record,
    Recording,
    Warnings,
)

NAME = "pi"

_HOLD_A_MESSAGE = ("message", "message_end")
_LEFT_OUT = {
    **dict.fromkeys(("model_change", "thinking_level_change", "custom", "label", "session_info", "usage"), BOOKKEEPING),
    **dict.fromkeys(("agent_start", "agent_end", "turn_start", "turn_end"), BOOKKEEPING),
    **dict.fromkeys(("message_start", "message_update"), BOOKKEEPING),
    **dict.fromkeys(("tool_execution_start", "tool_execution_update", "tool_execution_end"), BOOKKEEPING),
    **dict.fromkeys(("compaction", "context_edit"), COMPACTION),
}


def recognises(recording: Recording) -> bool:
    if next(recording.objects(), {}).get("type") != "session":
        return False
    return any(entry.get("type") in _HOLD_A_MESSAGE and "message" in entry for entry in recording.objects())


def read(recording: Recording) -> list[BaseMessage]:
    header = next(recording.objects())
    recording.session_id = text_at(header, "id") or None
    messages: list[BaseMessage] = []
    # A root hangs from the header. The first version of the format has no parents.
    for entry in recording.last_branch(lambda e: (e["parentId"] or header.get("id")) if "parentId" in e else None):
        kind = text_at(entry, "type")
        if kind in (*_HOLD_A_MESSAGE, "custom_message", "branch_summary"):
            said = object_at(entry, "message") if kind in _HOLD_A_MESSAGE else {**entry, "role": kind}
            found = _convert(said, recording.warnings)
            recording.stamp(entry if "timestamp" in entry else said, found)
            messages += found
        elif entry is not header:
            recording.warnings[_LEFT_OUT.get(kind, UNKNOWN)] += 1
    return messages


def _convert(said: Record, warnings: Warnings) -> list[BaseMessage]:
    match text_at(said, "role"):
        case "user":
            return openai_chat.convert({"role": "user", "content": said.get("content")}, warnings)
        case "assistant" if said.get("stopReason") in ("error", "aborted"):  # pi never sends these again
            warnings["replies that failed or were stopped, left out"] += 1
        case "assistant":
            return [_reply(said, warnings)]
        case "toolResult":
            status = "error" if said.get("isError") else "success"
            return [ToolMessage(content_at(said), tool_call_id=text_at(said, "toolCallId"), status=status)]
        case "system":
            count_tools(said.get("toolsAdded"), warnings)
            sections = object_at(said, "sections")
            blocks = [block for name in sections for block in as_blocks(content_at(sections, name))]
            prompt = as_blocks(content_at(said)) + blocks
            return [SystemMessage(prompt)] if prompt else []
        case "custom" | "custom_message" | "hookMessage":
            return [added_by(NAME, content_at(said))]
        case "branch_summary" | "branchSummary":
            return [added_by(NAME, text_at(said, "summary"))] if said.get("summary") else []
        case "bashExecution" if said.get("excludeFromContext"):
            warnings[BOOKKEEPING] += 1
        case "bashExecution":
            failure = f"\n[exit_code: {code}]" if (code := said.get("exitCode")) else ""
            return [added_by(NAME, f"$ {text_at(said, 'command')}\n{text_at(said, 'output')}{failure}")]
        case role:
            warnings[COMPACTION if role == "compactionSummary" else UNKNOWN] += 1
    return []


def _reply(said: Record, warnings: Warnings) -> AIMessage:
    content: list[Any] = []
    calls = []
    for block in as_blocks(content_at(said)):
        match block:
            case {"type": "toolCall"}:
                calls.append(tool_call(block.get("name"), block.get("arguments"), text_at(block, "id"), warnings))
            case {"type": "text"}:
                content.append(text_block(text_at(block, "text")))
            case {"type": "thinking"}:
                content.append(_thinking(block, is_claude=said.get("api") == "anthropic-messages"))
            case _:
                content.append(block)
    return AIMessage(content or "", tool_calls=calls)


def _thinking(block: Record, *, is_claude: bool) -> Record:
    """pi keeps every provider's reasoning in one form, but only Claude's is signed."""
    text, signature = text_at(block, "thinking"), text_at(block, "thinkingSignature")
    if not (is_claude and signature):
        return {"type": "reasoning", "reasoning": text}
    if block.get("redacted"):
        return {"type": "redacted_thinking", "data": signature}
    return {"type": "thinking", "thinking": text, "signature": signature}
