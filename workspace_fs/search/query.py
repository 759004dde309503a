"""What a search asks, and what it gives."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from workspace_fs.paths import ROOT, is_under, normalise
from workspace_fs.search.index import Event, Found, Scope
from workspace_fs.text import storable

Action = Literal["read", "created", "changed"]
Moment = datetime | timedelta

MOST_HITS = 1_000
LONGEST_QUERY = 10_000
_ACTIONS = {"read": ["read"], "created": ["created"], "changed": ["created", "changed"]}


@dataclass(frozen=True)
class Hit:
    """A chunk of stored text, or an action. What the event log does not say is `None`."""

    path: str | None
    """The stored file. `None` for an action whose text never left the context."""
    offset: int
    """The line at which the chunk starts, from 0. With `start_char`, it is what `recall_read` takes."""
    start_char: int
    text: str
    time: datetime
    score: float = 0.0
    """Comparable only within one search."""
    duplicates: int = 0
    """How many other places hold the same text, or nearly."""
    role: str | None = None
    message: int | None = None
    """An archived message's index in its conversation, from 0."""
    thread: str | None = None
    agent: str | None = None
    session: str | None = None
    step: int | None = None
    """The model call of that session, from 1."""
    tool: str | None = None
    action: str | None = None
    """An `Action`, or "failed" if the call's result was an error."""
    subject: str | None = None
    """The project file that the tool call named."""


class Query(NamedTuple):
    """The arguments of `Workspace.search`."""

    text: str = ""
    path: str | None = None
    tool: str | None = None
    action: Action | None = None
    role: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    related_to: str | None = None
    within: Collection[str] | None = None
    limit: int = 10
    session: str | None = None
    """Only this session's log may be consulted."""
    without: Collection[str] = ()
    """Stored paths to leave out."""

    def scope(self) -> Scope:
        """Raises `ValueError` or `TypeError` for a bad argument."""
        self._check()
        on_events = self.path or self.tool or self.action
        return Scope(
            subject=subject_pattern(self.path) if self.path else None,
            tool=storable(self.tool) if self.tool else None,
            actions=_ACTIONS[self.action] if self.action else None,
            session=self.session if on_events else None,
            since=_seconds("since", self.since),
            until=_seconds("until", self.until),
            role=storable(self.role) if self.role else None,
            paths=None if self.within is None else frozenset(map(normalise, self.within)),
        )

    def _check(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"A query is a string, not {type(self.text).__name__}.")
        for name in ("path", "tool", "action", "role", "related_to"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} is a string, not {type(value).__name__}.")
        if len(self.text) > LONGEST_QUERY:
            raise ValueError(f"A query has at most {LONGEST_QUERY:,} characters, not {len(self.text):,}.")
        if not isinstance(self.limit, int) or not 1 <= self.limit <= MOST_HITS:
            raise ValueError(f"limit is from 1 to {MOST_HITS:,}, not {self.limit!r}.")
        if self.action and self.action not in _ACTIONS:
            raise ValueError(f"action is one of {', '.join(_ACTIONS)}, not {self.action!r:.40}.")
        if isinstance(self.within, str):
            raise TypeError("within is a collection of stored paths, not one string.")


def subject_pattern(path: str) -> str:
    """Whole names, anywhere in a path: agents spell one file both as `src/a.py` and as `/repo/src/a.py`."""
    path = posixpath.normpath(storable(path).replace("\\", "/"))
    names = (path.removeprefix(ROOT) if is_under(path, ROOT) else path).strip("/")
    return "/" if names in ("", ".") else f"/{names}/"


def _seconds(name: str, moment: Moment | None) -> float | None:
    if isinstance(moment, timedelta):
        return datetime.now(UTC).timestamp() - moment.total_seconds()
    if moment is not None and not isinstance(moment, datetime):
        raise TypeError(f"{name} is a datetime, or a timedelta before now, not {type(moment).__name__}.")
    return moment.timestamp() if moment else None


def time_of(found: Found) -> float:
    return (found.event or found.place).time


def hit_of(found: Found, duplicates: int = 0) -> Hit:
    place, time = found.place, datetime.fromtimestamp(time_of(found), UTC)
    where = place.path, place.offset, place.start_char
    return Hit(*where, found.text, time, found.score, duplicates, place.role, place.message, **_origin(found.event))


def hit_of_action(event: Event) -> Hit:
    return Hit(None, 0, 0, "", datetime.fromtimestamp(event.time, UTC), **_origin(event))


def _origin(event: Event | None) -> dict[str, Any]:
    names = ("thread", "agent", "session", "step", "tool", "action", "subject")
    return {name: getattr(event, name) for name in names} if event else {}
