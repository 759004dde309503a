"""Deleting sessions, and the stored content that only they refer to."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from context_compression.errors import ArchiveError
from context_compression.sessions.archive import ARCHIVES
from context_compression.sessions.events import EVENTS, log_path
from context_compression.sessions.log import Listed, SessionLog, listed_sessions
from context_compression.sessions.opening import summary_record_path
from context_compression.sessions.references import stored_files
from context_compression.sessions.thread_ids import thread_of
from workspace_fs import Workspace, open_workspace
from workspace_fs.errors import CorruptFileError, MissingFileError
from workspace_fs.paths import CACHE, STORED_PATH, THREAD_ID, thread_id_record
from workspace_fs.workspace import FileInfo, WorkspaceLike

GRACE_SECONDS = 3_600
"""How long a running session may take between storing a file and logging it."""

# Any mention counts, pointer or not: keeping too much is the safe mistake.
_MENTION = re.compile(rf"{STORED_PATH.pattern}|{re.escape(CACHE)}/cuts/\w{{1,64}}/[\w-]{{1,128}}\.json")


@dataclass
class Plan:
    """What pruning would delete."""

    sessions: list[Listed] = field(default_factory=list)
    files: list[tuple[Workspace, FileInfo]] = field(default_factory=list)
    """In the order of deletion. Logs go first, so an interrupted run leaves no session with holes."""
    spared: int = 0
    """Files in the same areas that stay: a kept session refers to them, or may."""

    def carry_out(self) -> None:
        areas = {area.area: area for area, _ in self.files if not area.is_shared}
        threads = {name: thread_of(area) for name, area in areas.items()}
        for area, file in self.files:
            area.delete(file.path)
        for name, area in areas.items():
            _keep_thread_id(area, threads[name])


def _keep_thread_id(area: Workspace, thread: str | None) -> None:
    """While files outlast the logs, erasing by prefix must still learn whose they are."""
    if all(file.path == THREAD_ID for file in area.list(CACHE)):
        area.delete(THREAD_ID)
    elif thread is not None and not area.list(EVENTS):
        area.write(THREAD_ID, thread_id_record(thread))


def prune_sessions(workspace: WorkspaceLike, older_than: timedelta) -> list[str]:
    """Delete the sessions that have been idle this long, and the content that only they refer to. Returns their ids.

        prune_sessions("./.agent-workspace", timedelta(days=30))

    Idle time counts from the last write to a session's log. A deleted session's checkpoints can no longer reach its
    offloaded results, nor its archives under `prune_state`. Project files stay; `erase` removes private ones.
    """
    if not isinstance(older_than, timedelta):
        raise TypeError(f"older_than is a timedelta, such as timedelta(days=30), not {type(older_than).__name__}.")
    if older_than < timedelta(0):
        raise ValueError("older_than is negative, which would delete every session.")
    plan = plan_prune(open_workspace(workspace), before=time.time() - older_than.total_seconds())
    plan.carry_out()
    return [listed.id for listed in plan.sessions]


def plan_prune(
    workspace: Workspace, *, before: float | None = None, thread: str | None = None, approved: Plan | None = None
) -> Plan:
    """What to delete so that sessions last written `before` a time, and of `thread`, are gone.

    With `approved`, a session goes only if that earlier plan had it and it has not been written to since.
    """
    areas = {area.area: area for area in workspace.areas()}
    files = {name: stored_files(area) for name, area in areas.items()}
    chosen = list(areas.values()) if thread is None else [workspace.for_thread(thread)]
    sessions: dict[str, list[Listed]] = {}
    for listed in listed_sessions(workspace):
        sessions.setdefault(listed.workspace.area, []).append(listed)
    links, plan, settled = _Links(areas, files), Plan(), time.time() - GRACE_SECONDS
    unwanted: dict[str, list[FileInfo]] = {}
    for area in chosen:
        here = sessions.get(area.area, [])
        going = [listed for listed in here if _is_due(listed, before, approved)]
        sessions[area.area] = kept = [listed for listed in here if not _is_due(listed, before, approved)]
        plan.sessions += going
        logs = {log_path(listed.id) for listed in going}
        plan.files += [(area, file) for file in area.list(EVENTS) if file.path in logs]
        unwanted[area.area] = _unwanted(files.get(area.area, []), going, kept, links, before, settled)
    needed = links.reached(_roots(sessions, files, unwanted)) if any(unwanted.values()) else set()
    for name, _ in needed & links.corrupt:
        unwanted[name] = []  # it may name anything, and may yet be repaired
    for area in chosen:
        free = [file for file in unwanted[area.area] if (area.area, file.path) not in needed]
        plan.files += [(area, file) for file in (*free, *(f for f in area.leftovers() if f.modified < settled))]
        plan.spared += len(files.get(area.area, [])) - len(free)
    return plan


def _is_due(listed: Listed, before: float | None, approved: Plan | None) -> bool:
    if approved is not None:
        return any((other.id, other.modified) == (listed.id, listed.modified) for other in approved.sessions)
    return before is None or listed.modified < before


def _unwanted(
    files: list[FileInfo], going: list[Listed], kept: list[Listed], links: _Links, before: float | None, settled: float
) -> list[FileInfo]:
    """The files that may go, unless something that stays turns out to refer to them."""
    logs = [SessionLog(listed.workspace, listed.id) for listed in kept]
    if any(log.unreadable_lines or log.has_gaps for log in logs):
        return []  # the lost lines may have named anything
    apart = [listed for listed in going if not _began_during(listed, logs)]
    theirs = {path for _, path in links.reached(_mentions(apart, strict=False))}
    # A file written after these sessions ended was stored again by one that is running.
    ended = max([settled, *(listed.modified for listed in going)])
    # A log is not synced, so a kept session may own a file that it never named, but none older than itself.
    ownerless = min(settled, before or settled, *((log.started or 0) - GRACE_SECONDS for log in logs))
    return [file for file in files if file.modified <= (ended if file.path in theirs else ownerless)]


def _began_during(listed: Listed, kept: list[SessionLog]) -> bool:
    """Whether it may be a subagent of a kept session, whose log need not hold the paths that it was handed."""
    spans = [(log.steps[0].time, log.steps[-1].time) for log in kept if log.steps]
    if listed.workspace.is_shared or not spans:
        return False
    try:
        started = SessionLog(listed.workspace, listed.id).started or 0
    except ArchiveError:
        return False
    return any(first <= started <= last for first, last in spans)


def _roots(
    kept: dict[str, list[Listed]], files: dict[str, list[FileInfo]], unwanted: dict[str, list[FileInfo]]
) -> list[tuple[str, str]]:
    roots = _mentions([listed for sessions in kept.values() for listed in sessions], strict=True)
    for area, stored in files.items():
        roots += [(area, file.path) for file in set(stored).difference(unwanted.get(area, ()))]
    return roots


def _mentions(sessions: list[Listed], *, strict: bool) -> list[tuple[str, str]]:
    """The paths in some logs. `strict` refuses a log that cannot be read, whose needs are unknown."""
    found = []
    for listed in sessions:
        with suppress(*(() if strict else (ArchiveError,))):
            paths = SessionLog(listed.workspace, listed.id).named_paths
            paths.update(_MENTION.findall(listed.workspace.read(log_path(listed.id))))
            found += [(listed.workspace.area, path) for path in paths]
    return found


class _Links:
    """Follows the paths that stored files mention. A file is a pair of an area's name and a path."""

    def __init__(self, areas: dict[str, Workspace], files: dict[str, list[FileInfo]]) -> None:
        self.corrupt: set[tuple[str, str]] = set()
        self._areas = areas
        self._holders: dict[str, set[str]] = {}
        for area, stored in files.items():
            for file in stored:
                self._holders.setdefault(file.path, set()).add(area)

    def reached(self, roots: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
        reached: set[tuple[str, str]] = set()
        waiting = list(roots)
        while waiting:
            area, path = waiting.pop()
            holders = self._holders.get(path, set())
            # Messages that were carried to a new thread point into the old one.
            for holder in {area} if area in holders else holders:
                if (holder, path) not in reached:
                    reached.add((holder, path))
                    waiting += [(holder, other) for other in self._mentioned_in(holder, path)]
        return reached

    def _mentioned_in(self, area: str, path: str) -> set[str]:
        paths = {summary_record_path(path)} if path.startswith(ARCHIVES) else set()
        try:
            paths.update(_MENTION.findall(self._areas[area].read(path)))
        except CorruptFileError:
            self.corrupt.add((area, path))
        except MissingFileError:
            pass  # deleted since it was listed
        return paths
