"""The time limit of one recall: a tool's answer, or what a chat brings back for a turn."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

from context_compression.engine.steps import within

T = TypeVar("T")

# All count from the start. Work is begun until the first of a pair, and waited for until the second.
INDEX_SECONDS, INDEX_WAIT_SECONDS = 2.5, 3.0
BEGIN_SECONDS, ANSWER_SECONDS = 3.5, 4.5


class Deadline:
    """Tells how much time is left, and remembers whether anything was left out for lack of it."""

    def __init__(self) -> None:
        self._started = monotonic()
        self.is_missed = False

    def left_to_index(self) -> float:
        return self._left(INDEX_SECONDS)

    def may_begin(self) -> bool:
        """Ask only for work that is wanted: a refusal makes the answer partial."""
        if is_late := self._left(BEGIN_SECONDS) <= 0:
            self.is_missed = True
        return not is_late

    def wait_for(self, work: Callable[[], T]) -> T | None:
        """None if it is late. It then goes on unseen, so that the next recall finds it done."""
        return self._wait(ANSWER_SECONDS, work)

    def wait_for_index(self, work: Callable[[], T]) -> T | None:
        """The same, but it leaves time for a scan."""
        return self._wait(INDEX_WAIT_SECONDS, work)

    @contextmanager
    def holding(self, lock: threading.Lock) -> Iterator[None]:
        """Within `wait_for`. Work that is stuck must not collect a queue of threads behind it."""
        if not lock.acquire(timeout=max(self._left(ANSWER_SECONDS), 0)):
            raise TimeoutError
        try:
            yield
        finally:
            lock.release()

    def _wait(self, seconds: float, work: Callable[[], T]) -> T | None:
        try:
            if (left := self._left(seconds)) > 0:
                result: T = within(left, work)
                return result
        except TimeoutError:
            pass
        self.is_missed = True
        return None

    def _left(self, seconds: float) -> float:
        return self._started + seconds - monotonic()
