"""Blocks that are text in all but name, such as search results: as plain text, and exactly back again."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from context_compression.core.media import measure
from context_compression.core.messages import is_json_block

_KINDS = ("document", "search_result", "text-plain", "file")
# In the order in which they are read. A store may not keep the order of a dict's keys.
_TEXT_KEYS = ("title", "context", "source", "data", "text", "content")


def take_apart(block: Any) -> tuple[str, dict[str, Any]] | None:
    """The block's text, and a layout from which `put_together` makes the block again. None for any other block."""
    if not isinstance(block, dict):
        return None
    if is_json_block(block):
        try:
            text = json.dumps(block["json"], ensure_ascii=False, indent=1)
        except (TypeError, ValueError):
            return None
        return (text, {"shape": {**block, "json": None}}) if json.loads(text) == block["json"] else None
    if block.get("type") not in _KINDS or _holds_media(block):
        return None
    texts: list[str] = []

    def take(text: str) -> str:
        texts.append(text)
        return ""

    shape = _map_texts(block, take)
    return "\n".join(texts), {"shape": shape, "lengths": list(map(len, texts))}


def put_together(text: str, layout: dict[str, Any]) -> Any:
    if "lengths" not in layout:
        return {**layout["shape"], "json": json.loads(text)}
    lengths, at = list(layout["lengths"]), 0

    def give(_: str) -> str:
        nonlocal at
        start, at = at, at + lengths.pop(0) + 1
        return text[start : at - 1]

    return _map_texts(layout["shape"], give)


def _holds_media(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_holds_media, value))
    return isinstance(value, dict) and bool(measure(value) or _holds_media([value.get(key) for key in _TEXT_KEYS]))


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return value | {key: _map_texts(value[key], change) for key in _TEXT_KEYS if key in value}
    if isinstance(value, list):
        return [_map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
