"""A store that lasts as long as the object does."""

import errno
import os
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from workspace_fs.stores.base import Entry, Store, fault


@dataclass
class _File:
    """Bytes, and when they last changed."""

    data: bytearray
    modified: float = field(default_factory=time.time)


_Folder = dict[str, "_File | _Folder"]


class MemoryStore(Store):
    """Files in nested dicts."""

    def __init__(self) -> None:
        self.location = f"memory://{os.urandom(6).hex()}"
        self._top: _Folder = {}
        self._lock = threading.Lock()

    def read(self, key: str) -> bytes:
        with self._lock:
            file = self._file(key)
            if file is None:
                raise fault(errno.ENOENT)
            return bytes(file.data)

    def write_many(self, files: Mapping[str, bytes]) -> None:
        with self._lock:
            for key, data in files.items():
                self._put(key, data)

    def append(self, key: str, data: bytes) -> None:
        with self._lock:
            if file := self._file(key):
                file.data += data
                file.modified = time.time()
            else:
                self._put(key, data)

    def stat(self, key: str) -> Entry | None:
        with self._lock:
            node = self._find(key)
            return None if node is None else _entry(key.rpartition("/")[2], node)

    def scan(self, key: str) -> list[Entry]:
        with self._lock:
            node = self._find(key)
            return [_entry(*child) for child in node.items()] if isinstance(node, dict) else []

    def delete(self, key: str) -> None:
        with self._lock:
            if self._file(key):
                folder, name = self._parent(key)
                del folder[name]

    def erase(self, key: str) -> None:
        with self._lock:
            if self._find(key) is not None:
                folder, name = self._parent(key)
                del folder[name]

    def _find(self, key: str) -> _File | _Folder | None:
        node: _File | _Folder | None = self._top
        for name in filter(None, key.split("/")):
            node = node.get(name) if isinstance(node, dict) else None
        return node

    def _file(self, key: str) -> _File | None:
        node = self._find(key)
        if isinstance(node, dict):
            raise fault(errno.EISDIR)
        return node

    def _parent(self, key: str) -> tuple[_Folder, str]:
        """The folder that holds `key`, created if need be, and the name within it."""
        *parents, name = key.split("/")
        folder = self._top
        for parent in parents:
            child = folder.setdefault(parent, {})
            if not isinstance(child, dict):
                raise fault(errno.ENOTDIR)
            folder = child
        return folder, name

    def _put(self, key: str, data: bytes) -> None:
        self._file(key)  # refuses a folder
        folder, name = self._parent(key)
        folder[name] = _File(bytearray(data))


def _entry(name: str, node: _File | _Folder) -> Entry:
    return Entry(name, True) if isinstance(node, dict) else Entry(name, False, len(node.data), node.modified)
