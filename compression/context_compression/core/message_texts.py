"""Changing every text that a message holds, while it stays a message that its provider accepts."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic_core import to_jsonable_python

from context_compression.core.messages import MARK, as_json, kind_of
from context_compression.core.provider_blocks import THINKING_BLOCKS

Change = Callable[[str], str]

LOST_THINKING = f"{MARK}_lost_thinking"
"""In the metadata of a copy whose signed thinking was left out."""

_PROTOCOL_KEYS = frozenset(
    (
        *("type", "id", "call_id", "tool_call_id", "tool_use_id", "file_id", "mime_type", "media_type"),
        *("cache_control", "signature", "encrypted_content", "encrypted_index"),
    )
)
_FREE_FORM_KEYS = ("args", "input", "json", "metadata")
_JSON_TEXT_KEYS = ("args", "arguments", "partial_json")
_ARGUMENT_KEYS = (*_JSON_TEXT_KEYS, "input")
_KEPT_FIELDS = ("type", "id", "role", "tool_call_id", "status", "usage_metadata")
_BLOCK_FIELDS = ("content", "tool_calls", "invalid_tool_calls", "tool_call_chunks")
# The keys of metadata that clients read back.
_KEPT_METADATA = (MARK, LOST_THINKING, "model_provider", "__gemini_function_call_thought_signatures__")
_BLOCK_METADATA = ("tool_calls", "function_call", "reasoning", "audio", "tool_outputs")


def change_message(message: BaseMessage, change: Change) -> BaseMessage:
    """A copy that shares no list or dict of text with `message`. Ids, tool names, signatures and media stay."""
    fields = {**message.__dict__, **(message.model_extra or {})}
    kept = (*_KEPT_FIELDS, "name") if message.type == "tool" else _KEPT_FIELDS
    changed = {name: _field(name, value, change) for name, value in fields.items() if name not in kept}
    if isinstance(message.content, list):
        blocks = changed["content"]
        same = next((at for at, old in enumerate(message.content) if old != blocks[at]), len(blocks))
        changed["content"] = blocks[:same] + [block for block in blocks[same:] if not _is_signed_thinking(block)]
        if len(changed["content"]) < len(blocks):
            changed["response_metadata"][LOST_THINKING] = True
    return message.model_copy(update=changed)


def change_data(value: Any, change: Change) -> Any:
    """Free-form data, keys and numbers included. Any other object becomes plain data, where its text can be seen."""
    if isinstance(value, str):
        return change(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return value if (text := change(str(value))) == str(value) else text
    if isinstance(value, bytes):
        return change(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, dict):
        return {change_data(key, change): change_data(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [change_data(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    try:
        plain = to_jsonable_python(value, fallback=repr)
    except ValueError:  # it refers to itself, or holds bytes that are not text
        plain = repr(value)
    return change_data(plain, change)


def change_blocks(value: Any, change: Change) -> Any:
    """Content blocks or calls, in any provider's form."""
    if isinstance(value, list | tuple):
        return type(value)(change_blocks(item, change) for item in value)
    if isinstance(value, dict):
        return {key: _block_field(value, key, change) for key in value}
    if isinstance(value, str) and value.startswith("data:"):
        head, is_encoded, payload = value.partition(";base64,")
        if is_encoded and payload.isascii() and " " not in value and "\n" not in value:
            return head + is_encoded + _payload(payload, head.removeprefix("data:"), change)
    return value if isinstance(value, int | float | bytes) else change_data(value, change)


def _field(name: str, value: Any, change: Change) -> Any:
    if name in _BLOCK_FIELDS:
        return change_blocks(value, change)
    if name not in ("additional_kwargs", "response_metadata"):
        return change_data(value, change)
    kept = (*_KEPT_METADATA, "id") if name == "response_metadata" else _KEPT_METADATA
    changed = {}
    for key, item in value.items():
        if key in kept:
            changed[key] = item
        else:
            changed[change_data(key, change)] = (change_blocks if key in _BLOCK_METADATA else change_data)(item, change)
    return changed


def _block_field(block: dict[str, Any], key: str, change: Change) -> Any:
    value = block[key]
    if key in _PROTOCOL_KEYS or (key == "name" and not block.keys().isdisjoint(_ARGUMENT_KEYS)):
        return value
    if isinstance(value, str) and key in ("data", "base64") and block.get("type") != "text":
        return _payload(value, str(block.get("mime_type") or block.get("media_type")), change)
    if isinstance(value, str) and key in _JSON_TEXT_KEYS:
        return _json_text(value, change)
    return (change_data if key in _FREE_FORM_KEYS else change_blocks)(value, change)


def _payload(encoded: str, media_type: str, change: Change) -> str:
    if not media_type.startswith(("text/", "application/json")):
        return encoded
    try:
        data = base64.b64decode(encoded, validate=True)
    except ValueError:  # the text itself
        return change(encoded)
    return base64.b64encode(change_data(data, change)).decode()


def _json_text(text: str, change: Change) -> str:
    """Parsed first, since an escape could hide a match."""
    try:
        value = json.loads(text)
    except ValueError:
        return change(text)
    changed = change_data(value, change)
    return text if changed == value else as_json(changed)


def _is_signed_thinking(block: Any) -> bool:
    """Its provider would refuse it with another text, or behind a block that has one."""
    if not isinstance(block, dict):
        return False
    signed = any(isinstance(part, dict) and part.get("signature") for part in (block, *block.values()))
    return (signed and block.get("type") in THINKING_BLOCKS) or kind_of(block) == "redacted_thinking"
