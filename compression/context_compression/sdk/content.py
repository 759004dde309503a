"""What the three wire formats have in common: SDK objects as data, content blocks, cache markers and calls."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage
from langchain_core.messages.ai import InputTokenDetails, UsageMetadata
from pydantic import BaseModel

from context_compression.core.messages import Call, block_text

Data = dict[str, Any]
Content = str | list[Any]

_CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")


def plain(value: Any) -> Any:
    """A copy made of dicts and lists, with SDK objects as the SDKs send them."""
    if isinstance(value, BaseModel):
        unsent = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=unsent, warnings=False)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def field(item: Any, name: str) -> Any:
    """A field of a dict or an SDK object. `getattr` takes microseconds to find that a model lacks one."""
    if isinstance(item, dict):
        return item.get(name)
    if (fields := getattr(item, "__dict__", None)) is None:
        return None
    return fields[name] if name in fields else (getattr(item, "__pydantic_extra__", None) or {}).get(name)


def read_content(content: Any) -> Content:
    """Content in one spelling, so that moving a cache marker does not look like an edit of the history."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise TypeError(f"content is a str or a list, not a {type(content).__name__}")
    blocks = [read_block(block) for block in content]
    text = block_text(blocks[0]) if len(blocks) == 1 and blocks[0].keys() == {"type", "text"} else None
    return blocks if text is None else text


def read_block(block: Data) -> Data:
    return {key: value for key, value in block.items() if value is not None and key not in _CACHE_MARKERS}


def as_blocks(content: Content, text_type: str = "text") -> list[Data]:
    if isinstance(content, str):
        return [{"type": text_type, "text": content}] if content else []
    return [{**block, "type": text_type} if block.get("type") == "text" else block for block in content]


def write_content(content: Content, given: Any, text_type: str = "text") -> Content:
    """Edited content, ending with the cache marker that the `given` content had."""
    given = given if isinstance(given, list) else []
    markers = {key: block[key] for block in given for key in _CACHE_MARKERS if block.get(key)}
    if not content or (isinstance(content, str) and not markers):
        return content
    *blocks, last = as_blocks(content, text_type)
    return [*blocks, last | markers]


def read_said(item: Data) -> BaseMessage:
    """A message that is neither a reply nor a result."""
    role, content, name = item["role"], read_content(item.get("content")), item.get("name")
    if role in ("system", "developer"):
        return SystemMessage(content, name=name)
    # Any other role, such as the `function` of a legacy result, must not pass for the user.
    return HumanMessage(content, name=name) if role == "user" else ChatMessage(content=content, role=role, name=name)


def parse_arguments(arguments: Any) -> Any:
    """A dict, or the text as it is if it holds no JSON object."""
    if not isinstance(arguments, str):
        return arguments or {}
    try:
        parsed = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments
    return parsed if isinstance(parsed, dict) else arguments


def reply_message(content: Content, calls: Iterable[Call], provider: str, **extra: Any) -> AIMessage:
    records = [{"id": call.id, "name": call.name, "args": call.args} for call in calls]
    return AIMessage(
        content,
        tool_calls=[record for record in records if isinstance(record["args"], dict)],
        invalid_tool_calls=[record for record in records if not isinstance(record["args"], dict)],
        response_metadata={"model_provider": provider},
        additional_kwargs=extra,
    )


def usage(sent: int | None, received: int | None, **cache: int | None) -> UsageMetadata | None:
    """`cache` has LangChain's names: `cache_read` and `cache_creation`."""
    if not sent:
        return None
    details = InputTokenDetails(**{name: tokens for name, tokens in cache.items() if tokens})  # type: ignore[typeddict-item]
    received = received or 0
    return UsageMetadata(
        input_tokens=sent, output_tokens=received, total_tokens=sent + received, input_token_details=details
    )
