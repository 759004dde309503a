"""Appends, and the rules of folders, for a store that only puts and gets whole values."""

import errno
import os
import re
import time
from collections.abc import Mapping

from workspace_fs.errors import BadPathError
from workspace_fs.search.index import Index
from workspace_fs.stores.base import Entry, Store, ancestors, fault, is_event_log
from workspace_fs.stores.layout import LAYOUT_CONTENT, LAYOUT_KEY, check_layout

_APPENDED = ".appended~"  # ends the name of the folder that holds a file's additions
_NAMED_BY_CONTENT = re.compile(r"\.cache/(?:shared|threads/[^/]+)/(?!files/)[a-z_]+/\w+_[0-9a-f]{16}\.(?:txt|json)")


def completed(store: Store) -> Store:
    return ObjectFiles(store) if type(store).append is Store.append else store


class ObjectFiles(Store):
    """A file is its value, if it has one, followed by its additions in the order of their times.

    Each addition has a key of its own, so that writers need no lock and rewrite nothing.
    """

    def __init__(self, objects: Store) -> None:
        self.location = objects.location
        self._objects = objects
        self._last_time = 0
        self._has_layout: bool | None = None

    def read(self, key: str) -> bytes:
        self._check_layout()
        added = self._objects.read_many(self._addition_keys(key))
        try:
            data = self._objects.read(key)
        except FileNotFoundError:
            if not added:
                self._refuse_folder(key)
                raise
            data = b""
        if added and is_event_log(key) and data[-1:] not in (b"", b"\n"):
            data += b"\n"  # a log copied from a disk can be torn, which must not spoil the next record
        return b"".join([data, *added])

    def write_many(self, files: Mapping[str, bytes]) -> None:
        self._check_layout()
        for key in files:
            self._check_place(key)
        replaced = [addition for key in files for addition in self._addition_keys(key)]
        self._write(files)
        for addition in replaced:
            self._objects.delete(addition)

    def append(self, key: str, data: bytes) -> None:
        if _NAMED_BY_CONTENT.fullmatch(key):
            raise BadPathError("a file that is named after its content cannot grow")
        self._check_layout()
        self._check_place(key)
        self._last_time = now = max(time.time_ns(), self._last_time + 1)  # a clock can stand still or step back
        self._write({f"{key}{_APPENDED}/{now:020}-{os.urandom(6).hex()}": data})

    def stat(self, key: str) -> Entry | None:
        self._check_layout()
        return _joined(key.rpartition("/")[2], self._objects.stat(key), self._additions(key))

    def scan(self, key: str) -> list[Entry]:
        self._check_layout()
        entries: dict[str, Entry | None] = {entry.name: entry for entry in self._objects.scan(key)}
        for name in [name.removesuffix(_APPENDED) for name in entries if name.endswith(_APPENDED)]:
            del entries[name + _APPENDED]
            entries[name] = _joined(name, entries.get(name), self._additions(f"{key}/{name}".lstrip("/")))
        return list(filter(None, entries.values()))

    def delete(self, key: str) -> None:
        self._check_layout()
        self._refuse_folder(key)
        for part in [*reversed(self._addition_keys(key)), key]:
            self._objects.delete(part)

    def erase(self, key: str) -> None:
        self._check_layout()
        self._objects.erase(key)

    def index(self, area: str) -> Index:
        return self._objects.index(area)

    def stamp(self, key: str) -> str | None:
        return self._objects.stamp(key)

    def _check_layout(self) -> None:
        """Once for each opening, since it costs a request."""
        if self._has_layout is None:
            try:
                check_layout(self._objects.read(LAYOUT_KEY))
                self._has_layout = True
            except FileNotFoundError:
                self._has_layout = False

    def _write(self, files: Mapping[str, bytes]) -> None:
        if not self._has_layout:
            self._objects.write_many({LAYOUT_KEY: LAYOUT_CONTENT})
            self._has_layout = True
        self._objects.write_many(files)

    def _additions(self, key: str) -> list[Entry]:
        return [] if not key or _NAMED_BY_CONTENT.fullmatch(key) else self._objects.scan(key + _APPENDED)

    def _addition_keys(self, key: str) -> list[str]:
        return sorted(f"{key}{_APPENDED}/{entry.name}" for entry in self._additions(key))

    def _refuse_folder(self, key: str) -> None:
        if not _is_ours(key) and (entry := self._objects.stat(key)) and entry.is_folder:
            raise fault(errno.EISDIR)

    def _check_place(self, key: str) -> None:
        if f"{_APPENDED}/" in f"{key}/":
            raise BadPathError(f"names that end in {_APPENDED} are reserved")
        if _is_ours(key):
            return
        self._refuse_folder(key)
        for folder in ancestors(key):
            if entry := self.stat(folder):
                if entry.is_folder:
                    return
                raise fault(errno.ENOTDIR)


def _is_ours(key: str) -> bool:
    """No folder can be in the way of these, so a model call spends no request on looking."""
    return is_event_log(key) or bool(_NAMED_BY_CONTENT.fullmatch(key))


def _joined(name: str, entry: Entry | None, additions: list[Entry]) -> Entry | None:
    if not additions:
        return entry
    parts = [entry, *additions] if entry else additions
    return Entry(name, False, sum(part.size for part in parts), max(part.modified for part in parts))
