"""A chat as turns: what the user said, and all that answered it."""

from __future__ import annotations

from typing import NamedTuple

from context_compression.core.draft import Draft
from context_compression.core.messages import role_of


class TurnLimits(NamedTuple):
    turns: int | None
    messages: int | None
    tokens: int

    def halved(self) -> TurnLimits:
        turns, messages = (limit and (limit + 1) // 2 for limit in (self.turns, self.messages))
        return TurnLimits(turns, messages, self.tokens // 2)

    def allow(self, turns: int, messages: int, tokens: int) -> bool:
        return turns <= (self.turns or turns) and messages <= (self.messages or messages) and tokens <= self.tokens


def window_start(draft: Draft, limits: TurnLimits) -> int:
    """Where the latest whole turns within `limits` begin. The newest is always among them."""
    history = draft.history
    start, turns, tokens = draft.first, 0, 0
    for index in reversed(range(draft.first, history.end)):
        # Recalled text has a budget of its own.
        tokens += min(draft.size(index), history.tokens(index))
        if index > draft.first and (role_of(history[index]) != "user" or role_of(history[index - 1]) == "user"):
            continue
        turns += 1
        if start > draft.first and not limits.allow(turns, history.end - index, tokens):
            break
        start = index
    return start
