"""Anthropic messages, whose calls and results are content blocks. One with neither reads as OpenAI's does."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from context_compression.sessions.transcripts.blocks import result_content
from context_compression.sessions.transcripts.fields import content_at, text_at, tool_call
from context_compression.sessions.transcripts.openai_chat import role_of
from context_compression.sessions.transcripts.transcript import Record, Warnings


def recognises(record: Record) -> bool:
    kind = {"assistant": "tool_use", "user": "tool_result"}.get(role_of(record))
    return kind is not None and bool(_split(record.get("content"), kind)[0])


def convert(record: Record, warnings: Warnings) -> list[BaseMessage]:
    if role_of(record) == "assistant":
        return [reply(record, warnings)]
    results, said = _split(content_at(record), "tool_result")
    return [*map(_result, results), *([HumanMessage(said)] if said or not results else [])]


def reply(record: Record, warnings: Warnings) -> AIMessage:
    uses, said = _split(content_at(record), "tool_use")
    calls = [tool_call(use.get("name"), use.get("input"), text_at(use, "id"), warnings) for use in uses]
    return AIMessage(said or "", tool_calls=calls, id=text_at(record, "id") or None)


def _result(block: Record) -> ToolMessage:
    status = "error" if block.get("is_error") else "success"
    return ToolMessage(result_content(block.get("content")), tool_call_id=text_at(block, "tool_use_id"), status=status)


def _split(content: Any, kind: str) -> tuple[list[Record], Any]:
    """The blocks of one kind, and the rest of the content."""
    if not isinstance(content, list):
        return [], content
    chosen: list[Record] = []
    rest: list[Any] = []
    for block in content:
        (chosen if isinstance(block, dict) and block.get("type") == kind else rest).append(block)
    return chosen, rest
