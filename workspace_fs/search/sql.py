"""The index on a database server. Subclasses supply the two rankings, which the server computes."""

import posixpath
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from workspace_fs.paths import CACHE
from workspace_fs.search.index import INDEX_VERSION, Event, Found, Index, Place, Scope, Source
from workspace_fs.stores.sql_database import Database, Row, Session
from workspace_fs.stores.sql_schema import hashed

_EVENT = "e.link, e.call_id, e.time, e.session, e.step, e.thread, e.agent, e.tool, e.action, e.subject"
_PLACE = "p.path, p.line, p.start_char, p.digest, p.time, p.link, p.role, p.message, p.previous"
_JOINED = "@search_places p LEFT JOIN @search_events e ON e.area = p.area AND e.link_key = p.link_key"
_ROWS = f"""SELECT c.body, {_PLACE}, {_EVENT} FROM {_JOINED}
    JOIN @search_chunks c ON c.area = p.area AND c.digest = p.digest WHERE p.area = %s"""
_TIME = "coalesce(e.time, p.time)"
_CONDITIONS = {
    "subject": "e.subject IS NOT NULL AND position(%s IN concat('/', e.subject, '/')) > 0",
    "tool": "e.tool = %s",
    "actions": "e.action {any_of}",
    "session": "e.session = %s",
    "calls": "e.call_id {any_of}",
    "since": "{time} >= %s",
    "until": "{time} <= %s",
    "role": "p.role = %s",
    "paths": "p.source {any_of}",
    "messages": "p.message {any_of}",
}
_CHUNKS_PER_DELETE = 200  # full-text upkeep is slow, and a statement has a time limit
Sql = tuple[str, list[Any]]


class SqlIndex(Index):
    """One area's rows in tables that all areas share."""

    def __init__(self, database: Database, area: str) -> None:
        self._database = database
        self._area = area

    @abstractmethod
    def _stored_terms(self, terms: list[str]) -> str:
        """The value of a chunk's `terms` column."""

    @abstractmethod
    def _text_scores(self, terms: Sequence[str]) -> Sql:
        """A query for the `digest` and `score` of the area's chunks that have any of the terms."""

    @abstractmethod
    def _dot_product(self) -> str:
        """The product of `embedding` and one parameter."""

    def versions(self, folder: str) -> dict[str, str]:
        query = "SELECT path, version FROM @search_sources WHERE area = %s AND folder = %s"
        return dict(self._select(query, self._area, hashed(folder)))

    def put(self, sources: Sequence[Source]) -> None:
        self._change(partial(self._put, sources))

    def drop(self, paths: Collection[str]) -> None:
        if paths and self._database.read(self._version, None) is not None:
            self._change(lambda db: self._drop_unused(db, self._clear(db, dict.fromkeys(paths, 0))))

    def erase(self, db: Session) -> None:
        """Remove every row of the area, its name too, in the transaction that removes its folder."""
        self._lock_folder(db)
        self._empty(db)
        db.delete("@search_areas", "area", [self._area])

    def match(self, terms: Sequence[str], scope: Scope, limit: int) -> list[Found]:
        return self._best(self._text_scores(terms), scope, limit) if terms else []

    def nearest(self, model: str, vector: Sequence[float], scope: Scope, limit: int) -> list[Found]:
        self._database.prepare_vectors()
        query = f"SELECT digest, {self._dot_product()} AS score FROM @search_vectors WHERE area = %s AND model = %s"
        return self._best((query, [_literal(vector), self._area, hashed(model)]), scope, limit)

    def places(self, scope: Scope, limit: int) -> list[Found]:
        where, values = self._where(scope)
        query = f"{_ROWS} AND {where} ORDER BY {_TIME} DESC, p.path, p.line, p.start_char LIMIT %s"
        return [_found(row) for row in self._select(query, self._area, *values, limit)]

    def actions(self, scope: Scope, limit: int) -> list[Event]:
        where, values = self._where(scope, "e.time")
        query = f"""SELECT {_EVENT} FROM @search_events e WHERE e.area = %s AND e.link = e.call_id AND {where}
            ORDER BY e.time DESC, e.number DESC LIMIT %s"""
        return [Event(*row) for row in self._select(query, self._area, *values, limit)]

    def unembedded(self, model: str, limit: int) -> dict[str, str]:
        self._database.prepare_vectors()
        query = """SELECT digest, body FROM @search_chunks c WHERE area = %s AND NOT EXISTS (
            SELECT 1 FROM @search_vectors v WHERE v.area = c.area AND v.digest = c.digest AND v.model = %s) LIMIT %s"""
        return dict(self._select(query, self._area, hashed(model), limit))

    def put_vectors(self, model: str, vectors: Mapping[str, Sequence[float]]) -> None:
        def put(db: Session) -> None:
            present = self._present(db, vectors)
            rows = [(self._area, digest, hashed(model), _literal(vectors[digest])) for digest in present]
            replacing = self._database.on_conflict("area, digest", model="{new}", embedding="{new}")
            db.insert("@search_vectors", rows, replacing)

        self._database.prepare_vectors()
        self._change(put)

    def _select(self, query: str, *values: object) -> list[Row]:
        return self._database.read(lambda db: db.rows(query, *values) if self._version(db) == INDEX_VERSION else [], [])

    def _change(self, work: Callable[[Session], None]) -> None:
        """Writers of one area take turns. One that finds the area erased writes nothing."""

        def locked(db: Session) -> None:
            if not self._lock_folder(db):
                return
            keeping = self._database.on_conflict("area", version="{old}")
            db.insert("@search_areas", [(self._area, INDEX_VERSION)], keeping)
            if self._version(db) != INDEX_VERSION:
                self._empty(db)
                db.run("UPDATE @search_areas SET version = %s WHERE area = %s", INDEX_VERSION, self._area)
            work(db)

        self._database.write(locked)

    def _lock_folder(self, db: Session) -> bool:
        return bool(db.rows("SELECT 1 FROM @entries WHERE id = %s FOR UPDATE", hashed(self._area)))

    def _empty(self, db: Session) -> None:
        """Vectors go with their chunks."""
        for table in ("@search_sources", "@search_places", "@search_events"):
            db.delete(table, "area", [self._area])
        self._drop_unused(
            db, [row[0] for row in db.rows("SELECT digest FROM @search_chunks WHERE area = %s", self._area)]
        )

    def _still_stored(self, db: Session, sources: Sequence[Source]) -> list[Source]:
        """A file may have been erased since it was read, and its thread's id be in use again."""
        ids = {hashed(self._area + source.path.removeprefix(CACHE)): source for source in sources}
        query = f"SELECT id FROM @entries WHERE id {self._database.any_of}"
        stored = {row[0] for row in db.rows(query, list(ids))} if ids else set()
        return [source for key, source in ids.items() if key in stored or not (source.chunks or source.events)]

    def _version(self, db: Session) -> int | None:
        rows = db.rows("SELECT version FROM @search_areas WHERE area = %s", self._area)
        return rows[0][0] if rows else None

    def _put(self, sources: Sequence[Source], db: Session) -> None:
        sources = self._still_stored(db, sources)
        event = "SELECT 1 FROM @search_events WHERE area = %s AND source = %s AND number = %s"
        for source in sources:
            source.check_follows(partial(db.rows, event, self._area, hashed(source.path)))
        replaced = self._clear(db, {source.path: source.first_event for source in sources})
        chunks = {chunk.digest: chunk for source in sources for chunk in source.chunks}
        new = [chunks[digest] for digest in chunks.keys() - self._present(db, chunks)]
        words = [(chunk, chunk.terms.split()) for chunk in new]
        db.insert("@search_chunks", [(self._area, c.digest, c.text, self._stored_terms(t), len(t)) for c, t in words])
        keyed = [((self._area, hashed(source.path)), source) for source in sources]
        db.insert("@search_sources", [(*key, hashed(posixpath.dirname(s.path)), s.path, s.version) for key, s in keyed])
        db.insert("@search_places", [row for key, s in keyed for row in _numbered(key, s.places, 0)])
        db.insert("@search_events", [row for key, s in keyed for row in _numbered(key, s.events, s.first_event)])
        self._drop_unused(db, replaced)

    def _clear(self, db: Session, first_events: Mapping[str, int]) -> list[str]:
        """Remove the rows of sources, and return the chunks that they used."""
        if not first_events:
            return []
        where = f"WHERE area = %s AND source {self._database.any_of}"
        values = (self._area, [hashed(path) for path in first_events])
        used = [row[0] for row in db.rows(f"SELECT DISTINCT digest FROM @search_places {where}", *values)]
        db.run(f"DELETE FROM @search_places {where}", *values)
        db.run(f"DELETE FROM @search_sources {where}", *values)
        for first in set(first_events.values()):
            sources = [hashed(path) for path, number in first_events.items() if number == first]
            db.run(f"DELETE FROM @search_events {where} AND number >= %s", self._area, sources, first)
        return used

    def _drop_unused(self, db: Session, digests: list[str]) -> None:
        unused = list(set(digests) - self._present(db, digests, "@search_places"))
        statement = f"DELETE FROM @search_chunks WHERE area = %s AND digest {self._database.any_of}"
        for start in range(0, len(unused), _CHUNKS_PER_DELETE):
            db.run(statement, self._area, unused[start : start + _CHUNKS_PER_DELETE])

    def _present(self, db: Session, digests: Collection[str], table: str = "@search_chunks") -> set[str]:
        query = f"SELECT DISTINCT digest FROM {table} WHERE area = %s AND digest {self._database.any_of}"
        return {row[0] for row in db.rows(query, self._area, list(digests))} if digests else set()

    def _best(self, scoring: Sql, scope: Scope, limit: int) -> list[Found]:
        where, values = self._where(scope)
        query, arguments = f"SELECT digest, score FROM ({scoring[0]}) scored", scoring[1]
        if scope != Scope():
            # A join, since seekdb runs an IN subquery again for each scored row.
            in_scope = f"SELECT DISTINCT p.digest FROM {_JOINED} WHERE p.area = %s AND {where}"
            query += f" JOIN ({in_scope}) in_scope USING (digest)"
            arguments = [*arguments, self._area, *values]
        best = self._select(f"{query} ORDER BY score DESC, digest LIMIT %s", *arguments, limit)
        scores: dict[str, float] = dict(best)
        if not scores:
            return []
        query = f"{_ROWS} AND p.digest {self._database.any_of} AND {where}"
        rows = map(_found, self._select(query, self._area, list(scores), *values))
        return [found._replace(score=scores[found.place.digest]) for found in rows]

    def _where(self, scope: Scope, time: str = _TIME) -> Sql:
        if scope.paths is not None:
            scope = scope._replace(paths=[hashed(path) for path in scope.paths])
        given = {name: value for name, value in scope._asdict().items() if value is not None}
        values = [value if isinstance(value, str | int | float) else list(value) for value in given.values()]
        if [] in values:
            return "FALSE", []
        conditions = [_CONDITIONS[name].format(time=time, any_of=self._database.any_of) for name in given]
        return " AND ".join(conditions) or "TRUE", values


def _numbered(key: Row, items: Sequence[Place] | Sequence[Event], first: int) -> list[Row]:
    return [(*key, first + at, hashed(items[at].link), *items[at]) for at in range(len(items))]


def _literal(vector: Sequence[float]) -> str:
    return "[" + ",".join(f"{value:.9g}" for value in vector) + "]"


def _found(row: Row) -> Found:
    event = row[1 + len(Place._fields) :]
    return Found(Place(*row[1 : -len(event)]), None if event[0] is None else Event(*event), row[0])
