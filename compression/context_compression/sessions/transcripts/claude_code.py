"""Claude Code's session logs, and its `stream-json` output."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from context_compression.sessions.transcripts import anthropic_messages, claude_code_attachments
from context_compression.sessions.transcripts.blocks import as_blocks
from context_compression.sessions.transcripts.fields import added_by, extend_reply, object_at, text_at
from context_compression.sessions.transcripts.transcript import (
    BOOKKEEPING,
    COMPACTION,
    REWOUND,
    SUB_AGENT,
    UNKNOWN,
    Record,
    Recording,
)

NAME = "Claude Code"

_LEFT_OUT = {
    **dict.fromkeys(("system", "summary", "progress", "result", "stream_event"), BOOKKEEPING),
    **dict.fromkeys(("file-history-snapshot", "queue-operation", "custom-title", "last-prompt"), BOOKKEEPING),
    **dict.fromkeys(("ai-title", "agent-name", "permission-mode", "pr-link", "rate_limit_event"), BOOKKEEPING),
}


def recognises(recording: Recording) -> bool:
    return any(map(_is_message, recording.objects()))


def read(recording: Recording) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    replies: dict[str | None, AIMessage] = {}
    prompt_after: dict[str, int] = {}
    system: list[Any] = []
    for line in _conversation(recording):
        recording.session_id = text_at(line, "sessionId") or text_at(line, "session_id") or recording.session_id
        if not _is_message(line):
            added = claude_code_attachments.content_of(line, recording.warnings)
            # What comes before the first prompt is not the task, which is the first user message.
            if claude_code_attachments.is_system_prompt(line) or not messages:
                system += [block for block in as_blocks(added) if block not in system]
            elif added:
                messages.append(
                    HumanMessage(added) if claude_code_attachments.is_typed(line) else added_by(NAME, added)
                )
                recording.stamp(line, messages[-1:])
            continue
        if line["type"] == "assistant":
            part = anthropic_messages.reply(line["message"], recording.warnings)
            if part.id and part.id in replies:  # each block of a reply has its own line
                extend_reply(replies[part.id], part)
            else:
                replies[part.id] = part
                messages.append(part)
                recording.stamp(line, [part])
            continue
        said = anthropic_messages.convert({**line["message"], "role": "user"}, recording.warnings)
        parent = text_at(line, "parentUuid")
        if parent and isinstance(said[0], HumanMessage) and not line.get("isMeta"):
            # A second prompt at the same point of the conversation: the user went back.
            start = prompt_after.setdefault(parent, len(messages))
            recording.warnings[REWOUND] += len(messages[start:])
            del messages[start:]
        messages += said
        recording.stamp(line, said)
    return [SystemMessage(system), *messages] if system else messages


def _conversation(recording: Recording) -> Iterator[Record]:
    # A sub-agent's own file has no other lines, and is a session in its own right.
    has_main_agent = any(_is_message(line) and not _is_sub_agent(line) for line in recording.objects())
    seen: set[str] = set()
    for line in recording:
        if not (_is_message(line) or line.get("type") == "attachment" or line.get("subtype") == "local_command"):
            recording.warnings[_LEFT_OUT.get(str(line.get("type")), UNKNOWN)] += 1
        elif has_main_agent and _is_sub_agent(line):
            recording.warnings[SUB_AGENT] += 1
        elif line.get("isCompactSummary"):
            recording.warnings[COMPACTION] += 1
        elif object_at(line, "message").get("model") == "<synthetic>":
            recording.warnings["replies that no model wrote, left out"] += 1
        elif (uuid := text_at(line, "uuid")) and uuid in seen:
            recording.warnings["repeated lines, left out"] += 1
        else:
            seen.add(uuid)
            yield line


def _is_message(line: Record) -> bool:
    message = line.get("message")
    return line.get("type") in ("user", "assistant") and isinstance(message, dict) and "content" in message


def _is_sub_agent(line: Record) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))
