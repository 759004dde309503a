"""Replays one session under one subject, and makes a record of it."""

import gc
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.records import LOW_READ, Record
from benchmarks.subjects import Setup, Subject
from context_compression.core.prices import Prices
from context_compression.replay.harness import Replay
from context_compression.replay.identifiers import identifiers


class _Observer:
    """Builds a subject, then looks at it during each model call, whose time is not charged to it."""

    def __init__(self, subject: Subject, window: int, folder: Path, search: bool) -> None:
        self._subject, self._window, self._folder, self._search = subject, window, folder, search
        self._setup = Setup([])
        self.counts: Counter[str] = Counter()

    def build(self, model: Any, summary_model: Any, window: int) -> Any:
        self._model = model
        if self._subject.build:
            self._setup = self._subject.build(summary_model, self._window, self._folder)
        return self._setup.middleware

    def close(self) -> None:
        self._setup.close()

    def on_request(self, index: int, messages: Any) -> None:
        for name in self._model.calls[index].unseen:
            self.counts["unseen"] += 1
            if name.endswith("."):
                self.counts["name_and_stop" if identifiers(name.rstrip(".")) else "word_and_stop"] += 1
            if self._search:
                self.counts["one_call_away" if self._setup.finds(name) else "lost"] += 1


def measure(replay: Replay, key: str, subject: Subject, window: int, *, search: bool = True) -> Record:
    """With `search`, each far identifier that a request lacks is looked for in the subject's store."""
    run = baseline = replay.baseline
    with (
        TemporaryDirectory(prefix="context-compression-") as folder,
        closing(_Observer(subject, window, Path(folder), search)) as observer,
    ):
        if subject.build:
            gc.collect()  # the previous subject's garbage is not this one's overhead
            limit = window if subject.enforces_window else sys.maxsize
            run = replay.run(observer.build, limit, on_request=observer.on_request)
    edits = [(edit.call, edit.layer) for edit in run.edits]
    return Record.of(
        replay.transcript.name,
        run,
        window,
        Prices(),
        window=window,
        subject=key,
        broken_pairs=sum(call.broken_pairs for call in run.requests),
        overhead_seconds=run.seconds - baseline.seconds,
        tokens=[call.tokens for call in run.calls],
        cost_at_low_read=round(run.cost(Prices(cache_read=LOW_READ)), 2),
        cache_expiries=run.expiries,
        edits=edits
        or [(call.before_call, "summary") for call in run.summary_calls if call.before_call < len(run.calls)],
        counts=observer.counts,
    )
