"""The wall clock, and work that is done later or beside a call. A replay puts its own in their place."""

from __future__ import annotations

import contextvars
import heapq
import itertools
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

logger = logging.getLogger("context_compression")


class Clock:
    """Real time and real threads. They are daemons, so a script that is done exits at once."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._due: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._ticking = False

    def now(self) -> float:
        return time.time()

    def call_soon(self, work: Callable[[], None]) -> None:
        """Run `work` beside the caller, in a copy of its context."""
        threading.Thread(target=contextvars.copy_context().run, args=(work,), name="notes", daemon=True).start()

    def call_at(self, when: float, work: Callable[[], None]) -> None:
        """Run `work`, which must be quick, at the time `when`, in an empty context."""
        with self._changed:
            heapq.heappush(self._due, (when, next(self._order), work))
            self._changed.notify()
            if not self._ticking:
                with suppress(RuntimeError):  # Python is exiting, or the process is at its limit of threads
                    threading.Thread(target=self._tick, name="notes-timer", daemon=True).start()
                    self._ticking = True

    def _tick(self) -> None:
        while work := self._next():
            try:
                contextvars.Context().run(work)
            except Exception:
                logger.exception("Notes could not be started.")

    def _next(self) -> Callable[[], None] | None:
        with self._changed:
            while self._due and (wait := self._due[0][0] - self.now()) > 0:
                self._changed.wait(wait)
            self._ticking = bool(self._due)
            return heapq.heappop(self._due)[2] if self._due else None


_WALL_CLOCK = Clock()
_clock: contextvars.ContextVar[Clock] = contextvars.ContextVar("context_compression_clock", default=_WALL_CLOCK)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_WALL_CLOCK._reset)


def current_clock() -> Clock:
    return _clock.get()


@contextmanager
def using_clock(clock: Clock) -> Iterator[None]:
    token = _clock.set(clock)
    try:
        yield
    finally:
        _clock.reset(token)
