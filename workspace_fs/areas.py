"""Threads' areas as wholes: finding them, erasing them, and keeping late writers out."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from weakref import WeakSet

from workspace_fs.errors import WorkspaceError
from workspace_fs.paths import CACHE, EVENTS, slug_of
from workspace_fs.stores.base import drop_local_indexes
from workspace_fs.stores.memory import MemoryStore
from workspace_fs.workspace import Workspace

_AREA_NAME = re.compile(r"[a-z0-9_]{1,24}_[0-9a-f]{16}")

_leases: WeakSet["Lease"] = WeakSet()
_lock = threading.Lock()


def area_named(workspace: Workspace, name: object) -> Workspace | None:
    """None if no thread's area could have this name."""
    if not (isinstance(name, str) and _AREA_NAME.fullmatch(name)):
        return None
    return Workspace(workspace._store, name, embedder=workspace._embedder)


def areas_that_may_start_with(workspace: Workspace, prefix: str) -> list[Workspace]:
    """The areas, even empty ones, whose name does not rule out such a thread id. A name is folded and cut short."""
    start = slug_of(prefix)
    names = (name for name in workspace._area_names() if name.rpartition("_")[0].startswith(start))
    return [area for name in names if (area := area_named(workspace, name))]


def scratch_area(workspace: Workspace, name: str) -> Workspace:
    """An empty area in memory, which is searched with the same embeddings."""
    return Workspace(MemoryStore(), embedder=workspace._embedder).for_thread(name)


def scratch_bytes(area: Workspace) -> int:
    """Its files and its index."""
    return sum(file.size for file in area._walk(CACHE)) + area._store._local_indexes.size


def area_exists(area: Workspace) -> bool:
    """Even as empty folders."""
    return area._stat(CACHE) is not None


def erase_area(area: Workspace) -> None:
    """Remove a thread's files, folders and index. What records its id goes last, so that a second try finds it."""
    for entry in area._scan(CACHE):
        if entry.is_folder and (folder := f"{CACHE}/{entry.name}") != EVENTS:
            with area._faults("erase", folder):
                area._store.erase(area._key(folder))
    with area._faults("erase", CACHE):
        area._store.erase(area._key(CACHE))
    drop_index(area)


def drop_index(area: Workspace) -> None:
    """If it is in this process's memory."""
    drop_local_indexes(area.location, area._key(CACHE))


class Lease(Workspace):
    """A view for work that may outlast its thread. Once that is erased by this process, it writes no more."""

    def __init__(self, area: Workspace, thread: str | None) -> None:
        super().__init__(area._store, area.area, embedder=area._embedder)
        self.thread, self.has_ended = thread, False
        self._writing = threading.Lock()
        with _lock:
            _leases.add(self)

    def write_many(self, files: Mapping[str, str]) -> None:
        with self._held():
            super().write_many(files)

    def append(self, path: str, text: str) -> None:
        with self._held():
            super().append(path, text)

    def end(self) -> None:
        """Waits for a write that has begun."""
        with self._writing:
            self.has_ended = True

    @contextmanager
    def _held(self) -> Iterator[None]:
        with self._writing:
            if self.has_ended:
                raise WorkspaceError("The thread was erased while this call ran.")
            yield


def leases_on(workspace: Workspace) -> list[Lease]:
    with _lock:
        return [lease for lease in _leases if lease.location == workspace.location]


def _drop_parents_locks() -> None:
    global _lock
    _lock = threading.Lock()
    for lease in _leases:
        lease._writing = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_parents_locks)
