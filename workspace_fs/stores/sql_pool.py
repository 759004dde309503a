"""A pool for any DB-API driver.

It starts no thread, so it survives a fork, and a failure to connect reaches the caller with its cause.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

MAX_CONNECTIONS = 8


class Pool:
    """Connections that threads take turns with."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._idle: list[Any] = []
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        weakref.finalize(self, _close_all, self._idle)
        _pools.add(self)

    @contextmanager
    def connection(self) -> Iterator[Any]:
        """A connection, which is closed on any error: that also rolls its transaction back."""
        with self._slots:
            connection = self._take_idle() or self._connect()
            try:
                yield connection
            except BaseException:
                _close_all([connection])
                raise
            self._idle.append(connection)

    def close_idle(self) -> None:
        _close_all(self._idle)

    def leave_to_parent(self) -> None:
        """Forget connections without closing them, which would end the parent's sessions."""
        _inherited.extend(self._idle)
        self._idle.clear()
        self._slots = threading.Semaphore(MAX_CONNECTIONS)

    def _take_idle(self) -> Any:
        with suppress(IndexError):
            return self._idle.pop()


def _close_all(connections: list[Any]) -> None:
    with suppress(IndexError):  # other threads take from the same list
        while True:
            connection = connections.pop()
            with suppress(Exception):
                connection.close()


def _after_fork() -> None:
    for pool in _pools:
        pool.leave_to_parent()


_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()
_inherited: list[Any] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
