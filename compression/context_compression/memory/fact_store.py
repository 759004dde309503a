"""One user's part of a LangGraph `Store`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable
from functools import partial
from typing import Any

from langgraph.store.base import BaseStore
from langgraph.store.base.batch import AsyncBatchedBaseStore
from pydantic import ValidationError

from context_compression.core.messages import digest
from context_compression.engine.steps import Steps, Wait, within
from context_compression.memory.facts import Fact, oldest_first
from context_compression.sessions.formats import check_format

_FORMAT = 1
_PAGE = 1_000
# A blocking call to an async store would wait for ever if the store's event loop ended meanwhile.
_TIMEOUT = 10.0

logger = logging.getLogger("context_compression")


class FactStore:
    """An item for each fact, so that processes do not overwrite each other, and one for each message read."""

    def __init__(self, store: BaseStore, namespace: tuple[str, ...], user_id: str) -> None:
        self._store = store
        # Stores refuse dots, and some match labels by prefix or without case. A hash of fixed length is safe in all.
        self.place = (*namespace, digest(user_id))
        self._facts, self._read = (*self.place, "facts"), (*self.place, "read")

    def load(self) -> Steps[list[Fact]]:
        """Oldest first."""
        facts = []
        for key, value in (yield from self._items()).items():
            if isinstance(value.get("format"), int):
                check_format(value, _FORMAT, f"Fact {key!r} in the store")
            try:
                facts.append(Fact.model_validate({**value, "id": key}))
            except ValidationError:
                logger.warning("Item %r of %s in the store is not a fact, and is left out.", key, self._facts)
        return sorted(facts, key=oldest_first)

    def ids(self) -> Steps[list[str]]:
        return list((yield from self._items()))

    def add(self, facts: Iterable[Fact]) -> Steps[None]:
        for fact in facts:
            value = {"format": _FORMAT, **fact.model_dump(mode="json", exclude={"id"})}
            yield self._call("put", self._facts, fact.id, value, index=False)

    def remove(self, ids: Iterable[str]) -> Steps[None]:
        for fact_id in ids:
            yield self._call("delete", self._facts, fact_id)

    def has_read(self, keys: Iterable[str]) -> Steps[bool]:
        for key in keys:
            if (yield self._call("get", self._read, key)) is not None:
                return True
        return False

    def mark_read(self, keys: Iterable[str]) -> Steps[None]:
        """A mark holds no text and outlives the message's facts, so that a replay cannot bring them back."""
        for key in keys:
            yield self._call("put", self._read, key, {"format": _FORMAT}, index=False, ttl=None)

    def _items(self) -> Steps[dict[str, dict[str, Any]]]:
        items: list[Any] = []
        while True:
            page = yield self._call("search", self._facts, limit=_PAGE, offset=len(items))
            items += page
            if len(page) < _PAGE:
                return {item.key: item.value for item in items if tuple(item.namespace) == self._facts}

    def _call(self, method: str, *arguments: Any, **options: Any) -> Wait:
        blocking = partial(within, _TIMEOUT, partial(getattr(self._store, method), *arguments, **options))
        if not isinstance(self._store, AsyncBatchedBaseStore):  # `SqliteStore` has no async methods
            return Wait(blocking, partial(asyncio.to_thread, blocking))
        native = partial(getattr(self._store, f"a{method}"), *arguments, **options)
        return Wait(blocking, lambda: asyncio.wait_for(native(), _TIMEOUT))


def refuse_to_block(store: BaseStore | None) -> None:
    """An async store works on the event loop, so waiting for it there can only time out."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    if isinstance(store, AsyncBatchedBaseStore):
        raise RuntimeError(
            "This would block the async store: await afacts, aremember, aforget, aforget_all or aflush instead."
        )
