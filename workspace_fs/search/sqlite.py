"""The embedded index: SQLite with FTS5, and vectors compared by NumPy."""

import json
import posixpath
import zlib
from array import array
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from sqlite3 import Connection
from typing import Any

from workspace_fs.search.index import Event, Found, Index, Place, Scope, Source
from workspace_fs.search.sqlite_file import Database

_VECTOR_BATCH = 4_096
_COMMON = 1_000  # chunks that have a term
_EVENT = ", ".join(f"e.{name}" for name in Event._fields)
_PLACE = ", ".join("c.digest" if name == "digest" else f'p."{name}"' for name in Place._fields)
_JOINED = "places p LEFT JOIN events e ON e.link = p.link"
_ROWS = f"SELECT c.id, c.text, {_PLACE}, {_EVENT} FROM {_JOINED} JOIN chunks c ON c.id = p.chunk"
_TIME = "coalesce(e.time, p.time)"
_ANY = "IN (SELECT value FROM json_each(?))"
_CONDITIONS = {
    "subject": "instr('/' || e.subject || '/', ?)",
    "tool": "e.tool = ?",
    "actions": f"e.action {_ANY}",
    "session": "e.session = ?",
    "calls": f"e.call {_ANY}",
    "since": "{time} >= ?",
    "until": "{time} <= ?",
    "role": "p.role = ?",
    "paths": f"p.path {_ANY}",
    "messages": f"p.message {_ANY}",
}


class SqliteIndex(Index):
    """One area's index in a file, or in memory if `path` is None."""

    def __init__(self, path: str | None = None) -> None:
        self._database = Database(path)

    @property
    def size(self) -> int:
        """In bytes, after the last change made through this object."""
        return self._database.size

    def discard(self) -> None:
        """Whatever still uses it fails at its next step."""
        self._database.is_discarded = True

    def versions(self, folder: str) -> dict[str, str]:
        with self._database.transaction() as db:
            return dict(db.execute("SELECT path, version FROM sources WHERE folder = ?", [folder]))

    def put(self, sources: Sequence[Source]) -> None:
        with self._database.transaction(write=True) as db:
            for source in sources:
                source.check_follows(partial(_has_event, db, source.path))
            replaced = [chunk for source in sources for chunk in _clear(db, source.path, source.first_event)]
            (last,) = db.execute("SELECT coalesce(max(id), 0) FROM chunks").fetchone()
            for source in sources:
                _insert(db, source)
            if not _words_are_stale(db):
                _add_words(db, after=last)
            _drop_unused(db, replaced)

    def drop(self, paths: Collection[str]) -> None:
        if self._database.exists():
            with self._database.transaction(write=True) as db:
                _drop_unused(db, [chunk for path in paths for chunk in _clear(db, path, 0)])

    def match(self, terms: Sequence[str], scope: Scope, limit: int) -> list[Found]:
        with self._database.transaction() as db:
            if not _words_are_stale(db):
                return _scored(db, _best(db, terms, scope, limit), scope)
        with self._database.transaction(write=True) as db:
            if _words_are_stale(db):
                _add_words(db, after=0)
                db.execute("UPDATE state SET words_stale = 0")
            return _scored(db, _best(db, terms, scope, limit), scope)

    def nearest(self, model: str, vector: Sequence[float], scope: Scope, limit: int) -> list[Found]:
        import numpy as np

        in_scope, values = _chunk_in(scope, "vectors.chunk")
        wanted, scores = np.asarray(vector, np.float32), {}
        with self._database.transaction() as db:
            rows = db.execute(f"SELECT chunk, vector FROM vectors WHERE +model = ? AND {in_scope}", [model, *values])
            while batch := rows.fetchmany(_VECTOR_BATCH):
                products = np.frombuffer(b"".join(row[1] for row in batch), np.float32).reshape(len(batch), -1) @ wanted
                scores.update({batch[at][0]: float(products[at]) for at in np.argsort(-products)[:limit]})
            return _scored(db, _top(scores, limit), scope)

    def places(self, scope: Scope, limit: int) -> list[Found]:
        where, values = _where(scope)
        query = f'{_ROWS} WHERE {where} ORDER BY {_TIME} DESC, p.path, p."offset", p.start_char LIMIT ?'
        with self._database.transaction() as db:
            return [_found(row, 0.0) for row in db.execute(query, [*values, limit])]

    def actions(self, scope: Scope, limit: int) -> list[Event]:
        where, values = _where(scope, "e.time")
        query = f"SELECT {_EVENT} FROM events e WHERE link = call AND {where} ORDER BY time DESC, number DESC LIMIT ?"
        with self._database.transaction() as db:
            return [Event(*row) for row in db.execute(query, [*values, limit])]

    def unembedded(self, model: str, limit: int) -> dict[str, str]:
        query = """SELECT digest, text FROM chunks WHERE id IN (
            SELECT id FROM chunks EXCEPT SELECT chunk FROM vectors WHERE model = ? ORDER BY 1 DESC LIMIT ?)"""
        with self._database.transaction() as db:
            return dict(db.execute(query, [model, limit]))

    def put_vectors(self, model: str, vectors: Mapping[str, Sequence[float]]) -> None:
        rows = [(model, array("f", vector).tobytes(), digest) for digest, vector in vectors.items()]
        with self._database.transaction(write=True) as db:
            db.executemany("INSERT OR REPLACE INTO vectors SELECT id, ?, ? FROM chunks WHERE digest = ?", rows)


def _has_event(db: Connection, path: str, number: int) -> bool:
    return bool(db.execute("SELECT 1 FROM events WHERE source = ? AND number = ?", [path, number]).fetchall())


def _clear(db: Connection, path: str, first_event: int) -> list[int]:
    """Remove a source's rows, and return the chunks that it used."""
    chunks = [chunk for (chunk,) in db.execute("SELECT chunk FROM places WHERE path = ?", [path])]
    db.execute("DELETE FROM places WHERE path = ?", [path])
    db.execute("DELETE FROM events WHERE source = ? AND number >= ?", [path, first_event])
    db.execute("DELETE FROM sources WHERE folder = ? AND path = ?", [posixpath.dirname(path), path])
    return chunks


def _insert(db: Connection, source: Source) -> None:
    db.execute("INSERT INTO sources VALUES (?, ?, ?)", [posixpath.dirname(source.path), source.path, source.version])
    chunks = ((chunk.digest, chunk.text, zlib.compress(chunk.terms.encode(), 1)) for chunk in source.chunks)
    db.executemany("INSERT OR IGNORE INTO chunks (digest, text, terms) VALUES (?, ?, ?)", chunks)
    db.executemany(
        "INSERT INTO places SELECT id, ?, ?, ?, ?, ?, ?, ?, ? FROM chunks WHERE digest = ?",
        [(*place[:3], *place[4:], place.digest) for place in source.places],
    )
    db.executemany(
        "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [(source.path, number, *event) for number, event in enumerate(source.events, source.first_event)],
    )


def _add_words(db: Connection, *, after: int) -> None:
    rows = db.execute("SELECT id, terms FROM chunks WHERE id > ?", [after])
    terms = ((chunk, zlib.decompress(packed).decode()) for chunk, packed in rows)
    db.executemany("INSERT INTO words (rowid, terms) VALUES (?, ?)", terms)


def _best(db: Connection, terms: Sequence[str], scope: Scope, limit: int) -> dict[int, float]:
    """BM25 costs by the chunk, so those with only some of the common terms are scored only if the rest are too few."""
    in_scope, values = _chunk_in(scope, "words.rowid")
    query = f"SELECT rowid, -bm25(words) AS s FROM words WHERE words MATCH ? AND {in_scope} ORDER BY s DESC LIMIT ?"
    probe = f"SELECT 1 FROM words WHERE words MATCH ? LIMIT 1 OFFSET {_COMMON}"
    phrases = [f'"{term}"' for term in terms]
    common = [phrase for phrase in phrases if len(phrases) > 1 and db.execute(probe, [phrase]).fetchall()]
    any_rare, any_common = " OR ".join(phrase for phrase in phrases if phrase not in common), " OR ".join(common)
    likely = [" AND ".join(common)] if len(common) > 1 else []
    if common and any_rare:
        likely += [f"({any_rare}) NOT ({any_common})", f"({any_rare}) AND ({any_common})"]
    scores = dict(row for expression in likely for row in db.execute(query, [expression, *values, limit]))
    if len(scores) < limit:
        scores = dict(db.execute(query, [" OR ".join(phrases), *values, limit]))
    return _top(scores, limit)


def _top(scores: Mapping[int, float], limit: int) -> dict[int, float]:
    return dict(sorted(scores.items(), key=lambda pair: -pair[1])[:limit])


def _drop_unused(db: Connection, chunks: list[int]) -> None:
    unused = [
        (chunk,) for chunk in set(chunks) if not db.execute("SELECT 1 FROM places WHERE chunk = ?", [chunk]).fetchone()
    ]
    db.executemany("DELETE FROM chunks WHERE id = ?", unused)
    db.executemany("DELETE FROM vectors WHERE chunk = ?", unused)
    if unused and not _words_are_stale(db):
        # FTS5 would keep a deleted row's terms on disk. Emptying it costs once for a whole run of deletions.
        db.execute("INSERT INTO words (words) VALUES ('delete-all')")
        db.execute("UPDATE state SET words_stale = 1")


def _words_are_stale(db: Connection) -> bool:
    return bool(db.execute("SELECT words_stale FROM state").fetchone()[0])


def _where(scope: Scope, time: str = _TIME) -> tuple[str, list[Any]]:
    given = {name: value for name, value in scope._asdict().items() if value is not None}
    values = [value if isinstance(value, str | int | float) else json.dumps(list(value)) for value in given.values()]
    return " AND ".join(_CONDITIONS[name].format(time=time) for name in given) or "1", values


def _chunk_in(scope: Scope, column: str) -> tuple[str, list[Any]]:
    where, values = _where(scope)
    # The plus keeps the planner from running the full-text query once for each chunk in scope.
    return f"+{column} IN (SELECT p.chunk FROM {_JOINED} WHERE {where})" if values else "1", values


def _scored(db: Connection, scores: Mapping[int, float], scope: Scope) -> list[Found]:
    where, values = _where(scope)
    rows = db.execute(f"{_ROWS} WHERE p.chunk {_ANY} AND {where}", [json.dumps(list(scores)), *values])
    return [_found(row, scores[row[0]]) for row in rows]


def _found(row: Sequence[Any], score: float) -> Found:
    event = row[2 + len(Place._fields) :]
    return Found(Place(*row[2 : -len(event)]), None if event[0] is None else Event(*event), row[1], score)
