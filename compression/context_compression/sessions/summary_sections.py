"""A summary's text, taken apart again. It is stored as it was sent, so this reads what any release wrote."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from context_compression.core.cut import Summary
from context_compression.core.notebook import whole_text
from context_compression.sessions.items import Form

_NOTES_HEADING = re.compile(r"# (?:Notes on|No notes yet on) messages ([\d,]+) to ([\d,]+)")
_RECORD, _RECORD_END, _LATEST = "\n\n<work_so_far>\n", "\n</work_so_far>", "\n\n<latest_results>\n"


class Section(NamedTuple):
    """What a stretch of a summary is."""

    label: str
    form: Form
    source: tuple[int, int] | None = None


def sections_of(summary: Summary) -> Iterator[tuple[Section, str]]:
    """Each section with its text. Only the blank lines between them are left out."""
    starts = list(_starts(summary))
    ends = [at for at, _ in starts[1:]] + [len(summary.text)]
    for (start, section), end in zip(starts, ends, strict=True):
        if text := summary.text[start:end].strip("\n"):
            yield section, text


def notes_source(text: str) -> tuple[int, int] | None:
    """The first and last message that a round of notes was taken from, if `text` begins with one."""
    match = _NOTES_HEADING.match(text)
    return (int(match[1].replace(",", "")), int(match[2].replace(",", ""))) if match else None


def _starts(summary: Summary) -> Iterator[tuple[int, Section]]:
    text = summary.text

    def find(mark: str, start: int) -> int:
        return found if (found := text.find(mark, start)) >= 0 else len(text)

    yield 0, Section("", "preview")
    at = find("\n\n", 0)
    if summary.said:
        yield at, Section("The user's words", "whole")
        # They may hold anything, our own tags too, so they are stepped over.
        for said in summary.said:
            at = find(f">\n{said.text}\n</", at) + len(said.text) + 3
        at = find("\n\n", at)
    yield at, Section("Kept word for word", "whole")
    if (start := text.find(_RECORD, at)) >= 0:
        at = find(_RECORD_END, start) + len(_RECORD_END)
        yield from _record_starts(summary, start, at)
        yield at, Section("Files being edited", "whole")
    yield find(_LATEST, at), Section("Latest results", "preview")


def _record_starts(summary: Summary, start: int, end: int) -> Iterator[tuple[int, Section]]:
    rounds, at = [], start
    for note in summary.notebook.notes:
        heading = whole_text(note).partition("\n")[0]
        if (found := summary.text.find(f"\n{heading}\n", at, end)) >= 0:
            label = "A digest, since the notes failed" if note.by_code else "Notes"
            rounds.append((found, Section(label, "notes", (note.start + 1, note.end))))
            at = found + 1
    # Format 1 has one set of notes, with no heading.
    is_one_set = bool(summary.notebook.notes) and not (rounds or summary.notebook.paths)
    yield start, Section("Notes", "notes", (1, summary.covers)) if is_one_set else Section("Files used", "notes")
    yield from rounds
