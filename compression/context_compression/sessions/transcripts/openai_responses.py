"""Items of OpenAI's Responses API, in which each call and each result is a record of its own."""

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from context_compression.sessions.transcripts import openai_chat
from context_compression.sessions.transcripts.fields import content_at, text_at, tool_call
from context_compression.sessions.transcripts.transcript import Record, Warnings

_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_RESULTS = tuple(f"{kind}_output" for kind in _CALLS)
_UNPLAYABLE = {
    "reasoning": "reasoning items, left out",
    "web_search_call": "calls that the provider ran itself, left out",
}


def recognises(record: Record) -> bool:
    if record.get("type") == "message":
        return openai_chat.recognises(record) and "tool_calls" not in record
    return record.get("type") in (*_CALLS, *_RESULTS, *_UNPLAYABLE)


def convert(record: Record, warnings: Warnings) -> list[BaseMessage]:
    kind = record["type"]
    if kind == "message":
        return openai_chat.convert({key: record.get(key) for key in ("role", "content", "id")}, warnings)
    if kind in _UNPLAYABLE:
        warnings[_UNPLAYABLE[kind]] += 1
        return []
    call_id = text_at(record, "call_id") or text_at(record, "id")
    if kind in _RESULTS:
        output = record.get("output")  # early Codex releases wrap it in an object
        content = content_at(output) if isinstance(output, dict) and "content" in output else None
        return [ToolMessage(content_at(record, "output") if content is None else content, tool_call_id=call_id)]
    name, arguments = {
        "function_call": (record.get("name"), record.get("arguments")),
        "custom_tool_call": (record.get("name"), {"input": record.get("input")}),
        "local_shell_call": ("local_shell", record.get("action")),
    }[kind]
    return [AIMessage("", tool_calls=[tool_call(name, arguments, call_id, warnings)])]
