"""Checked access to a record's fields, and the pieces of a reply. A wrong shape raises `ValueError`."""

import json
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolCall

from context_compression.sessions.transcripts.blocks import as_blocks, portable
from context_compression.sessions.transcripts.documents import parse_json
from context_compression.sessions.transcripts.transcript import REASONING, TOOLS, Record, Warnings

ARGUMENTS_AS_TEXT = "calls whose arguments are not a JSON object, kept as text"


def text_at(record: Record, key: str) -> str:
    """A name or an id; empty if there is none."""
    value = record.get(key)
    if not isinstance(value, str | int | None):
        raise ValueError(f"{key} must be text")
    return "" if value is None else str(value)


def object_at(record: Record, key: str) -> Record:
    value = record.get(key) or {}
    if not isinstance(value, dict):
        raise ValueError(f"{key} must be an object")
    return value


def objects_at(record: Record, key: str) -> list[Record]:
    values = record.get(key) or []
    if not isinstance(values, list) or not all(isinstance(value, dict) for value in values):
        raise ValueError(f"{key} must be a list of objects")
    return values


def content_at(record: Record, key: str = "content") -> str | list[Any]:
    content = record.get(key)
    if content is None:
        return ""
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(isinstance(block, str | dict) for block in content):
        return [each for block in content for each in portable(block)]
    raise ValueError(f"{key} must be text or a list of blocks")


def added_by(harness: str, content: str | list[Any]) -> HumanMessage:
    """A user message that nobody typed, marked as LangChain marks its own."""
    return HumanMessage(content, additional_kwargs={"lc_source": harness})


def count_tools(definitions: Any, warnings: Warnings) -> None:
    """The model saw them, but a transcript is messages alone."""
    warnings[TOOLS] += len(definitions) if isinstance(definitions, list) else 0


def reasoned_reply(content: str | list[Any], calls: list[ToolCall], record: Record, warnings: Warnings) -> AIMessage:
    """A reply with the reasoning that `record` keeps beside it, as harnesses built on LiteLLM do."""
    warnings[REASONING] += bool(record.get("responses_reasoning_item"))
    if thinking := objects_at(record, "thinking_blocks"):  # `reasoning_content` then repeats them
        return AIMessage([*thinking, *as_blocks(content)], tool_calls=calls)
    reasoning = text_at(record, "reasoning_content")
    return AIMessage(content, tool_calls=calls, additional_kwargs={"reasoning_content": reasoning} if reasoning else {})


def tool_call(name: Any, arguments: Any, call_id: str, warnings: Warnings) -> ToolCall:
    """`arguments` is an object, or the JSON text of one."""
    if not name or not isinstance(name, str):
        raise ValueError("a tool call has no function name")
    try:
        parsed = parse_json(arguments) if arguments and isinstance(arguments, str) else arguments or {}
    except json.JSONDecodeError:
        parsed = None
    if not isinstance(parsed, dict):
        warnings[ARGUMENTS_AS_TEXT] += 1
        parsed = {"input": arguments}
    return ToolCall(name=name, args=parsed, id=call_id, type="tool_call")


def extend_reply(reply: AIMessage, part: AIMessage) -> None:
    """Some logs write one model call as several records."""
    if part.content:
        blocks = as_blocks(reply.content)
        blocks += as_blocks(part.content)
        reply.content = blocks
    reply.tool_calls += part.tool_calls
    reply.additional_kwargs = part.additional_kwargs | reply.additional_kwargs
