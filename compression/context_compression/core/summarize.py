"""Putting a summary into a draft, or asking for the notes that it needs first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from context_compression.config import offload_tokens_for
from context_compression.core import shed
from context_compression.core.cut import Notebook, Summary, UserMessage, WrittenNotes
from context_compression.core.draft import Draft
from context_compression.core.ledger import ledger_tokens, write_ledger
from context_compression.core.media import load_of
from context_compression.core.messages import as_json, text_of
from context_compression.core.notebook import whole_text
from context_compression.core.notes import NotesJob, Previewed
from context_compression.core.pointers import is_cleared, offloaded_path, offloaded_tokens
from context_compression.core.provider_blocks import awaits_server
from context_compression.core.situation import LEAST_FOR_A_BATCH, LEAST_LEAD, Situation
from context_compression.core.speakers import Spoken, spoken_in
from context_compression.core.summary import gather, write_summary
from context_compression.core.text import one_line
from context_compression.core.view import View

_MOST_UNREAD = 0.5
"""With this share of the request newer than the notes at hand, a cut is still worth making."""


class NeedsNotes(NamedTuple):
    """A plan that cannot be finished until a job has been run."""

    job: NotesJob
    draft: Draft
    boundary: int
    """Where the rounds that stay will begin."""


def lacks_notes(at: Situation) -> bool:
    """Whether a cut would need more notes than are at hand. It spares a plan on each call until the trigger."""
    if at.early is None:
        return True
    unread = sum(map(at.history.tokens, range(at.early.notebook.read_upto, at.history.end)))
    return unread > at.summary_budget.due * (_MOST_UNREAD - LEAST_LEAD)


def within_early_notes(at: Situation, draft: Draft, boundary: int) -> int:
    """An earlier boundary, if the notes at hand reach only so far and the rounds since are few enough to keep."""
    early = _early_notes(at, draft)
    if early is None or draft.frozen_before or not draft.first < (read := early.notebook.read_upto) < boundary:
        return boundary
    if not draft.history.may_follow_summary(read):
        return boundary
    unread = sum(map(draft.size, range(read, draft.history.end)))
    return read if unread <= min(draft.tokens, at.budget.limit) * _MOST_UNREAD else boundary


def _early_notes(at: Situation, draft: Draft) -> WrittenNotes | None:
    return at.early if draft.summary is at.cut.summary else None


def _notes_so_far(at: Situation, draft: Draft) -> WrittenNotes:
    if early := _early_notes(at, draft):
        return early
    summary = draft.summary
    return WrittenNotes(notebook=summary.notebook, after=summary.archive) if summary else WrittenNotes()


def summarize_or_ask(
    at: Situation, draft: Draft, boundary: int, written: Mapping[int, WrittenNotes]
) -> NeedsNotes | None:
    """Archive what lies before `boundary`, unless notes on it are missing."""
    history, so_far = draft.history, _notes_so_far(at, draft)
    read, seen = max(so_far.notebook.read_upto, draft.first), history.seen_upto()
    # The agent's previous request is what the provider has cached, so notes are taken on all of it.
    needed = min(boundary, history.own_end)
    upto = needed if at.layers.chat else max(seen, needed)
    if read >= (needed if draft.summary is at.cut.summary else min(needed, seen)):
        _summarize(at, draft, boundary, so_far)
    elif upto in written:
        _summarize(at, draft, boundary, written[upto])
    else:
        return NeedsNotes(_notes_job(at, draft, so_far, read, upto), draft, boundary)
    return None


def reuse_summary(at: Situation, draft: Draft, summary: Summary) -> None:
    """Make again, from its own notes, a summary that was paid for."""
    rules = tuple(rule for item in summary.said for rule in item.rules)
    texts = tuple(whole_text(note) for note in summary.notebook.notes if not note.by_code)
    notebook = summary.notebook.model_copy(update={"paths": ()})  # their files may be lost
    _summarize(at, draft, summary.covers, WrittenNotes(notebook=notebook, originals=texts, quotations=rules))


def _notes_job(at: Situation, draft: Draft, earlier: WrittenNotes, start: int, upto: int) -> NotesJob:
    history, summary, seen = draft.history, draft.summary, draft.history.seen_upto()
    shown, note = summary.notebook if summary else Notebook(), at.summary_room.note
    # An earlier release, or a stack without layer 3, may have cleared results that no model has read.
    cleared = {i for i, edit in draft.edits.items() if start <= i < min(upto, seen) and is_cleared(edit.text or "")}
    request, tokens = View(history, draft.copy().finish() if draft.stages else at.cut).render_before(upto)
    is_paused = upto > history.start and awaits_server(history[history.round_start(upto - 1)])
    said: list[UserMessage | Spoken] = [
        *(summary.said if summary else ()),
        *spoken_in(history, draft.first, start, draft.config.user_tools),
    ]
    return NotesJob(
        start=start,
        upto=upto,
        chain=history.chain(upto) or "",
        messages=tuple(history[i] if i in cleared else draft.shown(i) for i in range(start, upto)),
        request=None if cleared or is_paused or not at.room.media.allow(load_of(request)) else tuple(request),
        request_tokens=tokens,
        previewed=tuple(_previewed(at, draft, start, upto)),
        earlier=earlier,
        unshown=tuple(n for n in earlier.notebook.notes if n.end > shown.read_upto and n not in shown.notes),
        said=tuple((item.role, item.text) for item in said),
        focus=at.focus,
        tokens=min(note, draft.tokens // 5) if at.reason == "asked" and not at.layers.chat else note,
        notebook_tokens=at.summary_room.notes,
    )


def _previewed(at: Situation, draft: Draft, start: int, upto: int) -> Iterator[Previewed]:
    """The results that a larger window would have shown whole. The agent asked for them, so they get notes too."""
    config = at.layers.offload or at.layers.config
    for _, _, call, index in draft.history.answered(start, upto):
        text = text_of(draft.shown(index))
        path = offloaded_path(text, call.id or "")
        if path and offloaded_tokens(text) <= offload_tokens_for(call.name, config):
            yield Previewed(index, one_line(f"{call.name} {as_json(call.args)}", 300), path)


def _summarize(at: Situation, draft: Draft, boundary: int, written: WrittenNotes) -> None:
    before, archive = draft.tokens, draft.archive(boundary)
    gathered = gather(draft, boundary, archive, written)
    gathered = gathered.model_copy(update={"attachments": shed.attachments_within(gathered.attachments, at.room.media)})
    if (reusable := at.reusable_summary) and reusable.covers == boundary:
        gathered = gathered.model_copy(update={"number": max(reusable.number, gathered.number)})
    summary = write_summary(draft, gathered, at.summary_room)
    draft.set_summary(summary)
    # The list's size was only estimated when the summary was chosen, and it must not take back what was freed.
    freed = min(at.budget.share(LEAST_FOR_A_BATCH), before // 3)
    most = min(at.budget.limit, before // 2 if at.reason == "asked" else before - freed)
    write_ledger(draft, at.names, min(ledger_tokens(at.summary_budget, draft.config), most - draft.tokens - 8))
    draft.end_stage(
        "summary",
        archive=archive,
        number=summary.number,
        notes=list(map(draft.store_note, written.originals)),
        fallback=written.fallback,
        summary_input_tokens=written.input_tokens,
        summary_output_tokens=written.output_tokens,
        summary_cached_tokens=written.cached_tokens,
    )
