"""A store in the tables of a database server."""

import errno
import hashlib
import itertools
import secrets
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import partial

from workspace_fs.search.index import Index
from workspace_fs.stores.base import Entry, Store, ancestors, fault, is_event_log
from workspace_fs.stores.sql_database import Database, Row, Session
from workspace_fs.stores.sql_schema import hashed

PART_BYTES = 256 * 1024  # far below any server's limit on a packet or a value
_FILES_PER_TRANSACTION = 200
_ENTRIES = "SELECT name, is_folder, size, modified FROM @entries"
# One statement, so that it sees one state of the file.
_READ = """
SELECT -1 AS start, NULL AS data, is_folder, size FROM @entries WHERE id = %s
UNION ALL SELECT p.start, p.data, NULL, NULL FROM @entries e JOIN @parts p ON p.content = e.content WHERE e.id = %s
UNION ALL SELECT start, data, NULL, NULL FROM @appends WHERE entry = %s"""
_ENDS_IN_MID_LINE = """
SELECT 1 FROM @parts WHERE content = %s AND start + length(data) = %s AND substr(data, length(data)) <> %s"""


class SqlStore(Store):
    """Files as rows, with equal content stored once."""

    def __init__(self, database: Database) -> None:
        self.location = database.location
        self._database = database

    def read(self, key: str) -> bytes:
        rows = self._select(_READ, *[hashed(key)] * 3)
        if not rows:
            raise fault(errno.ENOENT)
        (_, _, is_folder, size), *pieces = sorted(rows, key=lambda row: row[0])
        if is_folder:
            raise fault(errno.EISDIR)
        data = b"".join(piece[1] for piece in pieces)
        if len(data) != size:
            raise OSError(errno.EIO, f"its rows hold {len(data)} bytes, not the {size} that were written")
        return data

    def write_many(self, files: Mapping[str, bytes]) -> None:
        remaining = iter(files.items())
        while batch := dict(itertools.islice(remaining, _FILES_PER_TRANSACTION)):
            self._database.write(partial(self._replace, batch))

    def append(self, key: str, data: bytes) -> None:
        self._database.write(partial(self._append, key, data, secrets.token_hex(12)))

    def stat(self, key: str) -> Entry | None:
        if not key:
            return Entry("", True)
        return next(map(_entry, self._select(f"{_ENTRIES} WHERE id = %s", hashed(key))), None)

    def scan(self, key: str) -> list[Entry]:
        return [_entry(row) for row in self._select(f"{_ENTRIES} WHERE parent = %s", hashed(key))]

    def delete(self, key: str) -> None:
        if entry := self.stat(key):
            if entry.is_folder:
                raise fault(errno.EISDIR)
            self._database.write(partial(self._delete, hashed(key)))

    def erase(self, key: str) -> None:
        if self._database.read(lambda db: True, False):  # a write would create the tables
            self._database.write(partial(self._erase, key))

    def index(self, area: str) -> Index:
        return self._database.index(area)

    def stamp(self, key: str) -> str | None:
        rows = self._select("SELECT count(*), sum(revision) FROM @entries WHERE parent = %s", hashed(key))
        return "{} {}".format(*rows[0]) if rows else None

    def set_modified(self, times: Mapping[str, float]) -> None:
        statement = "UPDATE @entries SET modified = %s, revision = %s WHERE id = %s"
        self._database.write(lambda db: [db.run(statement, times[key], _revision(), hashed(key)) for key in times])

    def _select(self, query: str, *values: object) -> list[Row]:
        return self._database.read(lambda db: db.rows(query, *values), [])

    def _replace(self, files: Mapping[str, bytes], db: Session) -> None:
        old = self._claim(db, files)
        contents = {key: hashlib.sha256(data).hexdigest() for key, data in files.items()}
        uses = Counter(contents.values())
        uses.subtract(content for content, _ in old.values() if content)
        new = self._count_uses(db, uses)
        for content, data in {contents[key]: data for key, data in files.items() if contents[key] in new}.items():
            db.insert("@parts", ((content, start, part) for start, part in _parts(data)))
        db.delete("@appends", "entry", [entry for entry, (_, size) in old.items() if size])
        db.insert(
            "@entries",
            ((*_names(key), False, contents[key], len(data), time.time(), _revision()) for key, data in files.items()),
            self._database.on_conflict("id", content="{new}", size="{new}", modified="{new}", revision="{new}"),
        )

    def _append(self, key: str, data: bytes, token: str, db: Session) -> None:
        entry = hashed(key)
        content, size = (self._lock(db, [entry]) or self._claim(db, [key]))[entry]
        if db.rows("SELECT 1 FROM @appends WHERE entry = %s AND token = %s", entry, f"{token}.0"):
            return  # an earlier try committed, and its answer was lost
        if content and is_event_log(key) and db.rows(_ENDS_IN_MID_LINE, content, size, b"\n"):
            data = b"\n" + data  # a log copied from a disk can be torn, which must not spoil the next record
        db.insert("@appends", ((entry, f"{token}.{start}", size + start, part) for start, part in _parts(data)))
        statement = "UPDATE @entries SET size = %s, modified = %s, revision = %s WHERE id = %s"
        db.run(statement, size + len(data), time.time(), _revision(), entry)

    def _delete(self, entry: str, db: Session) -> None:
        for content, _ in self._lock(db, [entry]).values():
            self._count_uses(db, {content: -1} if content else {})
            db.delete("@appends", "entry", [entry])
            db.delete("@entries", "id", [entry])

    def _erase(self, key: str, db: Session) -> None:
        self._database.index(key).erase(db)
        top = hashed(key)
        query = f"SELECT id, is_folder, content FROM @entries WHERE parent {self._database.any_of} FOR UPDATE"
        entries, folders, uses = [top], [top], Counter[str]()
        while folders:
            rows = db.rows(query, folders)
            entries += [row[0] for row in rows]
            folders = [row[0] for row in rows if row[1]]
            uses.subtract(row[2] for row in rows if row[2])
        self._count_uses(db, uses)  # content that another file has stays
        db.delete("@appends", "entry", entries)
        db.delete("@entries", "id", entries)

    def _claim(self, db: Session, keys: Collection[str]) -> dict[str, Row]:
        """Lock files, first creating those that are missing."""
        self._make_folders(db, {folder for key in keys for folder in ancestors(key)})
        self._add_entries(db, keys, is_folder=False)
        return self._lock(db, [hashed(key) for key in keys])

    def _lock(self, db: Session, entries: list[str]) -> dict[str, Row]:
        """The content and size of each file that exists, which none can change until the transaction ends."""
        query = f"SELECT id, is_folder, content, size FROM @entries WHERE id {self._database.any_of} FOR UPDATE"
        rows = db.rows(query, entries)
        if any(row[1] for row in rows):
            raise fault(errno.EISDIR)
        return {row[0]: row[2:] for row in rows}

    def _make_folders(self, db: Session, folders: set[str]) -> None:
        """Folders go only when their thread is erased, so those that exist need no lock."""
        if not folders:
            return
        query = f"SELECT id FROM @entries WHERE is_folder AND id {self._database.any_of}"
        ids = {hashed(folder): folder for folder in folders}
        if missing := ids.keys() - {row[0] for row in db.rows(query, list(ids))}:
            self._add_entries(db, [ids[entry] for entry in missing], is_folder=True)
            if len(db.rows(query, list(missing))) < len(missing):
                raise fault(errno.ENOTDIR)

    def _add_entries(self, db: Session, keys: Collection[str], *, is_folder: bool) -> None:
        rows = [(*_names(key), is_folder, None, 0, 0.0, 0) for key in sorted(keys)]  # sorted against deadlocks
        db.insert("@entries", rows, self._database.on_conflict("id", size="{old}"))

    def _count_uses(self, db: Session, changes: Mapping[str, int]) -> set[str]:
        """Change how many files have each content. Remove those that none has, and return those that are new."""
        changed = sorted((content, change) for content, change in changes.items() if change)
        if not changed:
            return set()
        db.insert("@contents", changed, self._database.on_conflict("content", uses="{old} + {new}"))
        query = f"SELECT content, uses FROM @contents WHERE content {self._database.any_of}"
        uses = db.rows(query, [content for content, _ in changed])
        for table in ("@parts", "@contents"):
            db.delete(table, "content", [content for content, count in uses if count <= 0])
        return {content for content, count in uses if count == changes[content]}


def _names(key: str) -> tuple[str, str, str]:
    parent, _, name = key.rpartition("/")
    return hashed(key), hashed(parent), name


def _parts(data: bytes) -> Iterator[tuple[int, bytes]]:
    return ((start, data[start : start + PART_BYTES]) for start in range(0, len(data), PART_BYTES))


def _revision() -> int:
    """Random, so that the sum over a folder changes with every write, and writers share no counter."""
    return secrets.randbits(40)


def _entry(row: Row) -> Entry:
    return Entry(row[0], bool(row[1]), row[2], row[3])
