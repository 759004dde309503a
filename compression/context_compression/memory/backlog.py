"""Work done off the reply's path: in order for each owner, in turns between owners, and bounded."""

from __future__ import annotations

import contextvars
import logging
import threading
from collections import deque
from collections.abc import Callable

Owner = tuple[str, ...]
Job = Callable[[], bool]
"""Reports its own failure, and returns whether it succeeded."""

logger = logging.getLogger("context_compression")


class Backlog:
    """Workers are threads, so they outlive an event loop. They end when idle, and Python waits for them at exit."""

    def __init__(self, *, workers: int, per_owner: int, total: int) -> None:
        self._spare_workers, self._per_owner, self._total = workers, per_owner, total
        self._changed = threading.Condition()
        self._jobs: dict[Owner, deque[Job]] = {}
        """A job stays at the head of its queue while it runs."""
        self._ready: deque[Owner] = deque()

    def submit(self, owner: Owner, job: Job) -> bool:
        """False if there is no room for it."""
        with self._changed:
            if len(self._jobs.get(owner, ())) >= self._per_owner or self._size() >= self._total:
                return False
            if owner not in self._jobs:
                self._hire()
                self._ready.append(owner)
            self._jobs.setdefault(owner, deque()).append(job)
            return True

    def wait(self, prefix: Owner, timeout: float | None = None) -> bool:
        """Whether the jobs so far, of the owners that begin with `prefix`, ended in time."""
        with self._changed:
            last = {owner: jobs[-1] for owner, jobs in self._jobs.items() if owner[: len(prefix)] == prefix}
            return self._changed.wait_for(
                lambda: not any(job in self._jobs.get(owner, ()) for owner, job in last.items()), timeout
            )

    def _size(self) -> int:
        return sum(map(len, self._jobs.values()))

    def _hire(self) -> None:
        if self._spare_workers:
            # An empty context keeps the run's callbacks, and so its streams, away from the job.
            threading.Thread(
                target=contextvars.Context().run, args=(self._work,), name="user-memory", daemon=False
            ).start()
            self._spare_workers -= 1

    def _work(self) -> None:
        while taken := self._take():
            owner, job = taken
            self._finish(owner, succeeded=job())

    def _take(self) -> tuple[Owner, Job] | None:
        with self._changed:
            if not self._ready:
                self._spare_workers += 1
                return None
            owner = self._ready.popleft()
            return owner, self._jobs[owner][0]

    def _finish(self, owner: Owner, *, succeeded: bool) -> None:
        with self._changed:
            self._jobs[owner].popleft()
            if self._jobs[owner]:
                self._ready.append(owner)
            else:
                del self._jobs[owner]
            if not succeeded and not threading.main_thread().is_alive():
                self._give_up()
            self._changed.notify_all()

    def _give_up(self) -> None:
        """A model that is down must not hold up the exit for one timeout after another."""
        if dropped := sum(len(self._jobs.pop(owner)) for owner in self._ready):
            logger.warning("Python is exiting: %d more messages are not read for long-term memory.", dropped)
        self._ready.clear()
