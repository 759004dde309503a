"""Archives: the raw messages that a summary stands for, each file linked to the one before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.errors import ArchiveError
from context_compression.sessions.archive_text import ARCHIVES as ARCHIVES
from context_compression.sessions.archive_text import transcript
from context_compression.sessions.codec import decode_message, encode_message
from context_compression.sessions.formats import MALFORMED, dump_record, read_record
from workspace_fs import Workspace
from workspace_fs.paths import STORED_PATH, content_path

ARCHIVE_FORMAT = 1
_FIELDS: dict[str, Any] = {"previous": str | None, "start": int, "chain": str, "original_messages": list}


@dataclass(frozen=True)
class Archive:
    """One file of archived messages."""

    path: str
    start: int
    """The index of its first message in the conversation."""
    chain: str
    """The hash of the conversation up to its last message."""
    previous: str | None
    messages: list[BaseMessage]


def archive_file(messages: Sequence[BaseMessage], start: int, chain: str, previous: str | None) -> tuple[str, str]:
    """A path and a text. It holds no time, so a retry writes the same file."""
    record = {
        "format": ARCHIVE_FORMAT,
        "previous": previous,
        "start": start,
        "chain": chain,
        "original_messages": [encode_message(message) for message in messages],
    }
    text = dump_record(record)
    return content_path("session_history", "session", text, ".json"), text


def read_archive(workspace: Workspace, path: str) -> Archive:
    record = _read(workspace, path)
    try:
        messages = [decode_message(item) for item in record["original_messages"]]
    except Exception as error:  # an artifact's own class may raise anything
        raise ArchiveError(f"{path} is corrupt: {error!r}.") from None
    return Archive(path, record["start"], record["chain"], record["previous"], messages)


def read_transcript(workspace: Workspace, path: str) -> str:
    """An archive as the text that `recall_read` pages, and that the positions of search hits count in."""
    record = _read(workspace, path)
    try:
        return transcript(record)
    except MALFORMED as error:
        raise ArchiveError(f"{path} is corrupt: {error!r}.") from None


def check_archived(workspace: Workspace, path: str, messages: Sequence[BaseMessage]) -> None:
    """Raise unless the archives that end at `path` end with `messages`, to the last id and artifact."""
    waiting = [encode_message(message) for message in messages]
    while waiting:
        record = _read(workspace, path)
        held = record["original_messages"]
        if not held or held != waiting[-len(held) :] or (len(held) < len(waiting) and not record["previous"]):
            raise ArchiveError(f"{path} does not hold these very messages.")
        del waiting[-len(held) :]
        path = record["previous"]


def _read(workspace: Workspace, path: str) -> dict[str, Any]:
    # A name that holds its file's hash is also what rules out a loop of links.
    if not STORED_PATH.fullmatch(path):
        raise ArchiveError(f"{path} is not the name of an archive.")
    record = read_record(workspace, path, ARCHIVE_FORMAT)
    for field, kind in _FIELDS.items():
        if field not in record or not isinstance(record[field], kind):
            raise ArchiveError(f"{path} is corrupt: it has no valid {field!r}.")
    return record
