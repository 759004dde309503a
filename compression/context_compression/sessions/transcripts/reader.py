"""From a file to its transcripts."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from langchain_core.messages import AIMessage, BaseMessage

from context_compression.core.text import one_line
from context_compression.errors import ArchiveError
from context_compression.sessions.causes import cause_of
from context_compression.sessions.offloads import offloaded_to
from context_compression.sessions.restore import Losses, restore
from context_compression.sessions.transcripts import checkpoint_file
from context_compression.sessions.transcripts.documents import read_values
from context_compression.sessions.transcripts.finder import HARNESSES, find_sessions, format_of
from context_compression.sessions.transcripts.repair import repair
from context_compression.sessions.transcripts.transcript import Recording, Transcript, TranscriptError, Warnings
from workspace_fs import WorkspaceError, open_workspace
from workspace_fs.workspace import WorkspaceLike

_CAUSE_CHARS = 200


def read_transcripts(
    path: str | os.PathLike[str], *, require_reply: bool = True, workspaces: Sequence[WorkspaceLike] = ()
) -> list[Transcript]:
    """Every session in a file. Raises `TranscriptError` if it holds none, or a malformed one.

    A session with no assistant message cannot be replayed, and is left out unless `require_reply` is false.
    Warnings about the file as a whole go with the last transcript.
    Offloaded results are looked for in every thread of `workspaces`.
    """
    path, warnings = Path(path), Warnings()
    recordings = checkpoint_file.read_threads(path, warnings) or find_sessions(
        path, read_values(path, warnings), warnings
    )
    if not recordings:
        names = ", ".join(["Anthropic", "Gemini", *(known.NAME for known in HARNESSES), checkpoint_file.NAME])
        raise TranscriptError(f"no OpenAI or LangChain messages found, nor another known format ({names})")
    sessions = []
    for number, (name, recording) in enumerate(zip(_names(path, recordings), recordings, strict=True), 1):
        transcript = _read(name, recording, f"session {number}: " if len(recordings) > 1 else "", workspaces)
        if require_reply and not any(isinstance(message, AIMessage) for message in transcript.messages):
            warnings["sessions with no assistant message, left out"] += 1
        else:
            sessions.append((transcript, recording.warnings))
    if not sessions:
        left_out = "".join(f"; {warning}" for warning in _listed(recordings[0].warnings))
        raise TranscriptError(f"no assistant message, so there is nothing to replay{left_out}")
    sessions[-1][1].update(warnings)
    return [replace(transcript, warnings=_listed(counts)) for transcript, counts in sessions]


def _read(name: str, recording: Recording, session: str, workspaces: Sequence[WorkspaceLike]) -> Transcript:
    try:
        messages = format_of(recording).read(recording)
        times = recording.call_times(messages)
        history = repair([_whole(message, workspaces) for message in messages], recording.warnings)
        return Transcript(name, history, (), recording.session_id, recording.user_id, times)
    except (ValueError, TranscriptError, ArchiveError, WorkspaceError) as error:
        record = f"record {recording.position}: " if recording.position else ""
        raise TranscriptError(f"{session}{record}{one_line(cause_of(error), _CAUSE_CHARS)}") from error


def _whole(message: BaseMessage, workspaces: Sequence[WorkspaceLike]) -> BaseMessage:
    for workspace in workspaces:
        if offloaded_to(message):
            (message,) = restore(open_workspace(workspace), [message], Losses(allowed=True))
    return message


def _names(path: Path, recordings: list[Recording]) -> list[str]:
    """The file's name; with several sessions, also their ids, or numbers where ids do not tell them apart."""
    stem = Path(path.name.removesuffix(".gz").removesuffix(".zst")).stem
    if len(recordings) == 1:
        return [stem]
    ids = [":".join(filter(None, (recording.user_id, recording.session_id))) for recording in recordings]
    distinct = all(ids) and len(set(ids)) == len(ids)
    return [f"{stem}#{label if distinct else number}" for number, label in enumerate(ids, 1)]


def _listed(warnings: Warnings) -> tuple[str, ...]:
    return tuple(f"{what}: {count}" for what, count in warnings.items() if count)
