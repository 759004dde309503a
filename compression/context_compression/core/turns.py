"""A chat as turns: what the user said, and all that answered it."""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from context_compression.core.draft import Draft
from context_compression.core.messages import role_of

_ANSWERS = ("assistant", "tool", "function")


class TurnLimits(NamedTuple):
    turns: int | None
    messages: int | None
    tokens: int

    def halved(self) -> TurnLimits:
        turns, messages = (limit and (limit + 1) // 2 for limit in (self.turns, self.messages))
        return TurnLimits(turns, messages, self.tokens // 2)

    def allow(self, turns: int, messages: int, tokens: int) -> bool:
        return turns <= (self.turns or turns) and messages <= (self.messages or messages) and tokens <= self.tokens


def unanswered(draft: Draft) -> list[int]:
    """The user's messages since the last reply or result."""
    run = takewhile(lambda index: not _answers(draft, index), reversed(range(draft.first, draft.history.own_end)))
    return sorted(index for index in run if role_of(draft.history[index]) == "user")


def _answers(draft: Draft, index: int) -> bool:
    return role_of(draft.history[index]) in _ANSWERS


def window_start(draft: Draft, limits: TurnLimits) -> int:
    """Where the latest whole turns within `limits` begin. The newest is always among them."""
    history = draft.history
    start, turns, tokens, asked = draft.first, 0, 0, False
    for index in reversed(range(draft.first, history.end)):
        # Recalled text has a budget of its own.
        tokens += min(draft.size(index), history.tokens(index))
        # A system message that comes with the user's belongs to the same turn.
        is_own = index < history.own_end
        asked = (is_own and role_of(history[index]) == "user") or (asked and not _answers(draft, index))
        if index > draft.first and not (asked and _answers(draft, index - 1)):
            continue
        turns += 1
        if start > draft.first and not limits.allow(turns, history.end - index, tokens):
            break
        start = index
    return start
