"""Following a conversation whose oldest messages other code removes on every turn."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress

from langchain_core.messages import BaseMessage

from context_compression.core.messages import mark_of, role_of
from context_compression.engine.conversation import Conversation
from context_compression.errors import ArchiveError
from context_compression.sessions.cuts import has_cut_mark, marked_cut
from context_compression.sessions.events import EVENTS, log_path, session_of_log
from context_compression.sessions.log import Node, SessionLog
from context_compression.sessions.opening import PLACE_AS_ID
from context_compression.sessions.restore import Losses, archived_messages
from workspace_fs import Workspace, WorkspaceError


def landmarks(messages: Sequence[BaseMessage]) -> set[str]:
    """The ids of the first message and the last reply, by which trimmed messages are known again. Both or none."""
    reply = next((message for message in reversed(messages) if role_of(message) == "assistant"), None)
    first, last = (_lasting_id(messages[0]), _lasting_id(reply)) if reply else (None, None)
    return {first, last} if first and last else set()


def _lasting_id(message: BaseMessage) -> str | None:
    """An id that only says where a message is would be found in any conversation, and moves to other messages."""
    return None if message.id is None or message.id.startswith(PLACE_AS_ID) else message.id


def logged_session(area: Workspace, session: str, ids: set[str]) -> str | None:
    """The session that has logged the messages with these ids, if `session` itself has no log."""
    with suppress(WorkspaceError):
        for file in [] if area.exists(log_path(session)) else sorted(area.list(EVENTS), key=lambda f: -f.modified):
            log = area.read(file.path)
            if all(f'"id":{json.dumps(name)},"role"' in log for name in ids):
                return session_of_log(file.path)
    return None


def untrimmed(conversation: Conversation, messages: list[BaseMessage]) -> list[BaseMessage]:
    """`messages` with what was trimmed put back, if the summary stands for it. None of that is ever sent.

    A single removal may be meant to erase something, so it is honoured. Only the next one shows a trimmer.
    """
    history, was_trimmed = conversation.history, conversation.is_trimmed
    if history.start or len(messages) < 2 or history.end < 2:
        return messages
    kept = 1 if messages[0].id == history[0].id else 0  # many trimmers spare the first message
    first = _lasting_id(messages[kept])
    places = range(kept + 1, history.end) if first not in (None, history[kept].id) else ()
    resume = next((index for index in places if history[index].id == first), None)
    if resume is None:
        conversation.is_trimmed = was_trimmed and role_of(messages[-1]) != "user"
        return messages
    conversation.is_trimmed = True
    if not was_trimmed or resume > conversation.cut.first_shown:
        return messages
    return [*messages[:kept], *history.between(kept, resume), *messages[kept:]]


def untrimmed_branch(log: SessionLog) -> list[Node]:
    """The last branch, with what was trimmed put back. As above, a single removal is honoured."""
    latest: dict[str, Node] = {}
    moved_from: dict[str, Node] = {}
    for node in log.nodes.values():
        if node.id:
            if (before := latest.get(node.id)) and before.index > node.index:
                moved_from[node.chain] = before
            latest[node.id] = node
    last = branch = log.path(log.head)
    whole, removals = list(last), 0
    while moved := next((node for node in reversed(branch) if node.chain in moved_from), None):
        after, branch = log.path(moved.chain), log.path(moved_from[moved.chain].chain)
        kept = int(branch[0] is after[0])
        resume = kept + len(branch) - len(after)
        # Otherwise it was taken from the middle, which no trimmer does.
        if [node.said for node in branch[resume:]] == [node.said for node in after[kept:]]:
            whole[kept:kept] = branch[kept:resume]
            removals += 1
    return whole if removals > 1 else last


def archived_opening(area: Workspace, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """What was trimmed from before `messages`, for a process that has not seen it, if their summary stands for it."""
    with suppress(ArchiveError, WorkspaceError):
        marked = next(filter(has_cut_mark, reversed(messages)), None)
        if marked and (summary := marked_cut(mark_of(marked)).cut.summary):
            archived = archived_messages(lambda _: area, summary.archive, Losses(allowed=False), set())
            ids = [message.id for message in archived]
            return archived[: ids.index(messages[0].id)] if messages[0].id in ids else []
    return []
