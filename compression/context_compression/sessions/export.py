"""A history in the forms that other programs read."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages, messages_to_dict

from context_compression.core.messages import role_of
from context_compression.sessions.plain import plain_text


def as_langchain(messages: list[BaseMessage]) -> str:
    return json.dumps(_as_json(messages_to_dict(messages)), indent=1)


def as_openai(messages: list[BaseMessage]) -> str:
    return json.dumps(_as_json(convert_to_openai_messages(list(map(_with_all_calls, messages)))), indent=1)


def as_markdown(messages: list[BaseMessage]) -> str:
    return "\n\n".join(_section(number, message) for number, message in enumerate(messages, 1))


WRITERS: dict[str, Callable[[list[BaseMessage]], str]] = {
    "langchain": as_langchain,
    "openai": as_openai,
    "markdown": as_markdown,
}


def _as_json(value: Any) -> Any:
    """Strings for what JSON cannot hold. The `default` of `json.dumps` reaches neither keys nor NaN."""
    if isinstance(value, dict):
        return {key if isinstance(key, str) else str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    is_plain = math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)
    return value if is_plain else str(value)


def _with_all_calls(message: BaseMessage) -> BaseMessage:
    """The converter drops a call that did not parse, which would leave its result without one."""
    if not isinstance(message, AIMessage) or not message.invalid_tool_calls:
        return message
    calls = [
        {"id": call["id"], "name": call["name"] or "", "args": {"unparsed": call["args"]}, "type": "tool_call"}
        for call in message.invalid_tool_calls
    ]
    return message.model_copy(update={"tool_calls": [*message.tool_calls, *calls], "invalid_tool_calls": []})


def _section(number: int, message: BaseMessage) -> str:
    """Fenced, so that HTML and Markdown in a message stay text."""
    text = plain_text(message)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    role = re.sub(r"\W", " ", role_of(message))
    return f"## {number}. {role}\n\n{fence}\n{text}\n{fence}"
