"""Replays files under many subjects. A session's subjects share a process, so that their times compare."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from benchmarks.measure import measure
from benchmarks.records import Record, Results
from benchmarks.subjects import SUBJECTS, Subject
from context_compression.cli.output import FAILURE, WRONG_CALL, err, stop, stop_on, warn
from context_compression.cli.transcript_files import find_files
from context_compression.core.tokens import TokenCounter
from context_compression.engine.encoding import load_counter
from context_compression.replay.harness import Replay
from context_compression.replay.labels import counted, printable
from context_compression.sessions.transcripts import Transcript, TranscriptError, read_transcripts

Plan = Mapping[int, Mapping[str, Subject]]
"""The subjects to run at each window."""

Paths = Annotated[list[Path], typer.Argument(metavar="FILE_OR_DIR", help="Recorded sessions.")]
Jobs = Annotated[
    int, typer.Option(min=1, help="Processes. With more than there are free cores, overhead is overstated.")
]


class Session(NamedTuple):
    """Where a session is, so that another process can read it."""

    file: Path
    position: int
    name: str

    def read(self) -> Transcript:
        return read_transcripts(self.file)[self.position]


def counter() -> TokenCounter:
    return load_counter(wait=30)


def find_sessions(paths: list[Path]) -> list[Session]:
    """Sorted by name. Every file is read now, so that a bad one does not end a long run."""
    sessions = []
    for file in find_files(paths):
        try:
            sessions += [Session(file, at, found.name) for at, found in enumerate(read_transcripts(file))]
        except TranscriptError as error:
            stop(f"{file}: {error}", FAILURE)
    if repeated := [name for name, times in Counter(session.name for session in sessions).items() if times > 1]:
        stop(f"more than one session is named {repeated[0]}; rename the files", WRONG_CALL)
    return sorted(sessions, key=lambda session: session.name)


def replay_all(sessions: Sequence[Session], plan: Plan, jobs: int, *, search: bool = True) -> Results:
    """Each session runs at the windows that it outgrows."""
    largest_first = sorted(sessions, key=lambda session: -session.file.stat().st_size)
    records: list[Record] = []
    for number, found in enumerate(_map(partial(replay_one, plan=plan, search=search), largest_first, jobs)):
        line = f"[{number + 1}/{len(sessions)}] {largest_first[number].name}: {counted(len(found), 'replay')}"
        err.print(printable(line), style="dim", soft_wrap=True)
        for record in found:
            if record.error:
                warn(f"{record.subject} at {record.window:,} stopped: {record.error[:200]}")
        records += found
    if not records:
        stop(f"no session outgrows a window of {min(plan):,} tokens", FAILURE)
    return Results(exact_tokens=counter().exact, records=sorted(records, key=lambda record: record.session))


def replay_one(session: Session, plan: Plan, search: bool) -> list[Record]:
    _warm_up()
    replay = Replay(session.read(), counter())
    peak = max((call.tokens for call in replay.baseline.calls), default=0)
    return [
        measure(replay, key, subject, window, search=search)
        for window, subjects in plan.items()
        if peak > window
        for key, subject in subjects.items()
    ]


def new_processes(jobs: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(jobs, mp_context=get_context("spawn"))


def _map(work: Callable[[Session], list[Record]], sessions: list[Session], jobs: int) -> Iterator[list[Record]]:
    if jobs == 1:
        yield from map(work, sessions)
        return
    with new_processes(jobs) as pool:
        yield from pool.map(work, sessions)


@cache
def _warm_up() -> None:
    """Lazy imports would otherwise be charged to whichever run came first."""
    call = {"name": "read", "args": {}, "id": "1"}
    messages: list[BaseMessage] = [HumanMessage("Go."), AIMessage("", tool_calls=[call])]
    messages += [ToolMessage("ok", tool_call_id="1"), AIMessage("Done.")]
    replay = Replay(Transcript("warm-up", messages), counter())
    for key, subject in SUBJECTS.items():
        measure(replay, key, subject, 32_000)


def load_results(path: Path) -> Results:
    with stop_on(OSError, ValueError, code=WRONG_CALL):
        return Results.model_validate_json(path.read_text("utf-8-sig"))


def make_folder(path: Path) -> None:
    with stop_on(OSError, code=WRONG_CALL):
        path.mkdir(parents=True, exist_ok=True)


def new_app(**settings: Any) -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, **settings)
