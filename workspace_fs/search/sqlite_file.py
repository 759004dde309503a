"""Opening the SQLite database of an index, and starting afresh when it is of no use."""

import os
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from workspace_fs.errors import WorkspaceError
from workspace_fs.search.index import INDEX_VERSION

_WAIT_SECONDS = 5.0
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_SCHEMA = """
CREATE TABLE sources (folder TEXT, path TEXT, version TEXT, PRIMARY KEY (folder, path)) WITHOUT ROWID;
CREATE TABLE chunks (id INTEGER PRIMARY KEY, digest TEXT UNIQUE, text TEXT, terms BLOB);
CREATE VIRTUAL TABLE words USING fts5(terms, content='', tokenize=ascii);
CREATE TABLE places (
    chunk INTEGER, path TEXT, "offset" INTEGER, start_char INTEGER, time REAL, link TEXT,
    role TEXT, message INTEGER, previous TEXT
);
CREATE INDEX places_chunk ON places (chunk);
CREATE INDEX places_path ON places (path);
CREATE INDEX places_link ON places (link);
CREATE INDEX places_message ON places (message) WHERE message IS NOT NULL;
CREATE TABLE events (
    source TEXT, number INTEGER, link TEXT, call TEXT, time REAL, session TEXT, step INTEGER,
    thread TEXT, agent TEXT, tool TEXT, action TEXT, subject TEXT, PRIMARY KEY (source, number)
);
CREATE INDEX events_link ON events (link);
CREATE INDEX events_call ON events (call);
CREATE INDEX events_time ON events (time);
CREATE TABLE vectors (chunk INTEGER PRIMARY KEY, model TEXT, vector BLOB);
CREATE INDEX vectors_model ON vectors (model);
CREATE TABLE state (words_stale INTEGER);
INSERT INTO state VALUES (0)
"""


_creating = threading.Lock()


class Database:
    """A file, or memory if `path` is None.

    One on a file lasts for a search, so thousands of threads hold no descriptors, and a fork or a
    deleted file needs no care.
    """

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self.size = 0
        self.is_discarded = False

    def exists(self) -> bool:
        return os.path.exists(self._path) if self._path else self._db is not None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self.is_discarded:
                raise WorkspaceError("the search index was discarded")
            try:
                with self._db or self._connect() as db:
                    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield db
                    if write:
                        (self.size,) = db.execute(_SIZE).fetchone()
            except (sqlite3.Error, zlib.error) as error:
                self._recover(error)
                raise WorkspaceError(f"the search index failed: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        if self._path:
            # SQLite would make the file readable by all. Closing a descriptor drops the whole process's locks
            # on its file, so an existing one is never opened here, and none connects before a new one is closed.
            with _creating, suppress(FileExistsError):
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        self._db = sqlite3.connect(
            self._path or ":memory:", timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, self._db.close).atexit = False
        _prepare(self._db)
        return self._db

    def _recover(self, error: Exception) -> None:
        if self._db:
            self._db.close()
        self._db = None
        if self._path and getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGED:
            for file in (f"{self._path}-journal", self._path):
                with suppress(FileNotFoundError):
                    os.unlink(file)


def _prepare(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA secure_delete = ON")
    if _version(db) == INDEX_VERSION:
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        version = _version(db)  # another process may have been quicker
        if version == 0:
            for statement in _SCHEMA.split(";"):
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {INDEX_VERSION}")
        elif version != INDEX_VERSION:
            raise sqlite3.DatabaseError(f"it has version {version}")  # with no code, it counts as damage


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
