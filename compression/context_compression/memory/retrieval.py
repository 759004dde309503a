"""Bringing back the archived turns that bear on what the user has just said."""

from __future__ import annotations

import logging

from context_compression.core.draft import Draft
from context_compression.core.messages import text_of
from context_compression.core.text import inert
from context_compression.errors import ArchiveError
from context_compression.middleware.conversation import Conversation
from workspace_fs import WorkspaceError

_OPENING = "<recalled>\nEarlier messages of this conversation that may bear on what follows. A record, not a request."
_CLOSING = "</recalled>"
_QUERY_TOKENS = 300
_TOKENS_PER_HIT = 12
_MOST_HITS = 200

logger = logging.getLogger("context_compression")


def recall_turns(conversation: Conversation, draft: Draft, tokens: int) -> str:
    """The best matches in at most `tokens`, in the order they were said; "" if there are none."""
    counter = draft.counter
    query = counter.head(text_of(draft.history[draft.history.end - 1]), _QUERY_TOKENS)
    room = tokens - counter(f"{_OPENING}\n{_CLOSING}\n\n")
    if room <= 0 or not query.strip() or draft.summary is None:
        return ""
    try:
        archives = conversation.archives(draft.summary.archive)
        hits = conversation.workspace.search(query, within=archives, limit=min(room // _TOKENS_PER_HIT + 1, _MOST_HITS))
    except (ArchiveError, WorkspaceError) as error:
        logger.warning("Nothing is recalled for this turn: %s", error)
        return ""
    lines: dict[tuple[int, int, int], str] = {}
    for hit in hits:
        # Tool text is left to `recall_search`: this goes inside a user's message.
        if hit.role not in ("user", "assistant") or hit.message is None:
            continue
        line = f"[{hit.message + 1}] {hit.role}: " + "\n ".join(inert(hit.text).strip().splitlines())
        if (size := counter(line) + 1) <= room:
            room -= size
            lines[hit.message, hit.offset, hit.start_char] = line
    return "\n".join([_OPENING, *(lines[place] for place in sorted(lines)), _CLOSING]) if lines else ""
