"""Archives: the raw messages that a summary stands for, each file linked to the one before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.core.messages import calls_of, role_of, strings_in, text_of
from context_compression.errors import ArchiveError
from context_compression.sessions.codec import decode_message, encode_message
from context_compression.sessions.formats import dump_record, read_record
from workspace_fs import Workspace
from workspace_fs.paths import CACHE, STORED_PATH, content_path

ARCHIVE_FORMAT = 1
ARCHIVES = f"{CACHE}/session_history/"
_FIELDS: dict[str, Any] = {"previous": str | None, "start": int, "chain": str, "original_messages": list}


@dataclass(frozen=True)
class Archive:
    path: str
    start: int
    """The index of its first message in the conversation."""
    chain: str
    """The hash of the conversation up to its last message."""
    previous: str | None
    messages: list[BaseMessage]

    def as_text(self) -> str:
        """The messages as a transcript, which pages and searches better than escaped JSON."""
        lines = [f"Earlier messages are in {self.previous}"] if self.previous else []
        for number, message in enumerate(self.messages, self.start + 1):
            lines += [f"--- message {number}: {role_of(message)} ---", text_of(message)]
            for call in calls_of(message):
                lines.append(f"call {call.name}")
                fields = call.args if isinstance(call.args, dict) else {"arguments": call.args}
                lines += [f"{key}: {_argument_text(value)}" for key, value in fields.items()]
        return "\n".join(filter(None, lines))


def _argument_text(value: object) -> str:
    texts = list(strings_in(value))
    if isinstance(value, str):
        return value
    # Nested text is shown raw as well, so that a search for it need not know how JSON escapes it.
    return "\n".join([dump_record(value), *(text for text in texts if "\n" in text or '"' in text)])


def write_archive(
    workspace: Workspace, messages: Sequence[BaseMessage], *, start: int, chain: str, previous: str | None
) -> str:
    """Store durably and return the path. It holds no time, so a retry writes the same file."""
    record = {
        "format": ARCHIVE_FORMAT,
        "previous": previous,
        "start": start,
        "chain": chain,
        "original_messages": [encode_message(message) for message in messages],
    }
    text = dump_record(record)
    path = content_path("session_history", "session", text, ".json")
    workspace.write(path, text)
    return path


def read_archive(workspace: Workspace, path: str) -> Archive:
    record = _read(workspace, path)
    try:
        messages = [decode_message(item) for item in record["original_messages"]]
    except Exception as error:  # an artifact's own class may raise anything
        raise ArchiveError(f"{path} is corrupt: {error!r}.") from None
    return Archive(path, record["start"], record["chain"], record["previous"], messages)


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
