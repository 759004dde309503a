"""Text files under `/workspace`, with a cache that is private to each thread."""

import builtins
import logging
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, Union

from workspace_fs.errors import BadPathError, CorruptFileError, MissingFileError, WorkspaceError
from workspace_fs.paths import (
    CACHE,
    CACHE_NAME,
    EVENTS,
    ROOT,
    THREAD_ID,
    content_name,
    contradicts_name,
    is_under,
    looks_like_cache,
    normalise,
    thread_id_record,
)
from workspace_fs.search import engine
from workspace_fs.search.embedder import Embedder, Embeddings
from workspace_fs.search.index import STORED_TEXT_FOLDERS, Index
from workspace_fs.search.query import Action, Hit, Moment, Query
from workspace_fs.stores.base import Entry, Store
from workspace_fs.stores.disk import DiskStore
from workspace_fs.stores.memory import MemoryStore
from workspace_fs.stores.objects import completed
from workspace_fs.stores.servers import open_server
from workspace_fs.text import decode, encode

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

_SHARED = "shared"  # no thread's area has this name: theirs end in a hash
_THREADS = f"{CACHE_NAME}/threads"
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.:_-]+)://")
# libpq's key=value form, or a URL that a stray space, a quote or `Path` has spoilt
_SERVER_ADDRESS = re.compile(
    r"(?i)^\s*(host|hostaddr|port|dbname|user|service)\s*=|password\s*="
    r"|:/+[^/:]*:[^/]*@|^[\s'\"]*(postgres|postgresql|seekdb|s3):[/\\]"
)

logger = logging.getLogger("workspace_fs")


class FileInfo(NamedTuple):
    """One file of a listing."""

    path: str
    size: int  # bytes
    modified: float  # seconds since the epoch


class Workspace:
    """One thread's view of a store. Get one from `open_workspace`.

    `/workspace/.cache` is the thread's own area; other paths are project files, common to all
    threads. Every fault is a `WorkspaceError`: a `MissingFileError`, `BadPathError` or `CorruptFileError` where
    one applies. A path has up to 1,024 characters, with no backslash or control character, and a relative one is
    under `/workspace`. Text is UTF-8, with no newline translation.

    `aread`, `awrite`, `aexists`, `alist`, `adelete` and `asearch` are their namesakes, off the event loop.
    """

    def __init__(
        self, store: Store, area: str = _SHARED, *, private_files: bool = False, embedder: Embedder | None = None
    ) -> None:
        self._store = completed(store)
        self._embedder = embedder
        self._area = area
        self._private_files = private_files
        self._thread_id: str | None = None

    def __repr__(self) -> str:
        return f"Workspace({self.location!r}, area={self.area!r})"

    @property
    def location(self) -> str:
        """Names the store, with no password. It is equal for all views of one store."""
        return self._store.location

    @property
    def area(self) -> str:
        """The name of this view's part of the cache."""
        return self._area

    @property
    def is_shared(self) -> bool:
        """Whether this is the area of runs that have no thread id."""
        return self._area == _SHARED

    def for_thread(self, thread_id: object | None, *, private_files: bool = False) -> "Workspace":
        """A thread's view. `None` gives the area of runs with no thread id.

        With `private_files`, its project files are kept in its area too, as by `file_tools(private_files=True)`.
        """
        area = _SHARED if thread_id is None else content_name(str(thread_id), str(thread_id))
        view = Workspace(self._store, area, private_files=private_files, embedder=self._embedder)
        view._thread_id = None if thread_id is None else str(thread_id)
        return view

    def areas(self) -> list["Workspace"]:
        """A view of every area that holds data. For operators: it crosses the thread boundary."""
        views = (Workspace(self._store, name, embedder=self._embedder) for name in [_SHARED, *self._area_names()])
        return [view for view in views if any(view._walk(CACHE))]

    def read(self, path: str) -> str:
        """A file's text. A file named after its content is checked against that name."""
        path = normalise(path)
        with self._read_faults(path):
            return _checked_text(path, self._store.read(self._key(path)))

    def write(self, path: str, text: str) -> None:
        """Create or replace a file, atomically and durably."""
        self.write_many({path: text})

    def write_many(self, files: Mapping[str, str]) -> None:
        """Write files that become visible in order and are all durable on return."""
        if not files:
            return
        others = f" and {len(files) - 1} more" if len(files) > 1 else ""
        contents = {self._file_key(normalise(path)): encode(text) for path, text in files.items()}
        with self._faults("write", normalise(next(iter(files))) + others):
            self._record_thread_id(contents)
            self._store.write_many(contents)

    def append(self, path: str, text: str) -> None:
        """Add to a file in one piece, even with other writers. It is not synced to disk."""
        path = normalise(path)
        key = self._file_key(path)
        with self._faults("append to", path):
            self._record_thread_id([key])
            self._store.append(key, encode(text))

    def exists(self, path: str) -> bool:
        """Whether there is a file, not a folder, at `path`."""
        entry = self._stat(normalise(path))
        return entry is not None and not entry.is_folder

    def list(self, folder: str) -> builtins.list[FileInfo]:
        """All files below a folder, sorted by path. Listing `/workspace` leaves the cache out."""
        return sorted(self._walk(normalise(folder)))

    def leftovers(self) -> builtins.list[FileInfo]:
        """What unfinished writes have left in this area. `delete` removes one, but a recent one may be in use."""
        found, folders = [], [CACHE]
        while folders:
            folder = folders.pop()
            folders += [f"{folder}/{entry.name}" for entry in self._scan(folder) if entry.is_folder]
            with self._faults("list", folder):
                entries = self._store.leftovers(self._key(folder))
            found += [FileInfo(f"{folder}/{entry.name}", entry.size, entry.modified) for entry in entries]
        return sorted(found)

    def delete(self, path: str) -> None:
        """Remove a file. One that is already gone is no error."""
        path = normalise(path)
        key = self._file_key(path)
        with self._faults("delete", path):
            self._store.delete(key)
        if path.rpartition("/")[0] in (*STORED_TEXT_FOLDERS, EVENTS):
            self._unindex(path)

    def search(
        self,
        query: str = "",
        *,
        path: str | None = None,
        tool: str | None = None,
        action: Action | None = None,
        role: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        related_to: str | None = None,
        within: Collection[str] | None = None,
        limit: int = 10,
    ) -> builtins.list[Hit]:
        """This area's stored text that best fits `query`. With no query, its actions, newest first.

        There is no query syntax. With no query but `role` or `within`, the hits are stored chunks.

        `path` is a project file or folder that a tool call named. Whole names match anywhere: `src/auth` finds
        `/repo/src/auth/a.py`, not `src/author.py`. The action `changed` includes `created`. `related_to` is a stored or
        project file, and `within` are stored files. A time is a `datetime`, or a `timedelta` before now. Calls and
        their times come from the event log; without it, a hit has only its file's time. See docs/search.md.
        """
        return engine.search(self, Query(query, path, tool, action, role, since, until, related_to, within, limit))

    async def asearch(self, query: str = "", **filters: Any) -> builtins.list[Hit]:
        return await self._store.run(partial(self.search, query, **filters))

    async def aread(self, path: str) -> str:
        path = normalise(path)
        with self._read_faults(path):
            data = await self._store.aread(self._key(path))
            return await self._store.run(_checked_text, path, data)  # hashing a large file would stall the loop

    async def awrite(self, path: str, text: str) -> None:
        await self._store.run(self.write, path, text)

    async def aexists(self, path: str) -> bool:
        return await self._store.run(self.exists, path)

    async def alist(self, folder: str) -> builtins.list[FileInfo]:
        return await self._store.run(self.list, folder)

    async def adelete(self, path: str) -> None:
        await self._store.run(self.delete, path)

    # The rest is for this package only, and takes normalised paths.

    def _area_names(self) -> builtins.list[str]:
        with self._faults("list", CACHE):
            return sorted(entry.name for entry in self._store.scan(_THREADS) if entry.is_folder)

    def _stat(self, path: str) -> Entry | None:
        with self._faults("look for", path):
            return self._store.stat(self._key(path))

    def _record_thread_id(self, keys: Collection[str]) -> None:
        """Private files may be all that a thread has, and erasing by prefix must find them."""
        is_private = self._private_files and any(is_under(key, self._key(ROOT)) for key in keys)
        if is_private and self._thread_id is not None and not self._store.stat(self._key(THREAD_ID)):
            self._store.write_many({self._key(THREAD_ID): thread_id_record(self._thread_id).encode()})

    def _stamp(self, folder: str) -> str | None:
        with self._faults("list", folder):
            return self._store.stamp(self._key(folder))

    def _index(self) -> Index:
        return self._store.index(self._key(CACHE))

    def _unindex(self, path: str) -> None:
        try:
            self._index().drop([path])
        except (OSError, WorkspaceError) as error:
            logger.warning("The search index may hold the text of %s until the next search: %s", path, error)

    def _scan(self, folder: str) -> builtins.list[Entry]:
        with self._faults("list", folder):
            entries = self._store.scan(self._key(folder))
        return sorted(entry for entry in entries if not (folder == ROOT and looks_like_cache(entry.name)))

    def _walk(self, folder: str) -> Iterator[FileInfo]:
        folders = [folder]
        while folders:
            parent = folders.pop()
            for entry in self._scan(parent):
                if entry.is_folder:
                    folders.append(f"{parent}/{entry.name}")
                else:
                    yield FileInfo(f"{parent}/{entry.name}", entry.size, entry.modified)

    def _key(self, path: str) -> str:
        area = f"{CACHE_NAME}/{_SHARED}" if self.is_shared else f"{_THREADS}/{self._area}"
        if is_under(path, CACHE):
            return area + path.removeprefix(CACHE)
        relative = path.removeprefix(ROOT)
        return f"{area}/files{relative}" if self._private_files else relative.lstrip("/")

    def _file_key(self, path: str) -> str:
        if path in (ROOT, CACHE):
            raise BadPathError(f"{path} is a folder, not a file.")
        return self._key(path)

    @contextmanager
    def _faults(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror or error
            raise WorkspaceError(f"Cannot {action} {path} in {self.location}: {cause}.") from error
        except WorkspaceError as error:
            raise type(error)(f"Cannot {action} {path} in {self.location}: {error}.") from None

    @contextmanager
    def _read_faults(self, path: str) -> Iterator[None]:
        with self._faults("read", path):
            try:
                yield
            except (FileNotFoundError, NotADirectoryError):
                raise MissingFileError("no such file") from None


def _checked_text(path: str, data: bytes) -> str:
    if contradicts_name(path, data):
        raise CorruptFileError("it is corrupt: its content does not match the hash in its name")
    try:
        return decode(data)
    except UnicodeDecodeError as error:
        raise CorruptFileError(f"it is binary or not UTF-8 (at byte {error.start})") from None


WorkspaceLike: TypeAlias = Union[str, os.PathLike[str], Workspace, Store, "BaseStore"]


def open_workspace(location: WorkspaceLike, *, embeddings: Embeddings | Literal["local"] | None = None) -> Workspace:
    """Open a folder, a `file`, `postgresql`, `seekdb`, `s3` or `memory` URL, a LangGraph `BaseStore` or a `Store`.

    Nothing is created until a write. Each `memory://` is a new, empty store, so pass the result around to share it.
    With `embeddings`, any LangChain `Embeddings` or "local", search also goes by meaning. A query then
    gets the nearest chunks even if none is relevant, and vectors are made again when the model changes.
    """
    workspace = location if isinstance(location, Workspace) else _open(location)
    if embeddings is None:
        return workspace
    store, area, private_files = workspace._store, workspace._area, workspace._private_files
    view = Workspace(store, area, private_files=private_files, embedder=Embedder(embeddings))
    view._thread_id = workspace._thread_id
    return view


def open_whole(location: WorkspaceLike) -> Workspace:
    """For whatever picks a view by each run's thread id, and so would silently ignore one that it was given."""
    workspace = open_workspace(location)
    if not workspace.is_shared or workspace._private_files:
        raise ValueError(
            "Pass the whole workspace, not a view from for_thread: the thread_id in each run's config chooses the "
            "thread. For private project files, use file_tools(workspace, private_files=True)."
        )
    return workspace


def _open(location: object) -> Workspace:
    if isinstance(location, Store):
        return Workspace(location)
    if not isinstance(location, str | os.PathLike):
        # Imported here because LangGraph is slow to import.
        from langgraph.store.base import BaseStore

        from workspace_fs.stores.langgraph_store import LangGraphStore

        if isinstance(location, BaseStore):
            return Workspace(LangGraphStore(location))
        raise TypeError(f"A workspace is a path, a URL, a store or a Workspace, not {type(location).__name__}.")
    text = os.fspath(location)
    if text == "memory://":
        return Workspace(MemoryStore())
    if url := _URL.match(text):
        if store := open_server(url[1].lower(), text):
            return Workspace(store)
        text = _path_of_url(url[1].lower(), text[url.end() :])
    elif _SERVER_ADDRESS.search(text):  # as a folder's name, its password would be printed and put on disk
        raise WorkspaceError(
            "This workspace looks like a connection string. Give a server as a URL string: "
            "postgresql://user:password@host:5432/database. For a folder of that name, use file:///absolute/path."
        )
    if not text or "\0" in text:
        raise BadPathError("The workspace's folder name is empty or has a NUL. The current folder is '.'.")
    return Workspace(DiskStore(text))


def _path_of_url(scheme: str, rest: str) -> str:
    # Only the scheme is ever echoed: the rest may hold a password.
    host, slash, path = rest.partition("/")
    if scheme != "file" or host not in ("", "localhost"):
        raise WorkspaceError(
            f"Cannot open this {scheme}:// workspace. Use a folder, file:///absolute/path, postgresql://, seekdb://, "
            "s3:// or just memory://."
        )
    from urllib.request import url2pathname  # slow to import

    return url2pathname(slash + path)
