"""`prune_state`: putting the summary in graph state in the place of the messages that it stands for."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from context_compression.core.cut import CUT_FORMAT
from context_compression.core.messages import mark_of, with_mark
from context_compression.core.view import summary_message
from context_compression.engine.conversation import Conversation
from context_compression.errors import ArchiveError
from context_compression.sessions.cuts import StoredCut, cut_mark, mark_name, marked_cut
from context_compression.sessions.formats import NewerFormatError, dump_record, read_record
from context_compression.sessions.opening import Opening, read_opening, resume_point, summary_record_path
from context_compression.sessions.references import area_mark
from workspace_fs import Workspace, WorkspaceError

logger = logging.getLogger("context_compression")


def base_mark(opening: Opening, workspace: Workspace) -> dict[str, Any] | None:
    """The record of the summary that opens the messages, from its metadata or else from the workspace."""
    if opening.summary is None or opening.archive is None:
        return None
    if mark := mark_of(opening.summary):
        try:
            return _checked(mark, opening.archive, mark_name(opening.summary))
        except NewerFormatError:
            raise
        except ArchiveError as error:
            logger.warning("%s Its copy in the workspace is used.", error)
    path = summary_record_path(opening.archive)
    try:
        return _checked(read_record(workspace, path, CUT_FORMAT), opening.archive, path)
    except (ArchiveError, WorkspaceError) as error:
        logger.warning("%s The summary is treated as the user's first message.", error)
        return None


def _checked(mark: dict[str, Any], archive: str, name: str) -> dict[str, Any]:
    cut, path = marked_cut(mark, name)
    if not (path and cut.summary and cut.summary.archive == archive and cut.upto == cut.summary.covers):
        raise ArchiveError(f"{name} is corrupt: it does not describe the summary of {archive}.")
    return mark


class Pruned(NamedTuple):
    """How to change state: `summary` replaces the message of its id, and the messages `removed` go."""

    summary: BaseMessage
    removed: list[str]


def prune(conversation: Conversation, state: Sequence[BaseMessage], reply: list[BaseMessage]) -> Pruned | None:
    """The change to state that removes what is archived; None if it is not safe."""
    history, cut = conversation.history, conversation.cut
    assert cut.summary
    opening = read_opening(state)
    archived = history.between(history.start, cut.summary.covers)
    start = opening.body if conversation.base.cut.summary else opening.pinned
    end = start + len(archived)
    if list(state[start:end]) != archived:
        logger.warning("State is not pruned: an outer middleware changed the messages before they were archived.")
        return None
    ids = [message.id for message in state[opening.pinned : end] if message.id is not None]
    resume = resume_point([*state[end:], *reply])
    if not ids or resume is None:
        return None
    base = cut.summary_alone().model_copy(update={"upto": cut.summary.covers, "chain": cut.summary.chain})
    mark = cut_mark(StoredCut(base, conversation.stored.path), with_ledger=True)
    mark |= {"session": conversation.journal.session, **area_mark(conversation.workspace)}
    try:
        # State is the only other copy, and the archives may be as old as an earlier process.
        conversation.check_archives()
        conversation.workspace.write(summary_record_path(cut.summary.archive), dump_record(mark))
    except (ArchiveError, WorkspaceError) as error:
        logger.warning("State is not pruned: %s", error)
        return None
    # Reusing an id replaces that message in place, and keeps the summary out of the `messages` stream.
    summary = with_mark(summary_message(cut.summary, base.ledger), {**mark, "resume": resume}, id=ids[0])
    return Pruned(summary, ids[1:])
