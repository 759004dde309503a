"""Messages as the page shows them. Each text, and each form of a message, is held once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from langchain_core.messages import BaseMessage

from context_compression.core.messages import CALL_BLOCKS, as_json, block_text, calls_of, kind_of

T = TypeVar("T", bound=Hashable)

_THINKING_KEYS = ("thinking", "reasoning")
_BLOCK_CHARS = 2_000


class Table(Generic[T]):
    """Distinct values, numbered as they come."""

    def __init__(self) -> None:
        self.numbers: dict[T, int] = {}

    def add(self, value: T) -> int:
        return self.numbers.setdefault(value, len(self.numbers))


class Item(NamedTuple):
    kind: str
    """As in `composition`, or "filler" for a turn that only keeps the request valid."""
    parts: tuple[tuple[str, int], ...]
    """Each a label and the number of a text."""
    tokens: int | None = None
    position: int | None = None
    """Its place in the conversation, from 1."""
    subject: str = ""
    recorded: bool = True
    failed: bool = False
    offloaded: str | None = None
    paths: tuple[str, ...] = ()
    original: int | None = None
    """For a shortened message: the item that it was made from."""


def parts_of(message: BaseMessage) -> Iterator[tuple[str, str]]:
    """What a message holds, as labels and texts. Plain text has no label."""
    calls = calls_of(message)
    if isinstance(reasoning := message.additional_kwargs.get("reasoning_content"), str):
        yield "thinking", reasoning
    for block in [message.content] if isinstance(message.content, str) else message.content:
        if text := block_text(block):
            yield "", text
        elif text is None and not (calls and kind_of(block) in CALL_BLOCKS):
            yield _block_part(block)
    for call in calls:
        yield call_part(call.name, call.args)


def call_part(name: str, args: Any) -> tuple[str, str]:
    """Strings are left unescaped, so that they read, and are found, as they were written."""
    if not isinstance(args, dict):
        return f"call {name}", str(args)
    lines = (f"{key}: {value if isinstance(value, str) else as_json(value)}" for key, value in args.items())
    return f"call {name}", "\n".join(lines)


def _block_part(block: Any) -> tuple[str, str]:
    for key in _THINKING_KEYS:
        if isinstance(block.get(key), str):
            return "thinking", block[key]
    text = as_json(block)
    if len(text) > _BLOCK_CHARS:
        text = f"{text[:_BLOCK_CHARS]}\n[{len(text) - _BLOCK_CHARS:,} more characters are not in this page]"
    return f"{kind_of(block) or 'other'} block", text
