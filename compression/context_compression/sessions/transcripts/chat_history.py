"""Files that hold many chats by id: `{session: [...]}`, and LangChain.js's `{user: {session: {"messages": [...]}}}`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from context_compression.sessions.transcripts.message_list import is_message
from context_compression.sessions.transcripts.transcript import RECORDS_TRIED, UNKNOWN, Record, Recording, Warnings


def chats(path: Path, document: Record, warnings: Warnings) -> list[Recording]:
    """A recording for each session id. None at all if the document is something else."""
    entries = list(_entries(document))
    if not any(holds_messages(_messages(value)) for _, _, value in entries):
        return []
    found = []
    for user, session, value in entries:
        if (records := _messages(value)) == [] or holds_messages(records):
            found.append(Recording(path, records, session_id=session, user_id=user or None))
        else:
            warnings[UNKNOWN] += 1
    return found


def holds_messages(value: Any) -> bool:
    return isinstance(value, list) and any(
        isinstance(item, dict) and is_message(item) for item in value[:RECORDS_TRIED]
    )


def _entries(document: Record) -> Iterator[tuple[str, str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict) and not isinstance(value.get("messages"), list):
            yield from ((key, session, chat) for session, chat in value.items())
        else:
            yield "", key, value


def _messages(chat: Any) -> Any:
    return chat.get("messages") if isinstance(chat, dict) else chat
