"""The time of a replay, and the provider's cache, which expires by it."""

import contextvars
import heapq
import itertools
from collections import deque
from collections.abc import Callable, Sequence

from langsmith import tracing_context

from context_compression.engine.clock import Clock, using_clock
from context_compression.replay.meter import Part, shared_tokens
from context_compression.replay.results import CACHE_SECONDS

_UNDATED = 1_700_000_000.0


class RecordedClock(Clock):
    """Follows a recording, and does all work on the caller's thread, so that every run is the same."""

    def __init__(self, call_times: Sequence[float]) -> None:
        self._call_times = call_times
        self._now = call_times[0] if call_times else _UNDATED
        self._due = []
        self._order = itertools.count()

    def now(self) -> float:
        return self._now

    def call_soon(self, work: Callable[[], None]) -> None:
        contextvars.copy_context().run(work)

    def call_at(self, when: float, work: Callable[[], None]) -> None:
        heapq.heappush(self._due, (when, next(self._order), work))

    def reach_call(self, index: int) -> None:
        """Move on to when the recording's call number `index` was sent."""
        time = self._call_times[index] if index < len(self._call_times) else self._now
        self.run_due(time)
        self._now = max(self._now, time)

    def run_due(self, until: float) -> None:
        while self._due and self._due[0][0] <= until:
            when, _, work = heapq.heappop(self._due)
            self._now = max(self._now, when)
            contextvars.Context().run(self._run, work)

    def _run(self, work: Callable[[], None]) -> None:
        with using_clock(self), tracing_context(enabled=False):
            work()


class PromptCache:
    """The agent's last two requests. Only the agent's own calls write to it or keep it alive."""

    def __init__(self, clock: Clock, seconds: float = CACHE_SECONDS) -> None:
        self._clock, self._seconds = clock, seconds
        self._sent: deque[tuple[float, list[Part]]] = deque(maxlen=2)

    @property
    def expired(self) -> bool:
        return bool(self._sent) and not self._warm()

    @property
    def latest(self) -> list[Part]:
        """The request before, unless it has expired."""
        return next(reversed(self._warm()), [])

    def write(self, request: list[Part]) -> None:
        self._sent.append((self._clock.now(), request))

    def shared_with(self, summary_request: list[Part]) -> int:
        """Notes taken beside the agent may carry the request before its latest."""
        return max((shared_tokens(summary_request, request) for request in self._warm()), default=0)

    def _warm(self) -> list[list[Part]]:
        return [request for time, request in self._sent if self._clock.now() - time <= self._seconds]
