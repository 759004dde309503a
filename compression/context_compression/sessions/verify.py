"""Checking every hash and every pointer in a workspace."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from context_compression.core.cut import CUT_FORMAT, Cut
from context_compression.errors import ArchiveError
from context_compression.sessions.archive import ARCHIVES, read_archive
from context_compression.sessions.cuts import CUTS, marked_cut, read_cut
from context_compression.sessions.events import log_path
from context_compression.sessions.formats import read_record, read_stored
from context_compression.sessions.log import SessionLog, listed_sessions
from context_compression.sessions.offloads import offloaded_to
from context_compression.sessions.reader import Session
from context_compression.sessions.references import holder_of, stored_files
from workspace_fs import Workspace, WorkspaceError
from workspace_fs.paths import CACHE


@dataclass(frozen=True)
class Finding:
    """Something wrong with one file."""

    area: str
    path: str
    problem: str


@dataclass
class Verdict:
    """How much was checked, and what was found."""

    sessions: int = 0
    files: int = 0
    pointers: int = 0
    damage: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    """Torn lines in a log, which a crash or a running session leaves."""


def verify(workspace: Workspace) -> Verdict:
    verdict = Verdict()
    for listed in listed_sessions(workspace):
        verdict.sessions += 1
        with _noting(verdict, listed.workspace, log_path(listed.id)):
            _check_log(verdict, SessionLog(listed.workspace, listed.id))
    for area in workspace.areas():
        for file in stored_files(area):
            verdict.files += 1
            with _noting(verdict, area, file.path):
                _check_pointers(verdict, area, file.path, _read_pointers(area, file.path))
    return verdict


@contextmanager
def _noting(verdict: Verdict, area: Workspace, path: str) -> Iterator[None]:
    try:
        yield
    except (ArchiveError, WorkspaceError) as error:
        verdict.damage.append(Finding(area.area, path, str(error)))


def _check_log(verdict: Verdict, log: SessionLog) -> None:
    area, path, session = log.workspace, log_path(log.id), Session(log)
    _check_pointers(verdict, area, path, log.named_paths)
    if log.unreadable_lines:
        verdict.warnings.append(Finding(area.area, path, f"Unreadable lines: {log.unreadable_lines}."))
    elif log.started is None:
        verdict.warnings.append(Finding(area.area, path, "The log is empty."))
    if log.has_gaps or (log.unreadable_lines > 1 and not log.steps):
        raise ArchiveError(f"The log of session {log.id} has lost records, so some steps cannot be rebuilt.")
    for node in log.nodes.values():
        if node.record is not None:
            session.message(node)  # checks its hash
    for step in {step.prompt: step for step in log.steps}.values():
        session.system(step)


def _check_pointers(verdict: Verdict, area: Workspace, source: str, paths: Iterable[str | None]) -> None:
    for path in sorted(set(filter(None, paths))):
        verdict.pointers += 1
        if not holder_of(area, path).exists(path):
            verdict.damage.append(Finding(area.area, source, f"It points to {path}, which is missing."))


def _read_pointers(area: Workspace, path: str) -> list[str | None]:
    """Reading a file checks it against the hash in its name."""
    if path.startswith(ARCHIVES):
        archive = read_archive(area, path)
        return [archive.previous, *map(offloaded_to, archive.messages)]
    if path.startswith(f"{CUTS}/"):
        return _pointers_of(read_cut(area, path))
    if path.startswith(f"{CACHE}/summaries/"):
        stored = marked_cut(read_record(area, path, CUT_FORMAT), path)
        return [stored.path, *_pointers_of(stored.cut)]
    read_stored(area, path)
    return []


def _pointers_of(cut: Cut) -> list[str | None]:
    paths: list[str | None] = [path for edit in cut.edits.values() for path in edit.paths]
    paths += [group.pointer for group in cut.ledger.groups]
    if cut.summary:
        paths += [cut.summary.archive, *cut.summary.notebook.paths, *(said.archive for said in cut.summary.said)]
    return paths
