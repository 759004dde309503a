"""What a message says and what it costs, whatever provider's blocks it is made of."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from context_compression.core.media import content_of, measure
from context_compression.core.tokens import TokenCounter

MARK = "context_compression"
"""Our key in a message's `response_metadata`."""

MESSAGE_TOKENS = 4
_CALL_TOKENS = 4
_TEXT_BLOCKS = ("text", "input_text", "output_text")
CALL_BLOCKS = ("tool_use", "function_call", "tool_call", "custom_tool_call", "invalid_tool_call")
"""Content blocks that repeat an entry of `tool_calls`."""
_OPAQUE_KEYS = ("signature", "encrypted_content", "encrypted_index", "extras", "base64", "data", "type", "id")


class Call(NamedTuple):
    """One tool call of a reply."""

    id: str | None
    name: str
    args: Any
    """A dict, or the raw text of a call that did not parse."""


def role_of(message: BaseMessage) -> str:
    if isinstance(message, ToolMessage):
        return "tool"
    if isinstance(message, AIMessage):
        return "assistant"
    if isinstance(message, HumanMessage):
        return "user"
    if isinstance(message, SystemMessage):
        return "system"
    return message.role if isinstance(message, ChatMessage) else message.type


def calls_of(message: BaseMessage) -> list[Call]:
    """Every call that a provider will be sent: the valid ones, then those that did not parse."""
    if not isinstance(message, AIMessage):
        return []
    calls = [Call(call["id"], call["name"], call["args"]) for call in message.tool_calls]
    return calls + [Call(c.get("id"), c.get("name") or "", c.get("args") or "") for c in message.invalid_tool_calls]


def is_error(message: BaseMessage) -> bool:
    return isinstance(message, ToolMessage) and message.status == "error"


def block_text(block: Any) -> str | None:
    """The text of a text block; None for any other block."""
    if isinstance(block, str):
        return block
    text = block.get("text") if block.get("type") in _TEXT_BLOCKS else None
    return text if isinstance(text, str) else None


def kind_of(block: Any) -> Any:
    """A block's type. Standard content wraps the blocks that it has no type for, such as redacted thinking."""
    if not isinstance(block, dict):
        return None
    return kind_of(block.get("value")) if block.get("type") == "non_standard" else block.get("type")


def text_of(message: BaseMessage) -> str:
    if isinstance(content := content_of(message), str):
        return content
    return "\n".join(text for block in content if (text := block_text(block)) is not None)


def other_blocks(message: BaseMessage) -> list[Any]:
    """The blocks that are not text: media, reasoning, calls."""
    if isinstance(content := content_of(message), str):
        return []
    return [block for block in content if block_text(block) is None]


def as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except TypeError:  # a key that JSON cannot hold
        return repr(value)


def count_message(message: BaseMessage, counter: TokenCounter) -> int:
    calls = calls_of(message)
    tokens = MESSAGE_TOKENS + counter(text_of(message))
    tokens += sum(_CALL_TOKENS + counter(call.name) + counter(as_json(call.args)) for call in calls)
    for block in other_blocks(message):
        if not (calls and kind_of(block) in CALL_BLOCKS):
            tokens += count_block(block, counter)
    reasoning = message.additional_kwargs.get("reasoning_content")
    return tokens + (counter(reasoning) if isinstance(reasoning, str) else 0)


def is_json_block(block: dict[str, Any]) -> bool:
    """Its keys are a tool's own, so none of them means what it does in a block. Bedrock's has no type."""
    return "json" in block and block.get("type", "json") == "json"


def count_block(block: Any, counter: TokenCounter) -> int:
    """Media by its size or pages, never by its encoded payload; anything else by the text inside it."""
    if isinstance(block, list):
        return sum(count_block(item, counter) for item in block)
    if not isinstance(block, dict):
        return counter(str(block))
    if is_json_block(block):
        return counter(as_json(block["json"]))
    if block.get("type") == "image_generation_call":
        block = {"type": "image", "base64": block.get("result")}
    source = block.get("source")
    if isinstance(source, dict) and source.get("type") == "text":
        return counter(str(source.get("data")))
    if load := measure(block):
        return load.tokens
    return sum(1 + count_block(value, counter) for key, value in block.items() if key not in _OPAQUE_KEYS)


def readable_strings(block: Any) -> Iterator[str]:
    """The text inside a block, without its encoded payloads."""
    if isinstance(block, list):
        for item in block:
            yield from readable_strings(item)
    elif not isinstance(block, dict):
        yield str(block)
    elif block.get("type") == "text" and "data" in block:
        yield str(block["data"])
    elif is_json_block(block):
        yield as_json(block["json"])
    else:
        values = [v for key, v in block.items() if key not in _OPAQUE_KEYS and not isinstance(v, bytes | None)]
        yield from (text for text in readable_strings(values) if not text.startswith("data:"))


def tool_schema(tool: Any) -> dict[str, Any]:
    """A tool's schema as sent. A dict is already in its provider's own form."""
    return tool if isinstance(tool, dict) else convert_to_openai_tool(tool)


def count_tools(tools: Sequence[Any], counter: TokenCounter) -> int:
    return sum(counter(as_json(tool_schema(tool))) for tool in tools)


def digest(*parts: str) -> str:
    """A short hash of some texts."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part.encode("utf-8", "surrogatepass"))
        hasher.update(b"\xff")
    return hasher.hexdigest()[:20]


def fingerprint(message: BaseMessage, after: str = "") -> str:
    """A hash of what a message says, chained to `after`.

    Ids and metadata are left out, because callers that pass messages back often drop them.
    """
    parts = [after, role_of(message), text_of(message)]
    if isinstance(message, AIMessage):
        parts += [f"{call.id} {call.name} {_sorted_json(call.args)}" for call in calls_of(message)]
    else:
        parts += [getattr(message, "tool_call_id", ""), *map(_sorted_json, other_blocks(message))]
    return digest(*parts)


def _sorted_json(value: Any) -> str:
    try:
        return json.dumps(value, sort_keys=True, default=str)
    except TypeError:  # keys of mixed types
        return repr(value)


def with_mark(message: BaseMessage, mark: dict[str, Any] | None, **changes: Any) -> BaseMessage:
    """A copy of `message` that carries `mark`, or none."""
    metadata = {key: value for key, value in message.response_metadata.items() if key != MARK}
    if mark is not None:
        metadata[MARK] = mark
    return message.model_copy(update={"response_metadata": metadata, **changes})


def mark_of(message: BaseMessage) -> dict[str, Any]:
    mark = message.response_metadata.get(MARK)
    return mark if isinstance(mark, dict) else {}
