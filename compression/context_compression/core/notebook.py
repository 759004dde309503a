"""The notes of a conversation as a summary shows them, and the note that code writes when the model gives none."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from langchain_core.messages import BaseMessage

from context_compression.core.cut import Note
from context_compression.core.messages import as_json, calls_of, is_error, role_of, text_of
from context_compression.core.text import one_line, without_tags
from context_compression.core.tokens import TokenCounter

_SMALLEST_PART = 40
_DIGESTED_MESSAGES = 60


def whole_text(note: Note) -> str:
    """A note as it is stored and searched."""
    return "\n".join(filter(None, [_heading(note), note.text, note.state]))


def _heading(note: Note) -> str:
    span = f"messages {note.start + 1:,} to {note.end:,}"
    return f"# No notes yet on {span}; the latest activity, newest first" if note.by_code else f"# Notes on {span}"


def with_last_state(notes: Sequence[Note]) -> tuple[Note, ...]:
    """Where the work stood is superseded by each later note, so only the last says it."""
    last = max((at for at, note in enumerate(notes) if note.state), default=None)
    return tuple(note if at == last else note.model_copy(update={"state": ""}) for at, note in enumerate(notes))


def shown_texts(notes: Sequence[Note]) -> list[str]:
    return list(map(whole_text, with_last_state(notes)))


def render_notes(notes: Sequence[Note], counter: TokenCounter, tokens: int, store: Callable[[str], str]) -> str:
    """The notes in about `tokens`. The oldest give way, each for the path at which `store` keeps it."""
    shown: list[str] = []
    texts = shown_texts(notes)
    while texts and (size := counter(texts[-1])) <= tokens:
        shown.insert(0, texts.pop())
        tokens -= size
    if texts and tokens >= _SMALLEST_PART:
        text = texts.pop()
        gap = f"\n[… all of this note is in {store(text)} …]\n"
        room = max(tokens - counter(gap), 8)
        shown.insert(0, counter.head(text, room // 2) + gap + counter.tail(text, room // 2))
    if texts:
        shown.insert(0, f"[{len(texts)} earlier note(s) are in {store(chr(10).join(texts))}]")
    return without_tags("\n\n".join(shown))


def digest_note(messages: Sequence[BaseMessage], start: int, end: int, counter: TokenCounter, tokens: int) -> Note:
    """The latest errors and actions among `messages`."""
    done, errors = [], []
    for message in messages[-_DIGESTED_MESSAGES:]:
        text = one_line(text_of(message), 200)
        if role_of(message) == "assistant":
            done += [f"said: {text}"] if text else []
            done += [f"called {one_line(f'{c.name} {as_json(c.args)}', 160)}" for c in calls_of(message)]
        elif is_error(message):
            errors.append(f"a tool reported: {text}")
    lines = counter.within([*errors[-2:], *reversed(done)], tokens)
    return Note(start=start, end=end, text="\n".join(lines), by_code=True)
