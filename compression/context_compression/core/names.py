"""The paths, symbols and ids that a conversation has met, ranked by how likely each is to be needed again."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from context_compression.core.calls import file_use
from context_compression.core.cut import NameGroup
from context_compression.core.history import History
from context_compression.core.messages import role_of, strings_in, text_of
from context_compression.core.text import one_line

_SHORTEST, _LONGEST = 6, 120
_NAME_BYTES = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./-"
# Splitting bytes on a table is several times faster than a regular expression.
_SPACED = bytes(byte if byte in _NAME_BYTES else 32 for byte in range(256))
_NAME_LIKE = re.compile(r"[_./]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]")
_SCANNED_CHARS = 400_000
_MOST_NAMES = 12_000


def identifiers(text: str) -> set[str]:
    runs = set(text[:_SCANNED_CHARS].encode("ascii", "replace").translate(_SPACED).decode().split())
    return set(filter(None, map(_name_in, [run for run in runs if _SHORTEST <= len(run) <= _LONGEST])))


@lru_cache(maxsize=1 << 15)
def _name_in(run: str) -> str | None:
    """A full stop ends a sentence, not a name."""
    name = run.rstrip(".")
    return name if _NAME_LIKE.search(name) and name.strip("_./-") else None


class Name:
    __slots__ = ("at", "moves", "shown", "source", "used")

    def __init__(self, source: str) -> None:
        self.used = self.shown = self.moves = 1
        self.source = source
        """The file or tool that it was last met in."""
        self.at = 0
        """The message that it was last met in."""


class NameIndex:
    """Reads each message once, when the first cut reaches it."""

    def __init__(self, start: int = 0, known: Iterable[NameGroup] = ()) -> None:
        self.read_upto = start
        self.names: dict[str, Name] = {}
        for group in known:
            self._add(group.names, group.source, start - 1, used=1)

    def read(self, history: History, upto: int) -> None:
        for span in history.rounds(max(self.read_upto, history.start)):
            if span.start >= upto:
                break
            self._read_round(history, span)
            self.read_upto = span.stop
            if len(self.names) > _MOST_NAMES:
                self.names = {name: self.names[name] for name in self.ranked(set())[: _MOST_NAMES // 2]}

    def ranked(self, visible: set[str]) -> list[str]:
        """By likely reuse per token.

        A name is wanted again if the agent has used it, if it has turned up in several places, and if it is
        recent. One that tools keep showing needs no help. The form was chosen on recorded sessions.
        """
        now = self.read_upto + 20
        worth = [
            (met.used * met.moves / ((met.shown * (now - met.at)) ** 0.5 * (len(name) + 4)), name)
            for name, met in self.names.items()
            if name not in visible
        ]
        return [name for _, name in sorted(worth, reverse=True)]

    def _read_round(self, history: History, span: range) -> None:
        message = history[span.start]
        self._add(identifiers(text_of(message)), f"{role_of(message)} messages", span.start)
        for call, result in history.pair(span):
            source = one_line(file_use(call).path or call.name, 200)
            self._add(identifiers("\n".join(strings_in(call.args))), source, span.start, used=1)
            if result is not None:
                self._add(identifiers(text_of(history[result])), source, result, shown=1)

    def _add(self, names: Iterable[str], source: str, at: int, *, used: int = 0, shown: int = 0) -> None:
        known = self.names
        for name in names:
            met = known.get(name)
            if met is None:
                met = known[name] = Name(source)
            elif met.source != source:
                met.source = source
                met.moves += 1
            met.used += used
            met.shown += shown
            met.at = at
