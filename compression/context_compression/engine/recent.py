"""A small bounded map for what is only worth remembering for a while."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Keeps the entries that were put last, and always the very last. Threads may share it."""

    def __init__(self, size: int, most_bytes: int = 0) -> None:
        self._size, self._most_bytes = size, most_bytes
        self._entries: dict[K, tuple[V, int]] = {}
        self._total = 0
        self._lock = threading.RLock()

    def get(self, key: K) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def newest_first(self) -> list[tuple[K, V]]:
        with self._lock:
            return [(key, value) for key, (value, _) in reversed(self._entries.items())]

    def pop(self, key: K) -> V | None:
        with self._lock:
            value, size = self._entries.pop(key, (None, 0))
            self._total -= size
            return value

    def drop_where(self, is_unwanted: Callable[[V], bool]) -> None:
        with self._lock:
            for key, value in self.newest_first():
                if is_unwanted(value):
                    self.pop(key)

    def put(self, key: K, value: V, size: int = 0) -> None:
        with self._lock:
            self.pop(key)
            self._entries[key] = value, size
            self._total += size
            while len(self._entries) > (1 if self._total > self._most_bytes else self._size):
                self.pop(next(iter(self._entries)))
