"""The types that every format shares."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from langchain_core.messages import BaseMessage

from context_compression.errors import CompressionError

Record = dict[str, Any]
Warnings = Counter[str]
"""How often each oddity was met."""

UNKNOWN = "unknown records, left out"
BOOKKEEPING = "bookkeeping records, left out"
SUB_AGENT = "sub-agent records, left out"
COMPACTION = "the harness's own compactions, left out"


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


class Format(Protocol):
    """What the module of a kind of session provides."""

    NAME: str

    def recognises(self, recording: Recording) -> bool: ...

    def read(self, recording: Recording) -> list[BaseMessage]:
        """The messages, with whatever is left out counted. Raises `ValueError` if a record is malformed."""
