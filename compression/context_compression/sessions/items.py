"""The pieces of a request, as they are shown and searched. Each text, and each form of a message, is held once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from langchain_core.messages import BaseMessage

from context_compression.core.messages import CALL_BLOCKS, as_json, block_text, calls_of, kind_of
from context_compression.core.text_blocks import take_apart
from context_compression.sessions.plain import argument_lines

T = TypeVar("T", bound=Hashable)

Form = Literal["whole", "preview", "notes", "names"]
"""How the model has a text: word for word; in a preview or pointer; in the notes; or in the list of names."""

_THINKING_KEYS = ("thinking", "reasoning")
_BLOCK_CHARS = 2_000


class Table(Generic[T]):
    """Distinct values, numbered as they come."""

    def __init__(self) -> None:
        self.values: list[T] = []
        self.numbers: dict[T, int] = {}

    def add(self, value: T) -> int:
        if value not in self.numbers:
            self.numbers[value] = len(self.values)
            self.values.append(value)
        return self.numbers[value]


class Part(NamedTuple):
    """A stretch of an item's text."""

    label: str
    text: int
    form: Form = "whole"
    source: tuple[int, int] | None = None
    """For notes: the first and last message that they were taken from."""


class Item(NamedTuple):
    """A message in one of its forms, a summary, a list of names, a system prompt or a set of tool schemas."""

    kind: str
    """As in `composition`, or "filler" for a turn that only keeps the request valid."""
    name: str
    """What to call it in a sentence."""
    parts: tuple[Part, ...]
    tokens: int | None = None
    position: int | None = None
    """Its place in the conversation, from 1."""
    step: int | None = None
    """The step that it was first sent to, or was the reply of."""
    subject: str = ""
    recorded: bool = True
    failed: bool = False
    offloaded: str | None = None
    paths: tuple[str, ...] = ()
    """Where the parts that were taken out are. For a summary: its archive, then its notes as they were written."""
    original: int | None = None
    """For a shortened message: the item that it was made from."""
    covers: int = 0
    """For a summary: how many messages it stands for."""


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
        yield from call_parts(call.name, call.args)


def call_parts(name: str, args: Any) -> list[tuple[str, str]]:
    """Each argument is a part, since one may become a pointer while the others stay."""
    return [("tool call", name), *(("", line) for line in argument_lines(args))]


def _block_part(block: Any) -> tuple[str, str]:
    for key in _THINKING_KEYS:
        if isinstance(block.get(key), str):
            return "thinking", block[key]
    label = f"{kind_of(block) or 'other'} block"
    if readable := take_apart(block):
        return label, readable[0]
    text = as_json(block)
    if len(text) > _BLOCK_CHARS:
        text = f"{text[:_BLOCK_CHARS]}\n[{len(text) - _BLOCK_CHARS:,} more characters are not in this page]"
    return label, text
