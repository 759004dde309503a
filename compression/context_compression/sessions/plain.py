"""A message as plain text, for people to read, search and compare."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.core.messages import CALL_BLOCKS, as_json, block_text, calls_of, kind_of
from context_compression.core.text import strings_in
from context_compression.sessions.log import Node


def plain_text(message: BaseMessage) -> str:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    lines = [_block(block) for block in blocks if kind_of(block) not in CALL_BLOCKS]
    for call in calls_of(message):
        lines += [f"call {call.name}", *argument_lines(call.args)]
    return "\n".join(filter(None, lines))


def label(node: Node) -> str:
    return f"message {node.index + 1} ({f'{node.tool} result' if node.tool else node.role})"


def _block(block: Any) -> str:
    if (text := block_text(block)) is not None:
        return text
    readable = [block.get(key) for key in ("thinking", "reasoning", "text", "content")]
    return " ".join([f"[{kind_of(block) or 'block'}]", *strings_in(readable)])


def argument_lines(value: Any, name: str = "") -> Iterator[str]:
    """Nested text stays raw, so that a search need not know how JSON escapes it."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from argument_lines(item, f"{name}.{key}" if name else str(key))
    elif name or value:
        yield f"  {name or 'arguments'}: {value if isinstance(value, str) else as_json(value)}"
