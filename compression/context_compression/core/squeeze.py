"""Making room among the newest messages, which layers 2 and 3 leave whole."""

from __future__ import annotations

from context_compression.core.budget import Budget
from context_compression.core.cut import Ledger
from context_compression.core.draft import Draft
from context_compression.core.edits import screenshots_in
from context_compression.core.messages import Call, calls_of, role_of
from context_compression.core.shorten import fit_media, shorten_arguments, shorten_result, shorten_text

_SMALLEST_PREVIEW = 40
_SMALLEST_TEXT = 80
_OVERSIZED = 0.9
_KEPT_OF_OVERSIZED = 0.4


def fit_newest_results(draft: Draft, tokens: int) -> None:
    """Bring the newest round's results down to `tokens` together, largest first."""
    newest = draft.history.newest_round()
    results = _results(draft, [newest] if newest and newest.start >= draft.first else [])
    aim = draft.tokens - sum(map(draft.size, results)) + tokens
    _shorten_results(draft, results, aim, min(draft.config.preview_tokens, tokens // (2 * len(results) or 1)))


def shorten_oversized(draft: Draft, budget: Budget, *, takes_notes: bool) -> None:
    """Cut the messages that could not fit even alone, before anything else pays for them."""
    results = _removable_results(draft, takes_notes=takes_notes)
    for index in range(draft.first, draft.history.end):
        if draft.size(index) <= budget.limit * _OVERSIZED:
            continue
        if index in results:
            shorten_result(draft, index, results[index], min(draft.config.preview_tokens, budget.share(0.1)))
            if draft.size(index) > budget.limit * _OVERSIZED:
                fit_media(draft, index, budget.share(2 * _KEPT_OF_OVERSIZED))
        elif role_of(draft.history[index]) != "tool":
            _shorten_message(draft, index, budget.share(_KEPT_OF_OVERSIZED))


def last_resort(draft: Draft, budget: Budget, *, takes_notes: bool) -> None:
    """Turn the largest parts into pointers until the request fits. The user's words are left alone."""
    results = _removable_results(draft, takes_notes=takes_notes)
    room = min(draft.config.preview_tokens, budget.limit // (4 * len(results) or 1))
    _shorten_results(draft, results, budget.due, room)
    for tokens in (budget.share(0.1), _SMALLEST_TEXT):
        _shorten_messages(draft, "assistant", budget.limit, tokens)
    for index in sorted(results):
        fit_media(draft, index, draft.size(index) - (draft.tokens - budget.limit))
    _shorten_results(draft, results, budget.limit, 0)
    if draft.tokens > budget.limit:
        draft.set_ledger(Ledger())


def _removable_results(draft: Draft, *, takes_notes: bool) -> dict[int, Call]:
    """Where notes are taken, a result that the agent has seen stays until the summary model has been given it."""
    read, unseen = draft.summary.read_upto if draft.summary else 0, draft.history.seen_upto()
    spans = [span for span in draft.rounds() if not takes_notes or span.stop <= read or span.stop > unseen]
    return _results(draft, spans)


def shorten_users_words(draft: Draft, budget: Budget) -> None:
    for tokens in (budget.share(_KEPT_OF_OVERSIZED), budget.share(0.1), _SMALLEST_TEXT):
        _shorten_messages(draft, "user", budget.limit, tokens)


def _results(draft: Draft, rounds: list[range]) -> dict[int, Call]:
    results = {index: call for span in rounds for call, index in draft.history.pair(span) if index is not None}
    screenshots = (found for span in rounds for found in screenshots_in(draft.history, span).items())
    return results | {index: Call(call_id, "computer", {}) for index, call_id in screenshots}


def _shorten_results(draft: Draft, results: dict[int, Call], aim: int, preview_tokens: int) -> None:
    for index in sorted(results, key=draft.size, reverse=True):
        if draft.tokens <= aim:
            return
        shorten_result(draft, index, results[index], preview_tokens if preview_tokens >= _SMALLEST_PREVIEW else 0)


def _shorten_messages(draft: Draft, side: str, aim: int, tokens: int) -> None:
    roles = {index: role_of(draft.history[index]) for index in range(draft.first, draft.history.end)}
    indices = [i for i, role in roles.items() if role != "tool" and (role == "assistant") == (side == "assistant")]
    # The first message is the task, so it goes after all the others.
    for index in sorted(indices, key=lambda i: (i == 0, -draft.size(i))):
        if draft.tokens > aim and draft.size(index) > tokens:
            _shorten_message(draft, index, tokens)


def _shorten_message(draft: Draft, index: int, tokens: int) -> None:
    shorten_arguments(draft, index, list(range(len(calls_of(draft.history[index])))), whole=True)
    if draft.size(index) > tokens:
        shorten_text(draft, index, tokens)
