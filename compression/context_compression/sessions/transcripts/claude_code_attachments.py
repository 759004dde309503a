"""What Claude Code adds to a conversation outside its messages: queued prompts, hook output, files and reminders."""

from collections.abc import Iterator
from typing import Any

from context_compression.sessions.transcripts.blocks import as_blocks, text_block
from context_compression.sessions.transcripts.fields import content_at, count_tools, object_at, objects_at, text_at
from context_compression.sessions.transcripts.transcript import BOOKKEEPING, Record, Warnings

_SYSTEM_PROMPT = "prompt_snapshot"
# Where an attachment keeps its text. A list is gone through, and an object is looked into by `_INNER_KEYS`.
_TEXT_KEYS = {
    **dict.fromkeys(("hook_additional_context", "skill_listing", "nested_memory", "file", "directory"), "content"),
    "selected_lines_in_ide": "content",
    "edited_text_file": "snippet",
    "instructions": "files",
    "invoked_skills": "skills",
    "mcp_instructions_delta": "addedBlocks",
    "agent_listing_delta": "addedLines",
    "deferred_tools_delta": "addedNames",
    _SYSTEM_PROMPT: "systemPrompt",
}
_INNER_KEYS = ("content", "file")
_NOT_RENDERED = "attachments whose text is not in the log, left out"


def is_system_prompt(line: Record) -> bool:
    return object_at(line, "attachment").get("type") == _SYSTEM_PROMPT


def is_typed(line: Record) -> bool:
    """The queue holds notices from background tasks too."""
    attachment = object_at(line, "attachment")
    return attachment.get("type") == "queued_command" and attachment.get("commandMode") in ("prompt", None)


def content_of(line: Record, warnings: Warnings) -> str | list[Any]:
    """What the model was sent for an attachment or a local command. If that is nothing or not known, it is counted."""
    attachment = object_at(line, "attachment")
    kind = text_at(attachment, "type")
    count_tools(attachment.get("tools"), warnings)
    content: str | list[Any]
    if "rendered" in line:  # newer releases log exactly what they send
        content = [block for part in objects_at(line, "rendered") for block in as_blocks(content_at(part))]
    elif kind == "queued_command":
        content = content_at(attachment, "prompt")
    elif line.get("type") == "system":
        content = content_at(line)
    else:
        content = [text_block(text) for text in _texts(attachment.get(_TEXT_KEYS.get(kind, ""))) if text]
    if not content:
        warnings[BOOKKEEPING if "rendered" in line else _NOT_RENDERED] += 1
    return content


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value if isinstance(value, list) else map(value.get, _INNER_KEYS):
            yield from _texts(inner)
