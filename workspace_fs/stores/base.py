"""What a workspace needs from the place that holds its bytes."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

from workspace_fs.search.index import Index
from workspace_fs.search.local import LocalIndexes

T = TypeVar("T")
_EVENT_LOG = re.compile(r"\.cache/(?:shared|threads/[^/]+)/events/[^/]+\.jsonl")

_with_local_indexes: WeakValueDictionary[int, "Store"] = WeakValueDictionary()


def drop_local_indexes(location: str, area: str) -> None:
    """Of every store in this process for that place, since each opening makes its own."""
    for reference in _with_local_indexes.valuerefs():
        if (store := reference()) is not None and store.location == location:
            store._local_indexes.drop(area)


def is_event_log(key: str) -> bool:
    return bool(_EVENT_LOG.fullmatch(key))


def ancestors(key: str) -> Iterator[str]:
    while key := key.rpartition("/")[0]:
        yield key


def fault(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Entry(NamedTuple):
    """A file or folder, with its size in bytes and its time in seconds since the epoch."""

    name: str
    is_folder: bool
    size: int = 0
    modified: float = 0.0


class Store(ABC):
    """Bytes under `a/b/c` keys, safe to use from many threads.

    A store needs `location`, `read`, `write_many`, `scan` and `delete`. `stat`, `read_many`, `erase` and `append` are
    optional. The other methods are for this package's own stores, and may change.

    Keys arrive normalised, and "" is the top folder. A fault is an `OSError`, or a
    `WorkspaceError` that gives only the cause: `Workspace` adds the path and location.
    """

    location: str

    @abstractmethod
    def read(self, key: str) -> bytes:
        """Raise `FileNotFoundError` if there is no such file."""

    def read_many(self, keys: Sequence[str]) -> list[bytes]:
        return [self.read(key) for key in keys]

    async def aread(self, key: str) -> bytes:
        return await self.run(self.read, key)

    @abstractmethod
    def write_many(self, files: Mapping[str, bytes]) -> None:
        """Replace each file atomically, in order. All are durable on return."""

    def append(self, key: str, data: bytes) -> None:
        """Add to a file in one piece, creating it if need be. Need not be durable.

        If a store leaves this out, the workspace writes each addition under a key of its own.
        """
        raise NotImplementedError

    def stat(self, key: str) -> Entry | None:
        """The file or folder at `key`, if any."""
        if not key:
            return Entry("", True)
        folder, _, name = key.rpartition("/")
        return next((entry for entry in self.scan(folder) if entry.name == name), None)

    @abstractmethod
    def scan(self, key: str) -> list[Entry]:
        """A folder's direct children, in any order; none if it is not a folder."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove a file if it is there."""

    def erase(self, key: str) -> None:
        """Remove a folder with all below it, and any index that the store keeps of it. Files directly in it go last."""
        for entry in sorted([*self.scan(key), *self.leftovers(key)], key=lambda entry: not entry.is_folder):
            (self.erase if entry.is_folder else self.delete)(f"{key}/{entry.name}")

    def leftovers(self, key: str) -> list[Entry]:
        """The files of unfinished writes in a folder, which `scan` leaves out."""
        return []

    def index(self, area: str) -> Index:
        """The search index of the area whose folder has this key. By default, a search builds it in memory."""
        return self._local_indexes.of(area)

    @cached_property
    def _local_indexes(self) -> LocalIndexes:
        _with_local_indexes[id(self)] = self
        return LocalIndexes()

    def stamp(self, key: str) -> str | None:
        """A value that changes whenever a file directly in this folder is added, replaced or removed.

        It saves search from listing the folder. `None` means that the store cannot tell just now.
        """
        return None

    async def run(self, operation: Callable[..., T], *args: object) -> T:
        """Run an operation on this store without blocking the event loop."""
        # Imported here because it brings in asyncio, which sync callers never need.
        from aiofiles.os import wrap

        result: T = await wrap(operation)(*args)
        return result
