"""Bringing a request's media within the provider's limits, oldest first."""

from __future__ import annotations

from context_compression.core.cut import Attachments
from context_compression.core.draft import Draft
from context_compression.core.media import NO_LOAD, Load, load_of, measure, total
from context_compression.core.media_limits import MediaLimits
from context_compression.core.shorten import move_media, shown_media
from context_compression.core.view import View


def draft_load(draft: Draft) -> Load:
    return View(draft.history, draft.as_cut()).load()


def move_refused_media(draft: Draft, limits: MediaLimits) -> None:
    """Take out what could not be sent even alone, before anything else pays for it."""
    for index in range(draft.first, draft.history.end):
        move_media(draft, index, [at for at, load in shown_media(draft, index).items() if not limits.allow(load)])


def media_boundary(draft: Draft, limits: MediaLimits) -> int:
    """Where the rounds that take half of the limits begin. The newest is always among them."""
    half, load, newest = limits.divided(2), NO_LOAD, draft.history.newest_round()
    start = draft.history.end
    for span in reversed(draft.rounds()):
        load = total([load, load_of(map(draft.shown, span))])
        if start <= newest.start and not half.allow(load):
            return start
        if draft.history.may_follow_summary(span.start):
            start = span.start
    return draft.first


def move_oldest_media(draft: Draft, limits: MediaLimits, *, spare_before: int) -> None:
    """What the agent has seen goes down to half of the limits. Of the rest, only what must. Spared media go last."""
    seen = draft.history.seen_upto()
    indices = range(draft.first, draft.history.end)
    media = [(index, at, load) for index in indices for at, load in shown_media(draft, index).items()]
    media.sort(key=lambda item: item[0] < spare_before)
    kept, is_full = NO_LOAD, False
    leaving: dict[int, list[int]] = {}
    for index, at, load in reversed(media):
        kept = total([kept, load])
        is_old = spare_before <= index < seen
        is_full = is_full or not (limits.divided(2) if is_old else limits).allow(kept)
        if is_full:
            leaving.setdefault(index, []).append(at)
    for index, positions in leaving.items():
        move_media(draft, index, positions)


def attachments_within(attachments: Attachments, limits: MediaLimits) -> Attachments:
    """A summary leaves most of the limits to the rounds after it."""
    blocks, quarter = list(attachments.blocks), limits.divided(4)
    while blocks and not quarter.allow(total(filter(None, map(measure, blocks)))):
        del blocks[0]
    return attachments.with_only(blocks)
