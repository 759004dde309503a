"""Layer 2's plan: old write inputs become pointers, then old results if that is not enough."""

from __future__ import annotations

from context_compression.config import CompressionConfig
from context_compression.core.budget import Budget
from context_compression.core.calls import file_use
from context_compression.core.draft import Draft
from context_compression.core.messages import Call
from context_compression.core.shorten import shorten_arguments, shorten_result

_LEDGER_WITHIN_AIM = 0.1

_Answered = tuple[int, int, Call, int]
"""A call's message, its position there, the call, and its result's message."""


def batch_aim(budget: Budget, config: CompressionConfig, ledger: int) -> int:
    """What a batch must get down to, its ledger included.

    In a small window the ledger would take most of that, and leave every batch to a summary. So its excess
    comes on top, except under `economy`, where the deeper cut of a summary is the point.
    """
    excess = 0 if config.preset == "economy" else max(ledger - budget.share(_LEDGER_WITHIN_AIM), 0)
    return budget.share(config.truncate_to) + excess


def truncate(draft: Draft, budget: Budget, ledger: int) -> int | None:
    """Plan one batch, with room for a ledger of `ledger` tokens.

    Returns the last result in the rounds that it touched, if it touched any.
    """
    config = draft.config
    recent = draft.recent_from(budget.share(config.keep_recent))
    answered = [
        (span.start, position, call, result)
        for span in draft.rounds()
        for position, (call, result) in enumerate(draft.history.pair(span))
        if result is not None
    ]
    old = [item for item in answered if item[0] < recent]
    touched = _move_writes(draft, old)
    aim = batch_aim(budget, config, ledger) - draft.room_for_ledger(ledger)
    if draft.tokens > aim:
        # All of them: the cache is broken from the first, and what stays must be paid for again.
        touched += _clear_results(draft, old)
    return max(touched, default=None)


def _move_writes(draft: Draft, old: list[_Answered]) -> list[int]:
    touched = []
    for index, position, call, result in old:
        worth_it = index >= draft.frozen_before and draft.size(index) > draft.config.clear_tokens
        moved = index in draft.edits and position in draft.edits[index].args
        if worth_it and not moved and file_use(call, draft.config.write_tools).writes:
            before = draft.tokens
            shorten_arguments(draft, index, [position])
            if draft.tokens < before:
                touched.append(result)
    return touched


def _clear_results(draft: Draft, old: list[_Answered]) -> list[int]:
    touched = []
    for _, _, call, result in old:
        if result >= draft.frozen_before and draft.size(result) > draft.config.clear_tokens:
            before = draft.tokens
            shorten_result(draft, result, call)
            if draft.tokens < before:
                touched.append(result)
    return touched
