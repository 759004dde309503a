"""All that the policy goes by, and whether that calls for a cut."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from context_compression.core.budget import Budget, Room
from context_compression.core.cut import Cut, Summary, WrittenNotes
from context_compression.core.draft import Draft, Storage
from context_compression.core.history import History
from context_compression.core.layers import Layers
from context_compression.core.media import NO_LOAD, Load
from context_compression.core.messages import role_of
from context_compression.core.names import NameIndex
from context_compression.core.prices import Prices
from context_compression.core.summary import SummaryRoom

_CHAT_NOTES_TOKENS = 400
# Notes are started so many calls before the trigger, at the recent rate of growth, and within these shares of it.
_LEAD_CALLS, LEAST_LEAD, _MOST_LEAD = 3, 0.05, 0.15
_RECENT_MESSAGES = 20
# Shares of the budget that a cut must free to be worth the cache that it breaks.
LEAST_FOR_A_BATCH, LEAST_FOR_A_SUMMARY = 0.10, 0.15
LEAST_UNFORCED = 8_000
"""A cut that nothing forces loses detail too, so it must free this many tokens, and a third of the request."""

Reason = Literal["size", "soon", "cold", "asked"]
"""Why a plan is made: the request's size, its size a few calls from now, an expired cache, or somebody's wish."""


@dataclass(frozen=True)
class Situation:
    """A history, its cut, the room for it and the notes at hand."""

    history: History
    cut: Cut
    tokens: int
    """The size of the history as seen through the cut."""
    names: NameIndex
    layers: Layers
    room: Room
    storage: Storage
    binds_open_turn: bool = False
    reusable_summary: Summary | None = None
    """A summary that was paid for and is not in use."""
    early: WrittenNotes | None = None
    """Notes that were taken since the last summary."""
    reason: Reason = "size"
    focus: str = ""
    """What the notes should dwell on."""
    prices: Prices | None = None
    """Set if they, and not a size, decide when to cut early."""
    load: Load = NO_LOAD
    """The media of the history as seen through the cut."""

    @property
    def has_too_much_media(self) -> bool:
        return self.load is not NO_LOAD and not self.room.media.allow(self.load)

    @cached_property
    def budget(self) -> Budget:
        return self.room.budget(self.layers.truncate or self.layers.config)

    @cached_property
    def summary_budget(self) -> Budget:
        return self.room.budget(self.layers.summary) if self.layers.summary else self.budget

    @cached_property
    def summary_room(self) -> SummaryRoom:
        config = self.layers.summary or self.layers.config
        room = SummaryRoom.of(self.summary_budget, config)
        # A chat's summary is small and made often, so one call rewrites it.
        notes = min(room.notes, config.notes_tokens or _CHAT_NOTES_TOKENS)
        return replace(room, note=notes, notes=notes) if self.layers.chat else room

    def calls_for_a_cut(self, tokens: int, budget: Budget) -> bool:
        if self.reason == "cold":
            return tokens > min(LEAST_UNFORCED, budget.trigger)
        is_near = self.reason == "soon" and tokens > budget.due * (1 - _MOST_LEAD)
        if tokens > budget.due - (self._lead if is_near else 0):
            return True
        return self._has_paid_back if self.prices else tokens > budget.trigger

    @cached_property
    def _lead(self) -> float:
        history, due = self.history, self.summary_budget.due
        recent = range(max(history.end - _RECENT_MESSAGES, history.start), history.end)
        calls = sum(role_of(history[index]) == "assistant" for index in recent) or 1
        return min(max(_LEAD_CALLS * sum(map(history.tokens, recent)) / calls, due * LEAST_LEAD), due * _MOST_LEAD)

    @cached_property
    def _has_paid_back(self) -> bool:
        """Whether carrying what came after the last cut has by now cost as much as another would.

        A request that grows steadily is cheapest when cut at this very point, and no other growth makes the rule
        cost more than twice the best.
        """
        history, prices, carried, added = self.history, self.prices, 0, 0
        for index in range(max(self.cut.made_at, history.start), history.end):
            carried += added if role_of(history[index]) == "assistant" else 0
            added += history.tokens(index)
        if prices is None or added < LEAST_UNFORCED:
            return False
        after = max(self.tokens - added, self.summary_budget.share(self.layers.config.summarize_to))
        new_cache = (prices.cache_write - prices.cache_read) * after
        cost = new_cache + prices.cache_read * self.tokens + prices.output * self.summary_room.note
        return prices.cache_read * (carried + added) >= cost

    def may_send(self, unfinished: Draft) -> bool:
        """Whether a plan that still needs notes can go out as it is."""
        return unfinished.tokens <= self.budget.limit and not self.has_too_much_media

    def draft(self) -> Draft:
        draft = Draft(self.history, self.cut, self.tokens, self.layers.offload or self.layers.config, self.storage)
        draft.binds_open_turn = self.binds_open_turn
        return draft
