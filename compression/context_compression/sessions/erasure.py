"""Erasing all that a workspace holds of some threads."""

from __future__ import annotations

import asyncio
import logging
import threading
from dataclasses import dataclass, field
from typing import Protocol
from weakref import WeakSet

from context_compression.sessions.thread_ids import thread_of
from workspace_fs import Workspace, open_workspace
from workspace_fs.areas import area_exists, areas_that_may_start_with, erase_area, leases_on
from workspace_fs.paths import CACHE
from workspace_fs.workspace import WorkspaceLike

logger = logging.getLogger("context_compression")


class Cache(Protocol):
    """Something in this process that holds conversations."""

    def drop_erased(self) -> None: ...


_caches: WeakSet[Cache] = WeakSet()
_lock = threading.Lock()


def tell_of_erasures(cache: Cache) -> None:
    with _lock:
        _caches.add(cache)


@dataclass
class Erased:
    """What an erasure removes. It is false if no thread matched."""

    threads: list[str] = field(default_factory=list)
    """Their ids."""
    files: int = 0
    bytes: int = 0
    unidentified: list[str] = field(default_factory=list)
    """Areas that stay: their name suits the prefix, but nothing in them records their thread's id."""

    def __bool__(self) -> bool:
        return bool(self.threads)


def erase(workspace: WorkspaceLike, thread_id: object | None = None, thread_prefix: str | None = None) -> Erased:
    """Remove all that the workspace holds of one thread, or of every thread whose id starts with `thread_prefix`.

    That is content, logs, the search index, private project files and the id itself. After a `WorkspaceError`, call
    it again. The prefix is literal and case-sensitive, so end it with a separator; an empty one raises `ValueError`.

    The result has the erased `threads`, their `files` and `bytes`, and the `unidentified` areas that stay. If no
    thread matched it is false, and a warning is logged. Checkpoints and a user's facts are not touched. Notes and
    replies in flight in this process are not stored, but a run that goes on stores its messages again.

        erased = erase("./.agent-workspace", thread_prefix="ada:")
    """
    erasure = Erasure(open_workspace(workspace), thread_id, thread_prefix)
    erased = erasure.carry_out()
    for warning in erasure.warnings(erased):
        logger.warning("Erasing: %s.", warning)
    return erased


async def aerase(workspace: WorkspaceLike, thread_id: object | None = None, thread_prefix: str | None = None) -> Erased:
    """`erase`, off the event loop."""
    # Opened here, since an async store must be opened on its loop.
    return await asyncio.to_thread(erase, open_workspace(workspace), thread_id, thread_prefix)


class Erasure:
    """A choice of threads, to look at and then to erase."""

    def __init__(self, workspace: Workspace, thread_id: object | None, prefix: str | None) -> None:
        if (thread_id is None) == (prefix is None):
            raise ValueError("Give either a thread id or a thread prefix.")
        if not isinstance(prefix, str | None):
            raise TypeError(f"A thread prefix is a string, not {type(prefix).__name__}.")
        if prefix is not None and not prefix.strip():
            raise ValueError("The thread prefix is empty, which would erase every thread.")
        self._workspace, self._prefix = workspace, prefix
        self._thread = None if thread_id is None else str(thread_id)

    def preview(self) -> Erased:
        return self._find()[0]

    def carry_out(self) -> Erased:
        self._let_go()  # first, so that notes and replies in flight cannot write behind the deletion
        erased, areas = self._find()
        for area in areas:
            erase_area(area)
        self._let_go()  # of what a search has copied meanwhile
        return erased

    def warnings(self, erased: Erased) -> list[str]:
        """They leave the id out, since they may go to a log that outlives it."""
        found = []
        if not erased:
            which = "with that id" if self._prefix is None else "whose id starts with that prefix"
            found.append(f"{self._workspace.location} has no thread {which}")
        if erased.unidentified:
            found.append(
                f"areas that suit the prefix but do not record their thread id stay ({len(erased.unidentified)}); "
                "erase those threads by id"
            )
        return found

    def _let_go(self) -> None:
        for lease in leases_on(self._workspace):
            if self._matches(lease.thread):
                lease.end()
        with _lock:
            caches = list(_caches)
        for cache in caches:
            cache.drop_erased()

    def _matches(self, thread: str | None) -> bool:
        if thread is None:
            return False
        return thread == self._thread if self._prefix is None else thread.startswith(self._prefix)

    def _find(self) -> tuple[Erased, list[Workspace]]:
        erased, areas = Erased(), []
        for area, thread in self._candidates():
            if thread is not None and not self._matches(thread):
                continue
            files = area.list(CACHE) + area.leftovers()
            if thread is None and files:
                erased.unidentified.append(area.area)
                continue
            areas.append(area)  # perhaps only empty folders that pruning left, whose name still tells of the id
            if thread is not None and (files or area_exists(area)):
                erased.threads.append(thread)
                erased.files += len(files)
                erased.bytes += sum(file.size for file in files)
        erased.threads.sort()
        return erased, areas

    def _candidates(self) -> list[tuple[Workspace, str | None]]:
        if self._prefix is None:
            return [(self._workspace.for_thread(self._thread), self._thread)]
        return [(area, thread_of(area)) for area in areas_that_may_start_with(self._workspace, self._prefix)]
