import time

from context_compression.engine.clock import Clock


class SetClock(Clock):
    """Time passes only when a test says so, and background work ends at once."""

    def __init__(self):
        self.time, self.due = time.time(), []

    def now(self):
        return self.time

    def call_soon(self, work):
        work()

    def call_at(self, when, work):
        self.due.append((when, work))

    def wait(self, seconds):
        self.time += seconds
        due, self.due = [d for d in self.due if d[0] <= self.time], [d for d in self.due if d[0] > self.time]
        for _, job in due:
            job()
