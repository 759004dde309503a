"""The figures of one replay, as they are saved. Tables and charts need nothing else."""

import os
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, Field

from context_compression.replay.comparison import Score, completed

LOW_READ = 0.05
"""What the newest models charge for a cached token."""

_PACKAGES = ("context-compression", "deepagents", "langchain", "langgraph", "langmem")


class Record(Score):
    """A score, with what only the benchmarks' tables and charts show."""

    window: int
    subject: str
    broken_pairs: int
    overhead_seconds: float
    tokens: list[int]
    """Of each step."""
    cost_at_low_read: float
    cache_expiries: int
    edits: list[tuple[int, str]]
    """The step's index and the layer. A peer's summary calls count as "summary"."""
    counts: dict[str, int]
    """See `measure.py`."""


def describe_machine() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{packages}; Python {platform.python_version()} on {system}"


class Results(BaseModel):
    """Every record of a benchmark, and where it ran."""

    machine: str = Field(default_factory=describe_machine)
    exact_tokens: bool
    records: list[Record]
    sawtooth: Record | None = None

    def of(self, subject: str, window: int) -> list[Record]:
        return [record for record in self.records if (record.subject, record.window) == (subject, window)]

    @property
    def windows(self) -> list[int]:
        return sorted({record.window for record in self.records})

    def subjects(self, window: int) -> list[str]:
        return list(dict.fromkeys(record.subject for record in self.records if record.window == window))

    def save(self, path: Path) -> None:
        path.write_text(self.model_dump_json(), "utf-8")


def count(records: Iterable[Record], key: str) -> int:
    return sum(record.counts.get(key, 0) for record in completed(records))


def overhead_ms(records: Iterable[Record]) -> float | None:
    done = completed(records)
    calls = sum(len(record.tokens) for record in done)
    return 1000 * sum(record.overhead_seconds for record in done) / calls if calls else None


def halves(records: Iterable[Record]) -> dict[str, list[Record]]:
    ordered = sorted(records, key=lambda record: record.session)
    return {"tuning half": ordered[::2], "held-out half": ordered[1::2]}
