"""Indexes in memory, for stores that keep none. A search rebuilds one that was dropped."""

import threading
from weakref import WeakValueDictionary

from workspace_fs.search.sqlite import SqliteIndex

_MOST_INDEXES = 128
_MOST_BYTES = 128_000_000


class LocalIndexes:
    """Keeps the index that is asked for, whatever its size, and those last used that fit beside it."""

    def __init__(self) -> None:
        self._kept: dict[str, SqliteIndex] = {}
        self._in_use: WeakValueDictionary[str, SqliteIndex] = WeakValueDictionary()
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(index.size for index in list(self._kept.values()))

    def of(self, area: str) -> SqliteIndex:
        with self._lock:
            index = self._kept.pop(area, None) or self._in_use.setdefault(area, SqliteIndex())
            while len(self._kept) >= _MOST_INDEXES or self.size > _MOST_BYTES:
                del self._kept[next(iter(self._kept))]
            self._kept[area] = index
            return index

    def drop(self, area: str) -> None:
        """Work in the background ends too, so that no more of the text goes to an embedding model."""
        with self._lock:
            self._kept.pop(area, None)
            if index := self._in_use.pop(area, None):
                index.discard()
