"""Telling what outer middleware has done to one request from what the conversation really holds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from langchain_core.messages import BaseMessage

from context_compression.core.messages import calls_of, count_message, role_of
from context_compression.core.tokens import TokenCounter
from context_compression.sessions.opening import read_opening

_MOST_ADDED = 64


class Rewrites:
    def __init__(self, state: Sequence[BaseMessage]) -> None:
        self._state = state

    def added_ahead(self, messages: Sequence[BaseMessage], counter: TokenCounter, tokens: int) -> int:
        """How many messages lead the request and are not in state, if they fit in `tokens`.

        They are a prompt, not the start of the conversation, which would be a new one whenever they changed.
        """
        pinned = read_opening(self._state).pinned
        if pinned == len(self._state):
            return 0
        first = self._state[pinned]
        leading = enumerate(islice(messages, _MOST_ADDED))
        at = next((at for at, m in leading if m is first or (first.id is not None and m.id == first.id)), 0)
        added = [message for message in messages[:at] if role_of(message) != "system"]
        return at if added and sum(count_message(message, counter) for message in added) <= tokens else 0

    def is_rewritten(self, message: BaseMessage) -> bool:
        """Whether state has this message with other content or calls."""
        held = self._by_id.get(message.id) if message.id else None
        return held is not None and (held.content != message.content or calls_of(held) != calls_of(message))

    @cached_property
    def _by_id(self) -> dict[str | None, BaseMessage]:
        return {message.id: message for message in self._state}
