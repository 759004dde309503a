"""How a list of messages begins: system messages, perhaps a summary that replaced the rest, then the conversation."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from context_compression.core.messages import digest, fingerprint, mark_of, role_of, text_of
from context_compression.core.summary import archive_named_in
from workspace_fs.paths import CACHE

PLACE_AS_ID = "sdk-"
"""How the ids begin that the SDK front end makes from a message's place."""

_MADE_UP_ID = re.compile(r"(?:lc_)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MOST_AHEAD = 20


class Opening(NamedTuple):
    """Where the parts of a message list's beginning lie."""

    pinned: int
    """How many messages lead the list and are always sent: system messages, and any put ahead of the summary."""
    summary: BaseMessage | None
    """The summary that `prune_state` left in the place of the archived messages."""
    archive: str | None
    body: int
    """Where the messages that are not archived begin."""


def archive_behind(message: BaseMessage) -> str | None:
    """The archive that a message stands for, if it reads as a summary."""
    return archive_named_in(text_of(message)) if isinstance(message, HumanMessage) else None


def leading_system(messages: Sequence[BaseMessage], start: int = 0) -> int:
    """Where the system messages that begin at `start` end."""
    while start < len(messages) and role_of(messages[start]) in ("system", "developer"):
        start += 1
    return start


def read_opening(messages: Sequence[BaseMessage], pinned: int = 0) -> Opening:
    """`pinned` messages are known not to be part of the conversation."""
    pinned = leading_system(messages, pinned)
    # The summary takes the place of the first message that has an id; any before it could not be removed.
    # So one before it that does have an id was put there since, by the app.
    ahead, replied = pinned, False
    for at in range(pinned, len(messages)):
        message = messages[at]
        archive = archive_behind(message)
        # After a reply, a summary without our mark is one that the user has pasted.
        if archive and (mark_of(message) or not replied):
            return Opening(ahead, message, archive, _resume(messages, at))
        replied = replied or role_of(message) == "assistant"
        if message.id is not None:
            ahead = at + 1
            if ahead - pinned > _MOST_AHEAD:
                break
    return Opening(pinned, None, None, pinned)


def _resume(messages: Sequence[BaseMessage], summary_at: int) -> int:
    """Skip archived messages that are still there, as in a parent graph, which sees no removals."""
    match mark_of(messages[summary_at]).get("resume"):
        case [str(kept_id), int(back)]:
            found = (at for at in range(summary_at + 1, len(messages)) if messages[at].id == kept_id)
            return max(next(found, 0) - back, summary_at + 1)
        case _:
            return summary_at + 1


def resume_point(kept: Sequence[BaseMessage]) -> list[Any] | None:
    """The first id among the kept messages, and how many of them come before it."""
    return next(([message.id, back] for back, message in enumerate(kept) if message.id is not None), None)


def summary_record_path(archive: str) -> str:
    """Where a pruning summary's metadata is kept, for callers that drop it."""
    return f"{CACHE}/summaries/{digest(archive)}.json"


def session_id(thread: str | None, conversation: Sequence[BaseMessage]) -> str | None:
    """The same for every turn of a conversation, and different for a subagent's on the same thread.

    With no thread id it takes the first reply too, and so is None until there is one.
    """
    if not conversation:
        return None
    first = fingerprint(conversation[0])
    if thread is not None:
        return digest(thread, first)[:12]
    reply = next((message for message in conversation if role_of(message) == "assistant"), None)
    if reply is None:
        return None
    # A caller that drops ids gets new random ones on every turn; a provider's id is worth having.
    reply_id = "" if _MADE_UP_ID.fullmatch(reply.id or "") else reply.id or ""
    return digest(fingerprint(reply, first), reply_id)[:12]
