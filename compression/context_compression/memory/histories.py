"""Resuming a chat that another program saved."""

from __future__ import annotations

import logging
import os

from langchain_core.messages import BaseMessage

from context_compression.core.text import one_line
from context_compression.sessions.transcripts import Transcript, TranscriptError, read_transcripts

_LISTED = 10

logger = logging.getLogger("context_compression")


def load_chat(
    path: str | os.PathLike[str], session_id: str | None = None, *, user_id: str | None = None
) -> list[BaseMessage]:
    """The messages of one chat in a history file, ready to pass to an agent.

    It reads any transcript format of `bench`, and so these shapes of chat history:

    - `messages_to_dict` or `FileChatMessageHistory`: `[{"type": "human", "data": {"content": ...}}]`
    - `{session: [{"type": "human", "content": ...}]}`
    - LangChain.js: `{user: {session: {"messages": [...]}}}`, where the user is often ""

    The ids choose among several chats; in a checkpoint file, `session_id` is the thread id. Tool calls and results are
    included. Repairs, such as a result for an unanswered call, are logged.
    Raises `CompressionError` if the file cannot be read, or the ids do not match exactly one chat.
    """
    try:
        chat = _choose(read_transcripts(path, require_reply=False), session_id, user_id)
    except TranscriptError as error:
        raise TranscriptError(f"{os.fspath(path)}: {error}") from error
    for warning in chat.warnings:
        logger.warning("%s: %s", os.fspath(path), warning)
    return chat.messages


def _choose(chats: list[Transcript], session_id: str | None, user_id: str | None) -> Transcript:
    matching = [c for c in chats if session_id in (None, c.session_id) and user_id in (None, c.user_id or "")]
    if len(matching) == 1:
        return matching[0]
    if matching:
        raise TranscriptError(f"{len(matching)} chats match; choose one by session_id and user_id: {_list(matching)}")
    raise TranscriptError(f"no chat has session_id={session_id!r} and user_id={user_id!r}; it holds {_list(chats)}")


def _list(chats: list[Transcript]) -> str:
    names = [repr(c.session_id) + (f" of user {c.user_id!r}" if c.user_id else "") for c in chats[:_LISTED]]
    more = f" and {len(chats) - _LISTED:,} more" if len(chats) > _LISTED else ""
    return ", ".join(one_line(name, 100) for name in names) + more
