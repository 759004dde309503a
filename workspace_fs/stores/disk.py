"""A store in a folder, which no key can leave."""

import errno
import os
import shutil
import stat
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from workspace_fs.errors import BadPathError
from workspace_fs.paths import CACHE_NAME, is_under, looks_like_cache
from workspace_fs.search.index import Index
from workspace_fs.search.sqlite import SqliteIndex
from workspace_fs.stores.base import Entry, Store, is_event_log
from workspace_fs.stores.durable import TEMP_NAME, make_folder, open_descriptor, opened, replace_files, write_all
from workspace_fs.stores.layout import LAYOUT_CONTENT, LAYOUT_FILE, LAYOUT_KEY, check_layout

INDEX_FILE = ".index.sqlite"
_SETTLED_SECONDS = 2.0  # the coarsest clock of a file system
_IGNORE_ALL = b"*\n"


class DiskStore(Store):
    """A file for each key."""

    def __init__(self, root: str) -> None:
        root = os.path.expanduser(root)
        if not os.path.isabs(root):
            # Reads no disk, but event-loop monitors flag `getcwd` and `abspath` by name.
            root = os.path.join(os.fsdecode(os.getcwdb()), root)
        self.location = os.path.normpath(root)
        self._layout_checked = False

    def read(self, key: str) -> bytes:
        with open(key, "rb", buffering=0, opener=self._open_file) as file:
            return file.read()

    async def aread(self, key: str) -> bytes:
        import aiofiles  # brings in asyncio, which sync callers never need

        # aiofiles calls the opener in its worker thread, so the guards do not block the loop either.
        async with aiofiles.open(key, "rb", buffering=0, opener=self._open_file) as file:
            return await file.read()

    def write_many(self, files: Mapping[str, bytes]) -> None:
        paths = self._locate_all(files)
        contents = {paths[key]: data for key, data in files.items()}
        modes = {
            path: mode
            for key, path in paths.items()
            if not is_under(key, CACHE_NAME) and (mode := _mode_to_keep(path)) is not None
        }
        try:
            replace_files(contents, modes)
        except FileNotFoundError:
            self._make_parents(paths)
            replace_files(contents, modes)

    def append(self, key: str, data: bytes) -> None:
        path, is_log = self._locate(key), is_event_log(key)
        try:
            _append(path, data, is_log)
        except FileNotFoundError:
            self._make_parents({key: path})
            _append(path, data, is_log)

    def stat(self, key: str) -> Entry | None:
        try:
            return _entry(key.rpartition("/")[2], os.stat(self._locate(key)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def scan(self, key: str) -> list[Entry]:
        try:
            with os.scandir(self._locate(key)) as children:
                return [entry for child in children if (entry := self._listed(key, child))]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def delete(self, key: str) -> None:
        self._locate(key)
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(self._join(key))  # a link goes, not its target

    def erase(self, key: str) -> None:
        path = self._locate(key)
        for is_last_try in (False, False, False, True):  # a search may add or remove its index's files meanwhile
            if os.path.lexists(path):
                shutil.rmtree(path, ignore_errors=not is_last_try)  # follows no link

    def leftovers(self, key: str) -> list[Entry]:
        try:
            names = os.listdir(self._locate(key))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [entry for name in names if TEMP_NAME.fullmatch(name) and (entry := self.stat(f"{key}/{name}"))]

    def index(self, area: str) -> Index:
        return SqliteIndex(self._locate(f"{area}/{INDEX_FILE}"))

    def stamp(self, key: str) -> str | None:
        try:
            status = os.stat(self._locate(key))
        except (FileNotFoundError, NotADirectoryError):
            return "absent"
        # A second change within one tick of the clock would leave the same time.
        settled = time.time() - status.st_mtime > _SETTLED_SECONDS
        return f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}" if settled else None

    def _open_file(self, key: str, flags: int) -> int:
        """An `opener` for `open` that takes a key, and opens only a regular file that does not escape."""
        descriptor = open_descriptor(self._locate(key), flags)
        try:
            _require_file(os.fstat(descriptor).st_mode)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    def _listed(self, folder: str, child: os.DirEntry[str]) -> Entry | None:
        if TEMP_NAME.fullmatch(child.name) or _is_a_cache(child.path):
            return None
        if child.name.startswith(INDEX_FILE) and is_under(folder, CACHE_NAME):
            return None
        try:
            if not child.is_symlink():
                return _entry(child.name, child.stat())
            target = self.stat(f"{folder}/{child.name}".lstrip("/"))
        except (OSError, BadPathError):  # deleted meanwhile, or a link that may not be followed
            return None
        return target if target and not target.is_folder else None  # linked folders can form cycles

    def _join(self, key: str) -> str:
        # Not `os.path.join`, where a key such as "C:" would replace the root.
        return self.location + os.sep + key.replace("/", os.sep)

    def _locate(self, key: str) -> str:
        """The real path of a key, once it is known not to escape."""
        if not is_under(key, CACHE_NAME):
            return self._locate_project_file(key)
        names = key.split("/")
        for depth in range(1, len(names) + 1):
            if os.path.islink(self._join("/".join(names[:depth]))):
                raise BadPathError("the cache may not hold symbolic links")
        self._check_layout()
        return self._join(key)

    def _locate_all(self, keys: Iterable[str]) -> dict[str, str]:
        """Check each cache folder once. Its files need no check: a rename replaces a link."""
        paths, checked = {}, set()
        for key in keys:
            folder = key.rpartition("/")[0]
            paths[key] = self._join(key) if folder in checked else self._locate(key)
            if is_under(folder, CACHE_NAME):
                checked.add(folder)
        return paths

    def _locate_project_file(self, key: str) -> str:
        root, path = os.path.realpath(self.location), os.path.realpath(self._join(key))
        ancestor = path
        while ancestor != root:
            parent, name = os.path.split(ancestor)
            if parent == ancestor:
                raise BadPathError("a symbolic link leads out of the workspace")
            if (parent == root and looks_like_cache(name)) or _is_a_cache(ancestor):
                raise BadPathError("it leads into a workspace's cache")
            ancestor = parent
        return path

    def _check_layout(self) -> None:
        if self._layout_checked:
            return
        try:
            with open(self._join(LAYOUT_KEY), "rb") as file:
                check_layout(file.read(32))
        except (FileNotFoundError, NotADirectoryError):
            return
        self._layout_checked = True

    def _make_parents(self, paths: Mapping[str, str]) -> None:
        if make_folder(self.location):
            replace_files({self._join(".gitignore"): _IGNORE_ALL}, {})
        if any(is_under(key, CACHE_NAME) for key in paths):
            self._make_cache()
        for folder in set(map(os.path.dirname, paths.values())):
            make_folder(folder)

    def _make_cache(self) -> None:
        make_folder(self._join(CACHE_NAME))
        contents = {".gitignore": _IGNORE_ALL, LAYOUT_FILE: LAYOUT_CONTENT}
        files = {self._join(f"{CACHE_NAME}/{name}"): data for name, data in contents.items()}
        replace_files({path: data for path, data in files.items() if not os.path.exists(path)}, {})


def _is_a_cache(path: str) -> bool:
    """Also true of another workspace's cache, as when `./.agent-workspace` lies in a project folder."""
    return looks_like_cache(os.path.basename(path)) and os.path.exists(os.path.join(path, LAYOUT_FILE))


def _append(path: str, data: bytes, is_log: bool) -> None:
    with opened(path, os.O_RDWR | os.O_CREAT | os.O_APPEND) as descriptor:
        # Any writer may have been killed, or run out of space, in mid-line. That must not spoil the next record.
        torn = is_log and _ends_in_mid_line(descriptor)
        write_all(descriptor, b"\n" + data if torn else data)


def _ends_in_mid_line(descriptor: int) -> bool:
    os.lseek(descriptor, max(os.fstat(descriptor).st_size - 1, 0), os.SEEK_SET)
    return os.read(descriptor, 1) not in (b"", b"\n")


def _mode_to_keep(path: str) -> int | None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return None
    _require_file(mode)
    if not os.access(path, os.W_OK):  # a rename would replace it regardless
        raise PermissionError(errno.EACCES, "The file is read-only")
    return mode


def _require_file(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(mode):
        raise BadPathError("it is not a regular file")


def _entry(name: str, status: os.stat_result) -> Entry | None:
    if stat.S_ISDIR(status.st_mode):
        return Entry(name, True)
    return Entry(name, False, status.st_size, status.st_mtime) if stat.S_ISREG(status.st_mode) else None
