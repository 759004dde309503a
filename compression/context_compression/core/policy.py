"""The policy: given a history, its cut and the room for it, what the next cut is. It stores and calls nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from context_compression.core import shed, squeeze
from context_compression.core.compaction import LEAST_ASKED
from context_compression.core.cut import Attachments, WrittenNotes
from context_compression.core.draft import Draft, open_thinking_turn
from context_compression.core.ledger import expected_ledger_tokens, ledger_tokens
from context_compression.core.mentions import add_mentions
from context_compression.core.messages import calls_of, role_of
from context_compression.core.situation import LEAST_FOR_A_BATCH, LEAST_FOR_A_SUMMARY, LEAST_UNFORCED, Reason, Situation
from context_compression.core.summarize import (
    NeedsNotes,
    lacks_notes,
    reuse_summary,
    summarize_or_ask,
    within_early_notes,
)
from context_compression.core.summary import choose_boundary, silent_summary, write_summary
from context_compression.core.truncate import truncate
from context_compression.core.turns import chat_boundary, unanswered

__all__ = ["LEAST_UNFORCED", "NeedsNotes", "Reason", "Situation", "is_due", "lacks_notes", "plan", "wants_retrieval"]

_REFITS = 14


def is_due(at: Situation) -> bool:
    """Whether `plan` may have anything to do. This is the only question asked on most calls, so it is cheap."""
    layers, history = at.layers, at.history
    if at.tokens > at.budget.limit or at.has_too_much_media:
        return True
    if layers.truncate and at.calls_for_a_cut(at.tokens, at.budget):
        return True
    if layers.summary and at.calls_for_a_cut(at.tokens, at.summary_budget):
        return True
    if layers.offload and sum(map(history.tokens, history.newest_round()[1:])) > at.budget.limit // 2:
        return True
    if layers.chat is None:
        return False
    draft = at.draft()
    is_new = at.cut.made_at < history.end
    return _chat_boundary(at, draft) > draft.first or (is_new and wants_retrieval(at, draft))


def wants_retrieval(at: Situation, draft: Draft) -> bool:
    chat = at.layers.chat
    has_a_past = draft.summary or at.layers.config.user_separator
    return bool(chat and chat.retrieve_tokens and has_a_past and unanswered(draft))


def plan(at: Situation, written: Mapping[int, WrittenNotes]) -> Draft | NeedsNotes:
    """The next cut, or the notes that must be `written` first, by the index that they reach to."""
    draft = at.draft()
    if at.layers.summary and (reusable := at.reusable_summary) and not reusable.silent:
        reuse_summary(at, draft, reusable)
    if at.layers.offload:
        squeeze.fit_newest_results(draft, at.budget.limit // 2)
        draft.end_stage("offload")
    if draft.tokens > at.budget.limit:
        squeeze.shorten_oversized(draft, at.budget, takes_notes=at.layers.summary is not None)
        draft.end_stage("last_resort")
    if at.reason == "asked":
        return _summarize_on_request(at, draft, written) or draft
    if at.has_too_much_media and (needed := _shed_media(at, draft, written)):
        return needed
    if at.layers.chat and (needed := _drop_old_turns(at, draft, written)):
        return needed
    shorter = _shorten_old_rounds(at, draft, written)
    if isinstance(shorter, NeedsNotes):
        return shorter
    shorter.drop_void_thinking()
    return _last_resort(at, shorter, written) if shorter.tokens > at.budget.limit else shorter


def _shed_media(at: Situation, draft: Draft, written: Mapping[int, WrittenNotes]) -> NeedsNotes | None:
    """Old media leave with their rounds, after notes on them. Only where that is not enough do they leave alone."""
    limits, opener = at.room.media, open_thinking_turn(draft) if at.binds_open_turn else None
    shed.move_refused_media(draft, limits)
    draft.end_stage("last_resort")
    if at.layers.summary and not at.layers.drops_turns_silently and not limits.allow(shed.draft_load(draft)):
        draft.config = at.layers.summary
        # An open turn that must begin with its thinking goes whole, but its notes need a request that is accepted.
        for boundary in (shed.media_boundary(draft, limits), 0 if opener is None else draft.history.last_boundary()):
            if boundary > draft.first and (needed := summarize_or_ask(at, draft, boundary, written)):
                return needed
    if draft.summary and draft.summary.attachments.blocks and not limits.allow(shed.draft_load(draft)):
        bare = draft.summary.model_copy(update={"attachments": Attachments()})
        draft.set_summary(write_summary(draft, bare, at.summary_room))
    if not limits.allow(shed.draft_load(draft)):
        shed.move_oldest_media(draft, limits, spare_before=0 if opener is None else opener + 1)
    draft.end_stage("truncate" if at.layers.truncate and not at.layers.summary else "last_resort")
    return None


def _chat_boundary(at: Situation, draft: Draft) -> int:
    assert at.layers.chat
    return chat_boundary(draft, at.layers.chat, at.budget.trigger, summarizes=not at.layers.drops_turns_silently)


def _drop_old_turns(at: Situation, draft: Draft, written: Mapping[int, WrittenNotes]) -> NeedsNotes | None:
    """A chat lets whole turns go before the layers have any need to act."""
    if unanswered(draft):
        for index in list(draft.edits):
            draft.recall(index, "")
    boundary = _chat_boundary(at, draft)
    if boundary <= draft.first:
        return None
    if not at.layers.drops_turns_silently:
        return summarize_or_ask(at, draft, boundary, written)
    archive = draft.archive(boundary)
    draft.set_summary(silent_summary(draft, boundary, archive))
    draft.end_stage("window", archive=archive)
    return None


def _shorten_old_rounds(at: Situation, draft: Draft, written: Mapping[int, WrittenNotes]) -> Draft | NeedsNotes:
    """Layer 2 if it is enough, else layer 3, else whatever layer 2 can do."""
    layers, budget = at.layers, at.budget
    _freeze_open_turn(at, draft)
    batch, is_free = draft.copy(), at.reason == "cold"
    if layers.truncate and at.calls_for_a_cut(draft.tokens, budget):
        batch.config = layers.truncate
        truncate(batch, budget, at.summary_room, clears_results=layers.summary is None and not is_free)
        if batch.tokens < draft.tokens:
            batch.drop_void_thinking()
    full = draft.tokens if is_free or (at.prices and draft.tokens <= budget.due) else budget.trigger
    enough = batch.tokens < draft.tokens and batch.tokens <= full * batch.config.truncate_to
    if layers.summary and not enough and at.calls_for_a_cut(draft.tokens, at.summary_budget):
        draft.config = layers.summary
        boundary, expected = choose_boundary(draft, at.summary_budget, at.summary_room)
        if batch.tokens <= budget.limit:  # otherwise the list of names gives way
            expected += expected_ledger_tokens(draft, at.names, at.summary_budget)
        least = max(draft.tokens // 3, LEAST_UNFORCED) if is_free else at.summary_budget.share(LEAST_FOR_A_SUMMARY)
        if boundary > draft.first and batch.tokens - expected >= (1 if batch.tokens > budget.limit else least):
            return summarize_or_ask(at, draft, within_early_notes(at, draft, boundary), written) or draft
    least = draft.tokens // 10 if is_free else budget.share(LEAST_FOR_A_BATCH)
    if draft.tokens - batch.tokens < least and draft.tokens <= budget.limit:
        return draft
    # The names must not take back what the batch was made for.
    most = budget.share(batch.config.truncate_to) if enough else draft.tokens - budget.share(LEAST_FOR_A_BATCH)
    spare = min(most, budget.limit) - batch.tokens
    add_mentions(batch, draft.edits, at.names, room=ledger_tokens(budget, batch.config), spare=spare)
    batch.end_stage("truncate")
    return batch


def _freeze_open_turn(at: Situation, draft: Draft) -> None:
    """A turn that ends with a plain reply is over: whatever is sent next begins another."""
    if at.binds_open_turn and (opener := open_thinking_turn(draft)) is not None:
        last = draft.history[draft.history.end - 1]
        draft.frozen_before = 0 if role_of(last) == "assistant" and not calls_of(last) else opener + 1


def _summarize_on_request(at: Situation, draft: Draft, written: Mapping[int, WrittenNotes]) -> NeedsNotes | None:
    """As layer 3 does at the trigger, but the recent rounds are a share of the request and not of the window."""
    assert at.layers.summary
    draft.config, history = at.layers.summary, draft.history
    _freeze_open_turn(at, draft)
    if draft.frozen_before and any(result is None for _, result in history.pair(history.newest_round())):
        return None  # the turn must go whole, and a result is still to come
    budget = replace(at.summary_budget, trigger=min(at.summary_budget.trigger, draft.tokens))
    room = replace(at.summary_room, note=min(at.summary_room.note, draft.tokens // 8))
    boundary, expected = choose_boundary(draft, budget, room)
    least = min(LEAST_ASKED, at.summary_budget.share(LEAST_FOR_A_SUMMARY))
    if boundary <= draft.first or draft.tokens - expected < least:
        return None
    return summarize_or_ask(at, draft, boundary, written)


def _last_resort(at: Situation, draft: Draft, written: Mapping[int, WrittenNotes]) -> Draft | NeedsNotes:
    budget, history, room = at.budget, draft.history, at.summary_room
    thoughtless = draft.copy()
    thoughtless.drop_thinking_from(draft.first)
    if draft.tokens - thoughtless.tokens >= budget.share(LEAST_FOR_A_BATCH):
        draft = thoughtless
    for _ in range(2):  # ending a turn that has lost its thinking takes a few tokens
        if draft.tokens > budget.limit:
            squeeze.last_resort(draft, budget, takes_notes=at.layers.summary is not None)
            draft.drop_void_thinking()
    draft.end_stage("last_resort")
    if at.layers.summary and draft.tokens > budget.limit and draft.first < history.end:
        # Too many calls even for bare pointers: the newest round is archived with the rest.
        boundary = history.end - (role_of(history[history.end - 1]) == "user")
        if boundary > draft.first and (needed := summarize_or_ask(at, draft, boundary, written)):
            return needed
    squeeze.shorten_users_words(draft, budget)
    for _ in range(_REFITS):
        if draft.summary is None or draft.summary.silent or draft.tokens <= budget.limit:
            break
        draft.set_summary(write_summary(draft, draft.summary, room))
        room = room.halved()
    draft.end_stage("last_resort")
    return draft
