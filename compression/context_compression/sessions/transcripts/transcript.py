"""The types that every format shares."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from langchain_core.messages import AIMessage, BaseMessage

from context_compression.errors import CompressionError

Record = dict[str, Any]
Warnings = Counter[str]
"""How often each oddity was met."""

RECORDS_TRIED = 10_000
"""How far a list is searched for its first message, so that what is no transcript is refused at once."""

UNKNOWN = "unknown records, left out"
BOOKKEEPING = "bookkeeping records, left out"
SUB_AGENT = "sub-agent records, left out"
COMPACTION = "the harness's own compactions, left out"
TOOLS = "tool definitions, left out"
REASONING = "reasoning items, left out"
ELSEWHERE = "links to history that is not in this file, not followed"
REWOUND = "messages undone by a rewind, left out"
OBJECTS = "Python objects in messages, left out"
OTHER_BRANCH = "records on an abandoned branch, left out"
PREVIEWS = "offloaded results whose file was not found, kept as previews"


class TranscriptError(CompressionError):
    """A file cannot be read as a session. The message is one line that names the cause."""


@dataclass(frozen=True)
class Transcript:
    """A recorded session. Message ids are unique, and each call's result directly follows it."""

    name: str
    messages: list[BaseMessage]
    warnings: tuple[str, ...] = ()
    session_id: str | None = None
    """The id that the file gives the session, if any."""
    user_id: str | None = None
    """Whose session it is, in a chat history that says so."""
    call_times: tuple[float, ...] = ()
    """When the request for each reply was sent, in Unix seconds. Empty if the file has no timestamps."""


@dataclass
class Recording:
    """One session as it was found in a file, on its way to being a `Transcript`."""

    path: Path
    records: list[Any]
    document: Record = field(default_factory=dict)
    """The object that holds the records, if there is one."""
    session_id: str | None = None
    user_id: str | None = None
    warnings: Warnings = field(default_factory=Warnings)
    position: int = 0
    """The number of the record being read, for errors."""
    _times: dict[int, tuple[BaseMessage, float]] = field(default_factory=dict, init=False)

    def __iter__(self) -> Iterator[Record]:
        for number, record in enumerate(self.records, 1):
            self.position = number
            if isinstance(record, dict):
                yield record
            else:
                self.warnings[UNKNOWN] += 1
        self.position = 0

    def objects(self) -> Iterator[Record]:
        """The records, for a look that neither counts nor moves `position`."""
        return (record for record in self.records if isinstance(record, dict))

    def last_branch(self, parent_of: Callable[[Record], Any]) -> Iterator[Record]:
        """Of a log that is a tree, the way to its last record. A record that names no parent follows the one before."""
        places: dict[str, int] = {}
        parents: list[int] = []
        for place, record in enumerate(self.objects()):
            parent = parent_of(record)
            parents.append(places.get(parent, -1) if isinstance(parent, str) else place - 1)
            places[str(record.get("id"))] = place
        branch, place = set(), len(parents) - 1
        while place >= 0:
            branch.add(place)
            place = parents[place]
        for place, record in enumerate(self):
            if place in branch or ("id" not in record and parent_of(record) is None):  # the latter is in no tree
                yield record
            else:
                self.warnings[OTHER_BRANCH] += 1

    def stamp(self, record: Record, messages: Iterable[BaseMessage]) -> None:
        """Give `messages` the record's `timestamp` or `ts`, if it has one."""
        if (value := record.get("timestamp", record.get("ts"))) is None:
            return
        try:
            time = _seconds(value)
        except (ValueError, TypeError, OverflowError, OSError):
            self.warnings["timestamps that are not times, ignored"] += 1
            return
        self._times.update({id(message): (message, time) for message in messages})

    def call_times(self, messages: list[BaseMessage]) -> tuple[float, ...]:
        """A request is sent when its last input arrives. Where inputs have no time, the reply's stands in."""
        times: list[float] = []
        inputs: list[float] = []
        for message in messages:
            own = [self._times[id(message)][1]] if id(message) in self._times else []
            if isinstance(message, AIMessage):
                times.append(max([*(inputs or own), *times[-1:]], default=0.0))
                inputs = []
            else:
                inputs += own
        first = next(filter(None, times), None)
        return tuple(time or first for time in times) if first else ()


def _seconds(value: Any) -> float:
    """From ISO 8601, or from Unix seconds or milliseconds."""
    if isinstance(value, str):
        time = datetime.fromisoformat(value)
    else:
        time = datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


class Format(Protocol):
    """What the module of a kind of session provides."""

    NAME: str

    def recognises(self, recording: Recording) -> bool: ...

    def read(self, recording: Recording) -> list[BaseMessage]:
        """The messages, with whatever is left out counted. Raises `ValueError` if a record is malformed."""
