"""One search of one area, on whichever index its store has."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from workspace_fs.errors import WorkspaceError
from workspace_fs.paths import CACHE, is_stored_text, normalise
from workspace_fs.search import ranking
from workspace_fs.search.catch_up import Allowance, catch_up
from workspace_fs.search.chunks import CHUNK_CHARS
from workspace_fs.search.documents import Area, stored_formats
from workspace_fs.search.embedder import Embedder
from workspace_fs.search.index import Event, Found, Index, Scope
from workspace_fs.search.query import Hit, Query, hit_of, hit_of_action, subject_pattern
from workspace_fs.search.sqlite import SqliteIndex
from workspace_fs.search.terms import query_terms, telling_terms
from workspace_fs.text import storable

T = TypeVar("T")

_CANDIDATES_PER_HIT = 3
_FEWEST_CANDIDATES = 30
_MOST_ROWS = 5_000
_RELATED_TERMS = 24
_FAULTS = (OSError, WorkspaceError)

logger = logging.getLogger("workspace_fs")


def search(area: Area, query: Query, *, embed_all: bool = False, allowance: Allowance | None = None) -> list[Hit]:
    """With `embed_all`, wait for every vector, where a search would leave a large backlog to the background."""
    scope = query.scope()
    if area._stat(CACHE) is None:
        return []

    def run(index: Index, embedder: Embedder | None) -> list[Hit]:
        catch_up(area, index, scope.paths, query.session, allowance or Allowance())
        return _Search(index, query, scope, embedder, area.area, embed_all).hits()

    try:
        index = area._index()
        return _twice(lambda: run(index, area._embedder))
    except _FAULTS as error:
        logger.warning("Searching %s without its index, which is slower: %s", area.location, error)
    return run(SqliteIndex(), None)


def _twice(attempt: Callable[[], T]) -> T:
    with suppress(*_FAULTS):  # the next try rebuilds an index that was damaged, or that changed meanwhile
        return attempt()
    return attempt()


class _Search:
    """One query on an index that has caught up."""

    def __init__(
        self, index: Index, query: Query, scope: Scope, embedder: Embedder | None, area: str, embed_all: bool
    ) -> None:
        self._index, self._query, self._scope = index, query, scope
        self._embedder, self._area, self._embed_all = embedder, area, embed_all
        self._candidates = max(_FEWEST_CANDIDATES, query.limit * _CANDIDATES_PER_HIT)

    def hits(self) -> list[Hit]:
        query, scope = self._query, self._scope
        if query.text.strip() or query.related_to:
            terms = query_terms(query.text)
            ranked = self._related(query.related_to, terms) if query.related_to else self._ranked(terms)
            groups = ranking.fold(ranked, query.text, set(terms), query.limit)
            return [hit_of(group.shown, len(group.others)) for group in groups]
        if scope.role is None and (scope.paths is None or query.session is not None):
            scope = scope._replace(paths=None)  # a session's own actions count even where none of their text is stored
            return list(map(self._action, self._index.actions(scope._replace(session=query.session), query.limit)))
        rows = self._places(scope, query.limit * _CANDIDATES_PER_HIT)
        newest = {found.place: found for found in reversed(rows)}
        return [hit_of(newest[place]) for place in dict.fromkeys(found.place for found in rows)][: query.limit]

    def _ranked(self, terms: list[str]) -> ranking.Ranked:
        ranked = ranking.fuse(
            self._by_words(terms, self._candidates), self._by_meaning(self._query.text, self._candidates)
        )
        ranking.spread(ranked, lambda messages: self._places(self._scope._replace(messages=messages), _MOST_ROWS))
        return ranked

    def _related(self, path: str, terms: list[str]) -> ranking.Ranked:
        """Text like that of a stored file, or about the same project file."""
        if is_stored_text(path):
            path = normalise(path)
            about = Scope(paths=[path] if self._scope.paths is None or path in self._scope.paths else [])
        else:
            about = self._about(path, Scope(paths=self._scope.paths))
        own = self._places(about, _MOST_ROWS)
        text = "\n".join(found.text for found in own[:_FEWEST_CANDIDATES])
        common = [term for term, _ in Counter(t for t in telling_terms(text) if len(t) > 2).most_common(_RELATED_TERMS)]
        limit = self._candidates + len(own)
        by_meaning = self._by_meaning(f"{self._query.text} {text[:CHUNK_CHARS]}", limit) if own else []
        ranked = ranking.fuse(self._by_words(common, limit), by_meaning)
        ranking.add(ranked, self._by_words(terms, limit), 2.0)
        subject = next((found.event.subject for found in own if found.event and found.event.subject), None)
        if subject and self._scope.subject is None:
            same_file = self._places(self._about(subject, self._scope), limit)
            ranking.add(ranked, [found._replace(score=1.0) for found in same_file], 1.0)
        return {place: found for place, found in ranked.items() if place.path != path}

    def _about(self, path: str, scope: Scope) -> Scope:
        return scope._replace(subject=subject_pattern(path), session=self._query.session)

    def _action(self, event: Event) -> Hit:
        """With the text that was written, or else the text that came back, if either is stored."""
        roles = ("assistant", "tool") if event.action in ("created", "changed") else ("tool", "assistant")
        for role in roles:
            scope = Scope(calls=[event.link], session=event.session, role=role, paths=self._scope.paths)
            if rows := self._index.places(scope, 1):
                return hit_of(rows[0]._replace(event=event))
        return hit_of_action(event)

    def _by_words(self, terms: list[str], limit: int) -> list[Found]:
        return self._visible(self._index.match(terms, self._scope, limit)) if terms else []

    def _by_meaning(self, text: str, limit: int) -> list[Found]:
        if self._embedder is None:
            return []
        try:
            with self._embedder.awaited_at_exit():  # a recall that ran out of time leaves its search behind
                if self._embed_all:
                    self._embedder.embed_all(self._index)
                self._embedder.catch_up(self._index, self._area)
                vector = self._embedder.query_vector(storable(text))
                return self._visible(self._index.nearest(self._embedder.model, vector, self._scope, limit))
        except Exception as error:  # the model's client may raise anything
            logger.warning("Searching by words alone, since embedding failed: %s", error)
            return []

    def _places(self, scope: Scope, limit: int) -> list[Found]:
        return self._visible(self._index.places(scope, limit))

    def _visible(self, rows: list[Found]) -> list[Found]:
        """Without echoes of earlier searches, nor what other sessions did with a file of equal content."""
        recall_tools = stored_formats().RECALL_TOOLS
        rows = [found for found in rows if not (found.event and found.event.tool in recall_tools)]
        rows = [found for found in rows if found.place.path not in self._query.without]
        session = self._query.session
        if session is None:
            return rows
        own = [found for found in rows if found.event and found.event.session == session]
        explained = {found.place for found in own}
        return own + [found._replace(event=None) for found in rows if found.place not in explained]
