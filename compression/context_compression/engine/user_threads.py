"""`user_separator=`: what was said in a user's other threads.

Their logs are copied into one area in memory. So one index ranks them all, and nothing is stored outside a thread.
"""

from __future__ import annotations

import logging
import math
import threading
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from context_compression.core.messages import digest
from context_compression.engine.recall_deadline import Deadline
from context_compression.engine.recent import Recent
from context_compression.engine.trimming import untrimmed_branch
from context_compression.errors import ArchiveError
from context_compression.sessions.archive import ARCHIVES, archive_file, read_transcript
from context_compression.sessions.erasure import tell_of_erasures
from context_compression.sessions.events import EVENTS, session_of_log
from context_compression.sessions.log import SessionLog
from context_compression.sessions.replaced import Outline, outline_of, replaced
from workspace_fs import Workspace
from workspace_fs.areas import Lease, areas_that_may_start_with, drop_index, scratch_area, scratch_bytes
from workspace_fs.paths import content_path
from workspace_fs.search.catch_up import Allowance
from workspace_fs.search.engine import search
from workspace_fs.search.query import Hit, Query
from workspace_fs.workspace import FileInfo

_USERS_KEPT = 16
_BYTES_KEPT = 128_000_000
_AREAS_KEPT = 100_000
_LARGE_LOG_BYTES = 4_000_000
_PART_CHARS = 200_000  # a file is indexed whole, so none may take long
_STEM = "other_"

logger = logging.getLogger("context_compression")


def is_from_another_thread(path: str | None) -> bool:
    return (path or "").startswith(ARCHIVES + _STEM)


class _Copy(NamedTuple):
    """What was said in one session, as its log stood."""

    log: FileInfo
    outline: Outline | None = None
    """None if the session is not this user's."""
    parts: tuple[str, ...] = ()
    """The paths of its archives, oldest first."""


class _Mirror:
    """One user's copies, by the stem of their names, and the archives of the thread that searched last."""

    def __init__(self, area: Workspace) -> None:
        self.area, self.lock = area, threading.Lock()
        self.copies: dict[str, _Copy] = {}
        self.archives: set[str] = set()
        self.is_behind = False
        """Whether a thread of several parts may still have to be indexed."""
        self._leases: dict[str, Lease] = {}
        weakref.finalize(self, drop_index, area)  # or its text would still be embedded, even after an erasure

    def draws_on(self, area: Workspace, thread: str | None) -> None:
        if area.area not in self._leases:
            self._leases[area.area] = Lease(area, thread)

    def has_erased_text(self) -> bool:
        return any(lease.has_ended for lease in list(self._leases.values()))

    def set(self, stem: str, copy: _Copy | None) -> None:
        """Parts that did not change stay indexed."""
        old = self.copies.pop(stem, None)
        if copy:
            self.copies[stem] = copy
            self.is_behind |= len(copy.parts) > 1
        for path in set(old.parts if old else ()).difference(copy.parts if copy else ()):
            self.area.delete(path)


class Users:
    """Tells whose a thread is, and keeps the copies of the users who searched last."""

    def __init__(self, workspace: Workspace, separator: str | None) -> None:
        self.workspace, self._separator = workspace, separator
        self.of_area: Recent[str, str] = Recent(_AREAS_KEPT)
        self._mirrors: Recent[str, _Mirror] = Recent(_USERS_KEPT, _BYTES_KEPT)
        tell_of_erasures(self)

    def drop_erased(self) -> None:
        self._mirrors.drop_where(_Mirror.has_erased_text)

    def prefix_of(self, thread: str | None) -> str:
        """Up to the last separator, so that `acme:ann:1` is not all of `acme`'s. "" if the id names no user."""
        user = thread.rpartition(self._separator)[0] if thread and self._separator else ""
        return f"{user}{self._separator}" if user.strip() else ""

    def beside(self, thread: str | None) -> OtherThreads | None:
        if not (prefix := self.prefix_of(thread)):
            return None
        if (mirror := self._mirrors.get(prefix)) is None:
            self._mirrors.put(prefix, mirror := _Mirror(scratch_area(self.workspace, prefix)))
        mirror.draws_on(own := self.workspace.for_thread(thread), thread)
        return OtherThreads(self, prefix, own, mirror)

    def weigh(self, prefix: str, mirror: _Mirror) -> None:
        """After each use, since a search makes it grow."""
        self._mirrors.put(prefix, mirror, scratch_bytes(mirror.area))
        self.drop_erased()


class OtherThreads:
    """The rest of a user's threads, seen from one. Each call first catches up, within `Deadline.wait_for`."""

    def __init__(self, users: Users, prefix: str, own: Workspace, mirror: _Mirror) -> None:
        self._users, self._prefix, self._own, self._mirror = users, prefix, own, mirror

    def search(
        self, query: Query, deadline: Deadline, *, archives: Collection[str] = (), path: str = ""
    ) -> Iterator[list[Hit]]:
        """Ranked together with some `archives` of this thread, or only in `path`. A copy's time is its last turn's.

        If a long thread has to be read or indexed, the hits without it come first, in case time runs out.
        """
        mirror, allowance = self._mirror, Allowance(lambda: math.inf if deadline.may_begin() else 0)

        def hits_in(copies: list[_Copy]) -> list[Hit]:
            times = {part: datetime.fromtimestamp(c.outline.ran, UTC) for c in copies if c.outline for part in c.parts}
            hits = search(mirror.area, query._replace(within=[*times, *archives]), allowance=allowance)
            return [replace(hit, time=times.get(hit.path or "", hit.time)) for hit in hits]

        with self._held(deadline):
            if archives:
                self._bring(set(archives))
            for copies in self._catch_up(path, deadline):
                if mirror.is_behind:
                    yield hits_in([copy for copy in copies if len(copy.parts) == 1])
                yield hits_in(copies)
            mirror.is_behind &= bool(path or allowance.skipped)

    def read(self, path: str, deadline: Deadline) -> str | None:
        """The last part of a thread has another name once that thread has gone on."""
        with self._held(deadline):
            *_, copies = self._catch_up(path, deadline)
            parts = [part for copy in copies for part in copy.parts]
            return read_transcript(self._mirror.area, path if path in parts else parts[-1]) if parts else None

    @contextmanager
    def _held(self, deadline: Deadline) -> Iterator[None]:
        with deadline.holding(self._mirror.lock):
            try:
                yield
            finally:
                self._users.weigh(self._prefix, self._mirror)

    def _catch_up(self, path: str, deadline: Deadline) -> Iterator[list[_Copy]]:
        """The other threads' copies, or the one that `path` is of: first without large unread logs, if any."""
        mirror = self._mirror
        logs = {_STEM + digest(area.area, log.path)[:16]: (area, log) for area, log in self._logs()}
        for stem in mirror.copies.keys() - logs.keys():
            mirror.set(stem, None)
        stems = [stem for stem in logs if not path or path.startswith(f"{ARCHIVES}{stem}_")]
        areas = {logs[stem][0].area for stem in stems} - {self._own.area}
        logs = {stem: pair for stem, pair in logs.items() if pair[0].area in areas}
        unread = [
            stem for stem, (_, log) in logs.items() if stem not in mirror.copies or mirror.copies[stem].log != log
        ]
        large = [stem for stem in unread if logs[stem][1].size > _LARGE_LOG_BYTES]
        for batch in [[stem for stem in unread if stem not in large], *([large] if large else [])]:
            for stem in batch:
                if deadline.may_begin():
                    mirror.set(stem, self._copy(stem, *logs[stem]))
                    unread.remove(stem)
            # An unread log may have replaced the other sessions of its thread.
            behind = {logs[stem][0].area for stem in unread}
            threads: defaultdict[str, dict[str, Outline]] = defaultdict(dict)
            for stem, (area, _) in logs.items():
                if area.area not in behind and (copy := mirror.copies.get(stem)) and copy.outline:
                    threads[area.area][stem] = copy.outline
            current = {stem for sessions in threads.values() for stem in sessions.keys() - replaced(sessions)}
            yield [mirror.copies[stem] for stem in stems if stem in current]

    def _logs(self) -> list[tuple[Workspace, FileInfo]]:
        """Oldest first, and of every thread that is not yet known to be somebody else's."""
        areas = areas_that_may_start_with(self._users.workspace, self._prefix)
        possible = (area for area in areas if self._users.of_area.get(area.area) in (None, self._prefix))
        logs = ((area, log) for area in possible for log in area.list(EVENTS) if log.path.endswith(".jsonl"))
        return sorted(logs, key=lambda pair: pair[1].modified)

    def _copy(self, stem: str, area: Workspace, file: FileInfo) -> _Copy | None:
        """None if it is to be tried again."""
        try:
            log = SessionLog(area, session_of_log(file.path))
        except ArchiveError as error:  # one damaged thread must not hide the others
            logger.warning("A thread is left out of recall: %s", error)
            return None
        if log.thread is None or area.for_thread(log.thread).area != area.area:
            return _Copy(file)
        self._users.of_area.put(area.area, prefix := self._users.prefix_of(log.thread))
        if prefix != self._prefix:
            return _Copy(file)
        self._mirror.draws_on(area, log.thread)
        if not area.exists(file.path):  # erased before there was a lease to end
            return None
        parts: list[str] = []
        for start, messages in _in_parts(log):
            text = archive_file(messages, start, "", parts[-1] if parts else None)[1]
            parts.append(path := content_path("session_history", stem, text, ".json"))
            if not self._mirror.area.exists(path):
                self._mirror.area.write(path, text)
        return _Copy(file, outline_of(log), tuple(parts))

    def _bring(self, archives: set[str]) -> None:
        mirror = self._mirror
        new = {path: self._own.read(path) for path in archives - mirror.archives}
        for path in mirror.archives - archives:
            mirror.area.delete(path)
        mirror.area.write_many(new)
        mirror.archives = archives


def _in_parts(log: SessionLog) -> Iterator[tuple[int, list[BaseMessage]]]:
    """What was said on the last branch, and the index that each part starts at. A huge message counts as several."""
    part: list[BaseMessage] = []
    start = chars = 0
    for node in untrimmed_branch(log):
        said = node.said or ""
        for text in (said[at : at + _PART_CHARS] for at in range(0, len(said), _PART_CHARS)):
            if (chars := chars + len(text)) > _PART_CHARS:
                yield start, part
                start, part, chars = start + len(part), [], len(text)
            part.append((HumanMessage if node.role == "user" else AIMessage)(text))
    if part:
        yield start, part
