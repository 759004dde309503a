"""The paths, symbols and ids that a conversation has met, ranked by how likely each is to be needed again."""

from __future__ import annotations

import re
from collections.abc import Iterable

from langchain_core.messages import BaseMessage

from context_compression.core.calls import file_use
from context_compression.core.cut import NameGroup
from context_compression.core.history import History
from context_compression.core.messages import calls_of, role_of, strings_in, text_of
from context_compression.core.text import one_line

_RUN = re.compile(r"[A-Za-z0-9_./-]{6,}")
_NAME_LIKE = re.compile(r"[_./]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]")
_LONGEST = 120
_SCANNED_CHARS = 400_000
_MOST_NAMES = 20_000

_USED, _SAID, _SHOWN = 6.0, 3.0, 1.0
_HALF_LIFE = 120
"""In messages."""


def identifiers(text: str) -> set[str]:
    runs = set(_RUN.findall(text, 0, _SCANNED_CHARS))
    return {run for run in runs if len(run) <= _LONGEST and _NAME_LIKE.search(run)}


def argument_names(message: BaseMessage) -> set[str]:
    return identifiers("\n".join(text for call in calls_of(message) for text in strings_in(call.args)))


class NameIndex:
    """Reads each message once, when the first cut reaches it."""

    def __init__(self, start: int = 0, known: Iterable[NameGroup] = ()) -> None:
        self.read_upto = start
        self._epoch = start
        self.worth: dict[str, float] = {}
        """Likely reuse per token. Newer mentions add more, which ages the old ones without touching them."""
        self.source: dict[str, tuple[str, int]] = {}
        """The file or tool that each name was last met in, and the message."""
        for group in known:
            self._add(group.names, _SAID, group.source, -1)

    def read(self, history: History, upto: int) -> None:
        for span in history.rounds(max(self.read_upto, history.start)):
            if span.start >= upto:
                break
            self._read_round(history, span)
            self.read_upto = span.stop
            if span.stop - self._epoch > 20 * _HALF_LIFE or len(self.worth) > _MOST_NAMES:
                self._forget(span.stop)

    def ranked(self, visible: set[str]) -> list[str]:
        # Ties are broken by name, so that the ledger does not depend on hash order.
        return sorted(sorted(self.worth.keys() - visible), key=self.worth.__getitem__, reverse=True)

    def _read_round(self, history: History, span: range) -> None:
        message = history[span.start]
        weight = 2 ** ((span.start - self._epoch) / _HALF_LIFE)
        self._add(identifiers(text_of(message)), _SAID * weight, f"{role_of(message)} messages", span.start)
        for call, result in history.pair(span):
            source = one_line(file_use(call).path or call.name, 200)
            self._add(identifiers("\n".join(strings_in(call.args))), _USED * weight, source, span.start)
            if result is not None:
                self._add(identifiers(text_of(history[result])), _SHOWN * weight, source, result)

    def _add(self, names: Iterable[str], weight: float, source: str, index: int) -> None:
        worth, where = self.worth, (source, index)
        for name in names:
            worth[name] = worth.get(name, 0.0) + weight / (len(name) + 6)
            self.source[name] = where

    def _forget(self, now: int) -> None:
        scale = 2 ** ((self._epoch - now) / _HALF_LIFE)
        kept = self.ranked(set())[: _MOST_NAMES // 2]
        self.worth = {name: self.worth[name] * scale for name in kept}
        self.source = {name: self.source[name] for name in kept}
        self._epoch = now
