"""The caller's history as the engine's messages, and the engine's messages as a request."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from context_compression.core.messages import Call, calls_of, fingerprint
from context_compression.core.sizes import message_bytes
from context_compression.sdk.api import Api, Source
from context_compression.sdk.content import plain
from context_compression.sessions.opening import PLACE_AS_ID

# A message's id is its place: its group, and its position among that group's messages. Edits keep ids.
_ID = re.compile(rf"{PLACE_AS_ID}(\d+)-(\d+)")

TakeResult = Callable[[ToolMessage, Call, Sequence[BaseMessage], bool], BaseMessage]
"""Layer 1, given a result, its call, the messages before it, and whether the model has answered it already."""


class Group(NamedTuple):
    """Some items, converted."""

    snapshot: list[Any] | None
    """A copy of the items, to notice a change made in place. None for a reply that has not come back yet."""
    originals: list[BaseMessage]
    messages: list[BaseMessage]
    """The same after layer 1."""
    size: int = 0
    """About how many bytes the originals take."""


class CallerHistory:
    """The history of one call. Only what differs from the conversation's previous call is converted."""

    def __init__(self, api: Api, items: list[Any]) -> None:
        self._api = api
        self._given = list(api.groups(items))
        self.groups: list[Group] = []
        self.messages: list[BaseMessage] = []
        self.size = 0
        """About how many bytes the caller's items take, with results at full length."""
        self.has_unknown_reply = False
        """Whether a reply is new here, as one is that another process got."""

    @cached_property
    def key(self) -> str:
        """The same for every call of a conversation."""
        firsts = (self._read(index)[0] for index in range(len(self._given)))
        return next((fingerprint(first) for first in firsts if not isinstance(first, SystemMessage)), "")

    def convert(self, known: Sequence[Group], take_result: TakeResult) -> None:
        previous = [known[index] if index < len(known) else Group(None, [], []) for index in range(len(self._given))]
        same = [old.snapshot == items for old, items in zip(previous, self._given, strict=True)]
        originals = [old.originals if same[index] else self._read(index) for index, old in enumerate(previous)]
        answered = max((index for index, read in enumerate(originals) if isinstance(read[0], AIMessage)), default=0)
        for index, group in enumerate(previous):
            if same[index]:
                self.messages += group.messages
            else:
                start = len(self.messages)
                for new, old, taken in zip_longest(originals[index], group.originals, group.messages):
                    if new is not None:
                        self.messages.append(self._take(new, old, taken, take_result, index < answered))
                size = sum(map(message_bytes, originals[index]))
                group = Group(deepcopy(self._given[index]), originals[index], self.messages[start:], size)
            self.groups.append(group)
            self.size += group.size

    def _read(self, index: int) -> list[BaseMessage]:
        try:
            return _numbered(self._api.read(plain(self._given[index])), index)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            place = f"{self._api.history_argument}[{sum(map(len, self._given[:index]))}]"
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{place} is not a message of the {self._api.name} API: {cause}.") from error

    def _take(
        self, new: BaseMessage, old: BaseMessage | None, taken: BaseMessage, take_result: TakeResult, answered: bool
    ) -> BaseMessage:
        """`old` was in the place of `new` on the previous call, and became `taken`."""
        if old is not None and _says_the_same(new, old):
            return taken
        if isinstance(new, ToolMessage):
            replies = (message for message in reversed(self.messages) if not isinstance(message, ToolMessage))
            calls = (call for call in calls_of(next(replies, new)) if call.id == new.tool_call_id)
            return take_result(new, next(calls, Call(new.tool_call_id, "tool", {})), self.messages, answered)
        if isinstance(old, AIMessage) and fingerprint(new) == fingerprint(old):  # a reply that the caller rebuilt
            return new.model_copy(
                update={"response_metadata": old.response_metadata, "usage_metadata": old.usage_metadata}
            )
        self.has_unknown_reply |= isinstance(new, AIMessage)
        return new

    def read_reply(self, items: list[Any]) -> list[BaseMessage]:
        """The messages that a response's items will be when they come back."""
        groups = enumerate(self._api.groups(items), len(self._given))
        return [message for index, group in groups for message in _numbered(self._api.read(group), index)]

    def with_reply(self, replies: list[BaseMessage]) -> list[Group]:
        """What to remember for the next call. The reply keeps the metadata that the caller cannot carry."""
        return [*self.groups, Group(None, replies[:1], replies[:1])]

    def write(self, messages: Sequence[BaseMessage]) -> list[Any]:
        """Items for `messages`: the caller's own objects, wherever nothing was edited."""
        written: list[Any] = []
        for index, run in groupby(messages, lambda message: _place(message)[0]):
            shown = list(run)
            if index is None:
                for message in shown:
                    self._api.write(message, None, written)
                continue
            originals = self.groups[index].originals
            if len(shown) == len(originals) and all(map(_says_the_same, shown, originals)):
                written += self._given[index]
                continue
            items = plain(self._given[index])
            for message in shown:
                position = _place(message)[1]
                self._api.write(message, Source(items, position, originals[position]), written)
        return written


def _numbered(messages: list[BaseMessage], index: int) -> list[BaseMessage]:
    for position, message in enumerate(messages):
        message.id = f"{PLACE_AS_ID}{index}-{position}"
    return messages


def _place(message: BaseMessage) -> tuple[int | None, int]:
    match = _ID.fullmatch(message.id or "")
    return (int(match[1]), int(match[2])) if match else (None, 0)


def _says_the_same(one: BaseMessage, other: BaseMessage) -> bool:
    fields = ("type", "role", "content", "tool_call_id", "status", "name")
    return one is other or (
        all(one.__dict__.get(name) == other.__dict__.get(name) for name in fields)
        and calls_of(one) == calls_of(other)
        and one.additional_kwargs == other.additional_kwargs
    )
