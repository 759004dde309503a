"""The paths, symbols and ids that a conversation has met, ranked by how likely each is to be needed again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from context_compression.core.calls import file_use
from context_compression.core.cut import NameGroup
from context_compression.core.history import History
from context_compression.core.identifiers import identifiers, is_doubtful, is_file
from context_compression.core.messages import role_of, text_of
from context_compression.core.text import one_line, strings_in

_MOST_NAMES = 12_000
_MOST_FROM_A_SOURCE = 80
_SHORT_COMMAND = 4
# A path that the agent has used is dear, but cannot be guessed: it is ranked as if it were this short.
_PATH_SIZE = 25


class Name:
    """How often and where one name has been met."""

    __slots__ = ("at", "first", "in_file", "shown", "source", "used")

    def __init__(self, at: int) -> None:
        self.used = self.shown = 0
        """In how many calls, and in how many results."""
        self.first = self.at = at
        """The messages that it was first and last met in."""
        self.source = ""
        """The file that it was last met in or, if there is none, the tool."""
        self.in_file = False


class NameIndex:
    """The names of a conversation. It reads each message once, when the first cut reaches it."""

    def __init__(self, start: int = 0, known: Iterable[NameGroup] = ()) -> None:
        self.read_upto = start
        self.names: dict[str, Name] = {}
        for group in known:
            self._add(group.names, group.source, start - 1, used=1)

    def read(self, history: History, upto: int) -> None:
        for span in history.rounds(max(self.read_upto, history.start), upto):
            self._read_round(history, span)
            self.read_upto = span.stop
            if len(self.names) > _MOST_NAMES:
                self.names = {name: self.names[name] for name in self._sorted(self.names)[: _MOST_NAMES // 2]}

    def ranked(self, names: Iterable[str]) -> Iterator[str]:
        """Those of `names` that are worth listing, best first. A doubtful one is if the agent itself has used it."""
        known, listed = self.names, Counter[str]()
        for name in self._sorted(known.keys() & names):
            met = known[name]
            # One large file must not fill the list.
            has_room = met.used > 1 or listed[met.source] < _MOST_FROM_A_SOURCE
            # The agent's own prose is full of `and/or`, so one use of that form proves nothing.
            if has_room and (met.used > ("/" in name) or not is_doubtful(name)):
                listed[met.source] += 1
                yield name

    def _sorted(self, names: Iterable[str]) -> list[str]:
        """By likely reuse per token.

        A name is wanted again if the agent has used it, if it has lasted, and if it is recent. One that tools
        keep showing needs no help. The form was fitted to recorded sessions.
        """
        now, known = self.read_upto + 20, self.names
        costs = {}
        for name in sorted(names):  # so that ties fall the same way in every process
            met = known[name]
            size = _PATH_SIZE if met.used and name[0] == "/" else len(name) + 4
            costs[name] = _cost(met.used, met.shown, now - met.at, met.at - met.first) * size
        return sorted(costs, key=costs.__getitem__)

    def _read_round(self, history: History, span: range) -> None:
        message = history[span.start]
        self._add(identifiers(text_of(message)), f"{role_of(message)} messages", span.start)
        for call, result in history.pair(span):
            used = identifiers("\n".join(strings_in(call.args)))
            path = file_use(call).path or _only_file(used)
            source = one_line(path or call.name, 200)
            self._add(used, source, span.start, used=1, in_file=bool(path))
            if result is not None:
                self._add(identifiers(text_of(history[result])), source, result, shown=1, in_file=bool(path))

    def _add(
        self, names: Iterable[str], source: str, at: int, *, used: int = 0, shown: int = 0, in_file: bool = False
    ) -> None:
        known = self.names
        for name in names:
            met = known.get(name)
            if met is None:
                met = known[name] = Name(at)
            if in_file or not met.in_file:
                met.source, met.in_file = source, in_file
            met.used += used
            met.shown += shown
            met.at = at


def _only_file(names: set[str]) -> str | None:
    """The file that a short command such as `cat src/app.py` is about."""
    files = list(filter(is_file, names)) if len(names) <= _SHORT_COMMAND else []
    return files[0] if len(files) == 1 else None


@lru_cache(maxsize=1 << 10)
def _cost(used: int, shown: int, age: int, span: int) -> float:
    """How unlikely a name is to be wanted. Names that were met together share these figures."""
    return float(age**0.6 * (shown + 1) ** 0.7 / ((used + 1) ** 1.1 * (span + 10) ** 0.2))
