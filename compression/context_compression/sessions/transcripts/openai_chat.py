"""OpenAI Chat Completions messages."""

import json
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from context_compression.sessions.transcripts.documents import parse_json
from context_compression.sessions.transcripts.transcript import Warnings

NAME = "OpenAI"

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant"}
_PAYLOAD = ("content", "tool_calls", "function_call", "refusal")
_READ = {"role", "content", "name", "id", "tool_calls", "function_call", "tool_call_id"}


def recognises(record: dict[str, Any]) -> bool:
    return _role(record) in _ROLES and any(key in record for key in _PAYLOAD)


def convert(record: dict[str, Any], warnings: Warnings) -> list[BaseMessage]:
    role = _role(record)
    fields: dict[str, Any] = {
        "content": _content(record.get("content")),
        "name": record.get("name"),
        "id": record.get("id"),
        "additional_kwargs": {key: value for key, value in record.items() if key not in _READ},
    }
    if role == "assistant":
        return [AIMessage(**fields, tool_calls=[_call(call, warnings) for call in _calls(record)])]
    if role in ("tool", "function"):
        return [ToolMessage(**fields, tool_call_id=record.get("tool_call_id") or "")]
    return [HumanMessage(**fields) if role == "user" else SystemMessage(**fields)]


def _role(record: dict[str, Any]) -> str:
    role = str(record.get("role")).strip().lower()
    return _LANGCHAIN_ROLES.get(role, role)


def _content(content: Any) -> Any:
    if content is None:
        return ""
    if not isinstance(content, str | list):
        raise ValueError("content must be text or a list of blocks")
    blocks = content if isinstance(content, list) else []
    if any(isinstance(b, dict) and b.get("type") in ("tool_use", "tool_result") for b in blocks):
        raise ValueError("it has Anthropic tool blocks; convert the messages to OpenAI or LangChain format")
    return content


def _calls(record: dict[str, Any]) -> list[Any]:
    if legacy := record.get("function_call"):
        return [{"function": legacy}]
    calls = record.get("tool_calls") or []
    if not isinstance(calls, list):
        raise ValueError("tool_calls must be a list")
    return calls


def _call(call: Any, warnings: Warnings) -> dict[str, Any]:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError("a tool call has no function name")
    arguments = _arguments(function.get("arguments") or {}, warnings)
    return {"name": function["name"], "args": arguments, "id": call.get("id")}


def _arguments(recorded: Any, warnings: Warnings) -> dict[str, Any]:
    try:
        parsed = parse_json(recorded) if isinstance(recorded, str) else recorded
    except json.JSONDecodeError:
        parsed = None
    if isinstance(parsed, dict):
        return parsed
    warnings["calls whose arguments are not a JSON object, kept as text"] += 1
    return {"input": recorded}
