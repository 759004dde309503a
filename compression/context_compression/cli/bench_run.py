"""The work of `bench`, apart from the command so that `--help` need not import it."""

import logging
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4
from warnings import catch_warnings

from langchain_core.language_models import BaseChatModel
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from context_compression import CompressionConfig, compression_middleware, load_history
from context_compression.cli.imported_store import open_named
from context_compression.cli.output import ENCODING_WAIT_SECONDS, complain, err, warn
from context_compression.engine.encoding import load_counter
from context_compression.engine.engine import DEFAULT_WORKSPACE
from context_compression.errors import CompressionError
from context_compression.replay.harness import Replay
from context_compression.replay.labels import counted, printable
from context_compression.replay.metrics import Outcome
from context_compression.replay.models import RequestCallback
from context_compression.replay.results import CACHE_SECONDS, Run
from context_compression.sessions.causes import cause_of
from context_compression.sessions.transcripts import Transcript, TranscriptError, read_transcripts
from context_compression.sessions.transcripts.transcript import PREVIEWS
from workspace_fs import WorkspaceError

Peer = Callable[[BaseChatModel, int, Path], list[Any]]


class Bench:
    """Replays files under this package's middleware and any peers. A bad file or session is reported and skipped."""

    def __init__(
        self,
        workspace: str,
        window: int,
        settings: list[dict[str, Any]],
        options: dict[str, Any],
        model_name: str | None,
        peers: Mapping[str, Peer],
    ) -> None:
        """Each of `settings` is replayed with `options`. A bad one raises `ValueError`."""
        self._model_name, self._window, self._peers = model_name, window, peers
        self._workspace = open_named(workspace)
        self._settings = [{"cache_seconds": CACHE_SECONDS, "record": "all", **options, **own} for own in settings]
        try:
            for setting in self._settings:
                config = CompressionConfig(max_input_tokens=window, **setting)
                compression_middleware(self._workspace, config=config)  # some options must suit the workspace
        except ValueError as error:
            raise ValueError(cause_of(error)) from error
        self.options = config.model_dump(mode="json", include=set(options), exclude_unset=True)
        """As they were understood."""
        self._cache_seconds = config.cache_seconds or CACHE_SECONDS
        self.counter = load_counter(wait=ENCODING_WAIT_SECONDS)
        self.outcomes: list[list[Outcome]] = [[] for _ in settings]
        """For each setting, for each session."""
        self.peer_runs: dict[str, list[Run]] = {name: [] for name in peers}
        self.unreadable: list[dict[str, str]] = []

    @property
    def failed(self) -> bool:
        return bool(self.unreadable) or any(o.run.error or not o.history_exact for o in chain(*self.outcomes))

    def replay_files(self, files: list[Path]) -> None:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        # Refreshed by hand, from inside the model: a drawing thread would be timed as overhead.
        progress = Progress(
            *columns,
            TimeElapsedColumn(),
            console=err,
            transient=True,
            auto_refresh=False,
            disable=not err.is_terminal,
        )
        with progress, _each_warning_once():
            for number, file in enumerate(files, 1):
                for transcript in self._read(file):
                    self._replay_showing(transcript, progress, f"[{number}/{len(files)}]")

    def _read(self, file: Path) -> list[Transcript]:
        beside = file.parent / DEFAULT_WORKSPACE
        try:
            transcripts = read_transcripts(file, workspaces=[beside, DEFAULT_WORKSPACE, self._workspace])
        except TranscriptError as error:
            complain(f"{file}: {error}")
            self.unreadable.append({"file": str(file), "error": str(error)})
            return []
        advice = (
            f". The figures are for the previews. To replay them whole, link the agent's workspace to {beside}, "
            f"or run: context-compression copy WORKSPACE {shlex.quote(str(beside))}"
        )
        for transcript in transcripts:
            for warning in transcript.warnings:
                warn(f"{transcript.name}: {warning}{advice if warning.startswith(PREVIEWS) else ''}")
        return transcripts

    def _replay_showing(self, transcript: Transcript, progress: Progress, position: str) -> None:
        replay = Replay(transcript, self.counter, cache_seconds=self._cache_seconds)
        label = f"{position} {printable(transcript.name)}"
        if progress.disable:
            err.print(f"{label}: {counted(len(replay.replies), 'step')}", style="dim", soft_wrap=True)
        task = progress.add_task(label, total=len(replay.replies) * (len(self._settings) + len(self._peers)))

        def advance(index: int, messages: object) -> None:
            progress.update(task, advance=1, refresh=index % 10 == 0)

        for options, outcomes in zip(self._settings, self.outcomes, strict=True):
            outcomes.append(self._replay(replay, options, advance))
        for name, runs in self.peer_runs.items():
            runs.append(self._replay_peer(replay, name, advance))
        progress.remove_task(task)

    def _replay(self, replay: Replay, options: dict[str, Any], on_request: RequestCallback) -> Outcome:
        name = replay.transcript.name
        baseline = replay.baseline  # first, so that the framework's warm-up is not charged to the subject
        thread_id = f"{printable(name)}-{uuid4().hex[:8]}"
        run = replay.run(
            lambda *_: compression_middleware(self._workspace, **options),
            self._window,
            thread_id=thread_id,
            on_request=on_request,
            model_name=self._model_name,
        )
        if run.error:
            complain(f"{name}: stopped after {counted(len(run.calls), 'step')}: {run.error}")
        exact = not run.error and self._history_is_exact(replay, run)
        # Only figures outlive a session, so memory does not grow with the number of files.
        run, baseline = replace(run, messages=[]), replace(baseline, messages=[])
        return Outcome(name, run, baseline, exact, replay.transcript.warnings)

    def _replay_peer(self, replay: Replay, name: str, on_request: RequestCallback) -> Run:
        # A peer's warnings are advice to its own users.
        with TemporaryDirectory(prefix="context-compression-") as folder, catch_warnings(action="ignore"):
            run = replay.run(
                lambda _, summary_model, window: self._peers[name](summary_model, window, Path(folder)),
                self._window,
                on_request=on_request,
            )
        if run.error:
            warn(f"{replay.transcript.name}: {name} stopped after {counted(len(run.calls), 'step')}: {run.error:.200}")
        return replace(run, messages=[])

    def _history_is_exact(self, replay: Replay, run: Run) -> bool:
        try:
            if replay.matches(load_history(self._workspace, run.messages), run.rereads):
                return True
            cause = "it differs from the recording"
        except (CompressionError, WorkspaceError) as error:
            cause = str(error)
        complain(f"{replay.transcript.name}: the history was not rebuilt: {cause}")
        return False


class _FirstOfEach(logging.Handler):
    """Prints the first warning of each kind: every session and setting would repeat it."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg not in self._seen:
            self._seen.add(record.msg)
            warn(f"in one or more replays, where a stand-in writes the notes: {record.getMessage()}")


@contextmanager
def _each_warning_once() -> Iterator[None]:
    logger, handler = logging.getLogger("context_compression"), _FirstOfEach()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
