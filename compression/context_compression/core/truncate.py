"""Layer 2's plan: what can leave the request without a model reading it first."""

from __future__ import annotations

from context_compression.core.budget import Budget
from context_compression.core.calls import file_use
from context_compression.core.draft import Draft
from context_compression.core.history import Answered
from context_compression.core.kept import find_kept, fit_kept
from context_compression.core.messages import other_blocks, text_of
from context_compression.core.pointers import is_cleared
from context_compression.core.shorten import point_to_repeat, shorten_arguments, shorten_result
from context_compression.core.speakers import spoken_in
from context_compression.core.summary import SummaryRoom


def truncate(draft: Draft, budget: Budget, room: SummaryRoom, *, clears_results: bool) -> None:
    """Plan one batch: old write inputs and repeated results become pointers.

    With `clears_results`, for a stack that takes no notes, so do all old results if that is not enough.
    """
    history, recent = draft.history, draft.recent_from(budget.share(draft.config.keep_recent))
    answered = [item for item in history.answered(draft.first, history.end) if not history.goes_to_script(item.result)]
    protected = _protected(draft, room)
    old = [item for item in answered if item.reply < recent and not protected & {item.reply, item.result}]
    _move_writes(draft, old)
    large = [item for item in old if item.result >= draft.frozen_before and _is_large(draft, item.result)]
    if not clears_results:
        _drop_repeats(draft, large, answered)
    elif draft.tokens > budget.share(draft.config.truncate_to):
        # All of them: the cache is broken from the first, and what stays must be paid for again.
        for item in large:
            if not is_cleared(draft.edit(item.result).text or ""):
                shorten_result(draft, item.result, item.call)


def _protected(draft: Draft, room: SummaryRoom) -> set[int]:
    """The user's answers and what the agent works by, newest first, within the room that a summary would give."""
    protected = {item.at for item in fit_kept(find_kept(draft), room.kept) if item.text}
    tokens = room.words
    for item in reversed(list(spoken_in(draft.history, draft.first, draft.history.end, draft.config.user_tools))):
        if item.about and draft.size(item.at) <= tokens:
            protected.add(item.at)
            tokens -= draft.size(item.at)
    return protected


def _is_large(draft: Draft, index: int) -> bool:
    return draft.size(index) > draft.config.clear_tokens


def _move_writes(draft: Draft, old: list[Answered]) -> None:
    for index, position, call, _ in old:
        worth_it = index >= draft.frozen_before and position not in draft.edit(index).args and _is_large(draft, index)
        if worth_it and file_use(call, draft.config.write_tools).writes:
            shorten_arguments(draft, index, [position])


def _drop_repeats(draft: Draft, old: list[Answered], answered: list[Answered]) -> None:
    """The last copy of a text stays, so the summary model will still read it."""
    history = draft.history
    whole = [item.result for item in answered if item.result not in draft.edits]
    last = {text_of(history[index]): index for index in whole}
    for item in old:
        message = history[item.result]
        if last.get(text_of(message), -1) > item.result and not other_blocks(message):
            point_to_repeat(draft, item.result, item.call)
