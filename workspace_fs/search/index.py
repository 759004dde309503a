"""What search needs from a database. `sqlite.py` is the reference implementation.

An index serves one area. It holds three kinds of row: *chunks* of text, each stored once; the *places* in
stored files where a chunk occurs; and *events* from the logs. A place is joined to every event with its `link`.
Chunking, terms, fusion and folding happen above this interface, so that all backends behave alike.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from workspace_fs.errors import WorkspaceError
from workspace_fs.paths import CACHE, STORED_TEXT_DIRS

STORED_TEXT_FOLDERS = tuple(f"{CACHE}/{name}" for name in STORED_TEXT_DIRS)
INDEX_VERSION = 2
"""Raised when chunks, terms or events are made differently. An index of another version is emptied."""


class Chunk(NamedTuple):
    """A piece of stored text, and its terms."""

    digest: str  # 32 hex digits
    text: str  # like every string here, free of NUL and lone surrogates
    terms: str  # lower-case ASCII letters and digits, at most 64 a term, separated by spaces


class Place(NamedTuple):
    """Where a chunk occurs."""

    path: str
    offset: int
    start_char: int
    digest: str
    time: float  # the file's; a joined event's time takes its place
    link: str
    role: str | None = None
    message: int | None = None  # index in the conversation, for archives
    previous: str | None = None  # the archive before


class Event(NamedTuple):
    """What a log says of a message, a tool call or a stored file. Where `link == call`, it is an *action*."""

    link: str
    call: str | None
    time: float
    session: str
    step: int
    thread: str | None = None
    agent: str | None = None
    tool: str | None = None
    action: str | None = None
    subject: str | None = None  # the project file that the call names


class Source(NamedTuple):
    """All that one file contributes. A source with no rows only records a version."""

    path: str
    version: str
    chunks: Sequence[Chunk] = ()
    places: Sequence[Place] = ()
    events: Sequence[Event] = ()
    first_event: int = 0
    """The number of `events[0]` within this source. Earlier events stay, since a log only grows."""

    def check_follows(self, has_event: Callable[[int], object]) -> None:
        """A slower searcher, or a rebuild, may have taken the earlier events away. A gap would never be filled."""
        if self.first_event and not has_event(self.first_event - 1):
            raise WorkspaceError("the search index changed while it was being updated")


class Scope(NamedTuple):
    """Conditions that must all hold. `None` is no condition; an empty collection matches nothing."""

    # On the event; a place that has no event fails these.
    subject: str | None = None  # such as "/src/auth/": a case-sensitive substring of "/" + subject + "/"
    tool: str | None = None
    actions: Collection[str] | None = None
    session: str | None = None
    calls: Collection[str] | None = None
    # On the event's time, or else the place's. Both ends are included.
    since: float | None = None
    until: float | None = None
    # On the place.
    role: str | None = None
    paths: Collection[str] | None = None  # may hold many thousands
    messages: Collection[int] | None = None


class Found(NamedTuple):
    """A place, with its text and one of its events."""

    place: Place
    event: Event | None
    text: str
    score: float = 0.0  # higher is better


class Index(ABC):
    """Safe to use from many threads and processes. Cheap to construct: it does no I/O until a method is called.

    A fault is an `OSError` or a `WorkspaceError`; search then goes on with a temporary index.
    """

    @abstractmethod
    def versions(self, folder: str) -> dict[str, str]:
        """The version of each source whose path is directly in `folder`."""

    @abstractmethod
    def put(self, sources: Sequence[Source]) -> None:
        """Add or replace sources, each atomically. Others may be putting the same ones: see `check_follows`."""

    @abstractmethod
    def drop(self, paths: Collection[str]) -> None:
        """Forget sources, and the chunks and vectors that only they had. Cheap if there is no index yet."""

    @abstractmethod
    def match(self, terms: Sequence[str], scope: Scope, limit: int) -> list[Found]:
        """The `limit` best chunks in scope that have any of the (distinct) terms, by BM25 or its like.

        Scores are positive. There is one row for each place and event in scope, in any order.
        """

    @abstractmethod
    def nearest(self, model: str, vector: Sequence[float], scope: Scope, limit: int) -> list[Found]:
        """As `match`, scored by dot product with the vectors of `model`. All vectors have length 1."""

    @abstractmethod
    def places(self, scope: Scope, limit: int) -> list[Found]:
        """Up to `limit` rows in scope: newest first, then by path and position."""

    @abstractmethod
    def actions(self, scope: Scope, limit: int) -> list[Event]:
        """Up to `limit` actions in scope, newest first, then last logged first. Gets no conditions on places."""

    @abstractmethod
    def unembedded(self, model: str, limit: int) -> dict[str, str]:
        """The text, by digest, of up to `limit` chunks that have no vector of `model`."""

    @abstractmethod
    def put_vectors(self, model: str, vectors: Mapping[str, Sequence[float]]) -> None:
        """Set vectors by digest, replacing those of any other model. Skip chunks that are gone."""
