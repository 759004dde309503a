"""Archives: the raw messages that a summary stands for, each file linked to the one before."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from context_compression.core.messages import calls_of, role_of, strings_in, text_of
from context_compression.errors import ArchiveError
from context_compression.sessions.codec import decode_message, encode_message
from context_compression.sessions.formats import dump_record, read_record
from workspace_fs import Workspace
from workspace_fs.paths import CACHE, content_path

ARCHIVE_FORMAT = 1
ARCHIVES = f"{CACHE}/session_history/"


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
    record = read_record(workspace, path, ARCHIVE_FORMAT)
    try:
        messages = [decode_message(item) for item in record["original_messages"]]
        return Archive(path, record["start"], record["chain"], record["previous"], messages)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ArchiveError(f"{path} is corrupt: {error!r}.") from None
