"""OpenAI Chat Completions messages."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from context_compression.sessions.transcripts.blocks import as_blocks
from context_compression.sessions.transcripts.fields import content_at, text_at, tool_call
from context_compression.sessions.transcripts.transcript import Record, Warnings

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant"}
_PAYLOAD = ("content", "tool_calls", "function_call", "refusal")
_READ = {"role", "content", "name", "id", "tool_calls", "function_call", "tool_call_id"}
# Read as plain content, these would make a session of calls look like a chat.
_FOREIGN_CALLS = ("toolUse", "toolCall", "tool-call", "functionCall")


def recognises(record: Record) -> bool:
    return role_of(record) in _ROLES and any(key in record for key in _PAYLOAD)


def convert(record: Record, warnings: Warnings) -> list[BaseMessage]:
    role = role_of(record)
    fields: dict[str, Any] = {
        "content": _content(record),
        "name": record.get("name"),
        "id": record.get("id"),
        "additional_kwargs": {key: value for key, value in record.items() if key not in _READ},
    }
    if role == "assistant":
        return [AIMessage(**fields, tool_calls=[_call(call, warnings) for call in _calls(record)])]
    if role in ("tool", "function"):
        return [ToolMessage(**fields, tool_call_id=text_at(record, "tool_call_id"))]
    return [HumanMessage(**fields) if role == "user" else SystemMessage(**fields)]


def role_of(record: Record) -> str:
    role = str(record.get("role")).strip().lower()
    return _LANGCHAIN_ROLES.get(role, role)


def _content(record: Record) -> str | list[Any]:
    content = content_at(record)
    for block in as_blocks(content):
        for kind in _FOREIGN_CALLS:
            if isinstance(block, dict) and (kind in block or block.get("type") == kind):
                raise ValueError(f"{kind} blocks are not supported; convert to OpenAI or LangChain messages")
    return content


def _calls(record: Record) -> list[Any]:
    if legacy := record.get("function_call"):
        return [{"function": legacy}]
    calls = record.get("tool_calls") or []
    if not isinstance(calls, list):
        raise ValueError("tool_calls must be a list")
    return calls


def _call(call: Any, warnings: Warnings) -> ToolCall:
    match call:
        case {"function": dict(function)}:
            return tool_call(function.get("name"), function.get("arguments"), text_at(call, "id"), warnings)
        case {"custom": dict(custom)}:
            return tool_call(custom.get("name"), {"input": custom.get("input")}, text_at(call, "id"), warnings)
        case {"name": name, "args": arguments}:  # LangChain takes its own calls in such a message
            return tool_call(name, arguments, text_at(call, "id"), warnings)
    raise ValueError("a tool call has no function name")
