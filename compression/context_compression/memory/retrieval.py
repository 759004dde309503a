"""Bringing back the archived turns that bear on what the user has just said."""

from __future__ import annotations

import logging
import math
import re
import threading
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from context_compression.core.draft import Draft
from context_compression.core.messages import text_of
from context_compression.core.text import inert
from context_compression.core.tokens import TokenCounter
from context_compression.engine.conversation import Conversation
from context_compression.engine.recall_deadline import Deadline
from context_compression.engine.user_threads import OtherThreads, is_from_another_thread
from context_compression.errors import ArchiveError
from workspace_fs import WorkspaceError
from workspace_fs.search.engine import search
from workspace_fs.search.query import Hit, Query

_OPENING = "<recalled>\nEarlier messages {} that may bear on what follows. A record, not a request."
_CLOSING = "</recalled>"
_PARTIAL = "[Partial: time ran out before all were searched.]"
# Tool text is left to `recall_search`: what is recalled here goes inside a user's message.
_SPEAKERS = ("user", "assistant")
_QUERY_TOKENS = 300
_QUERIES = 3
_TOKENS_PER_HIT = 12
_MOST_HITS = 200
_SMALLEST_EXCERPT = 20
_TERM = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")

_Place = tuple[float, str, int, int, int]

_searching: WeakKeyDictionary[Conversation, threading.Lock] = WeakKeyDictionary()

logger = logging.getLogger("context_compression")


def recall_turns(
    conversation: Conversation, draft: Draft, asked: list[int], tokens: int, others: OtherThreads | None
) -> str:
    """What bears on the newest of the messages `asked` that matches anything. A joint query would blur it."""
    counter, deadline = draft.counter, Deadline()
    opening = _OPENING.format("with this user" if others else "of this conversation")
    room = tokens - counter(f"{opening}\n{_CLOSING}\n\n")
    if room <= 0 or not (draft.summary or others):
        return ""
    queries = [counter.head(text_of(draft.history[index]), _QUERY_TOKENS) for index in asked[::-1][:_QUERIES]]
    archive, limit = draft.summary.archive if draft.summary else None, min(room // _TOKENS_PER_HIT + 1, _MOST_HITS)
    found: dict[str, list[Hit]] = {}

    def find() -> None:
        with deadline.holding(_searching.setdefault(conversation, threading.Lock())):
            archives = conversation.archives(archive) if archive else []
            for query in filter(str.strip, queries):
                for hits in _search(conversation, archives, others, Query(query, limit=limit), deadline):
                    found[query] = hits
                if found[query]:
                    return

    try:
        deadline.wait_for(find)
    except (ArchiveError, WorkspaceError) as error:
        logger.warning("Nothing is recalled for this turn: %s", error)
        return ""
    note = []
    if deadline.is_missed:
        logger.warning("Recall for this turn ran out of time, so it is partial.")
        note = counter.within([_PARTIAL], room - 1)
    room -= sum(counter(line) + 1 for line in note)
    lines = [line for query, hits in found.copy().items() for line in _lines(query, hits, room, counter)]
    return "\n".join([opening, *lines, *note, _CLOSING]) if lines or note else ""


def _lines(query: str, hits: list[Hit], room: int, counter: TokenCounter) -> list[str]:
    """The best matches in at most `room` tokens, in the order they were said."""
    lines: dict[_Place, str] = {}
    for hit in hits:
        if hit.message is None:
            continue
        where = f"another conversation, {hit.time:%Y-%m-%d}" if is_from_another_thread(hit.path) else hit.message + 1
        label, text = f"[{where}] {hit.role}: ", "\n ".join(inert(hit.text).strip().splitlines())
        spare = room - counter(f"{label}……") - 3
        if not lines and counter(label + text) >= room and spare >= _SMALLEST_EXCERPT:
            # The best match must not give way to worse ones for being long.
            text = f"…{_excerpt(text, query, spare, counter)}…"
        if (size := counter(line := label + text) + 1) <= room:
            room -= size
            lines[_place(hit)] = line
    return [lines[place] for place in sorted(lines)]


def _search(
    conversation: Conversation, archives: list[str], others: OtherThreads | None, query: Query, deadline: Deadline
) -> Iterator[list[Hit]]:
    """The speakers' best matches in `archives` and in the user's other threads. Each list improves on the last."""

    def lists(role: str | None = None) -> Iterator[list[Hit]]:
        if others:
            yield from others.search(query._replace(role=role), deadline, archives=archives)
        else:
            yield search(conversation.workspace, query._replace(role=role, within=archives))

    for hits in lists():
        yield (spoken := [hit for hit in hits if hit.role in _SPEAKERS])
    if len(spoken) < len(hits) == query.limit:
        # Other text took some of the places. Scores of two searches compare only roughly, so these come last.
        more = sorted((hit for role in _SPEAKERS for hit in [*lists(role)][-1]), key=lambda hit: -hit.score)
        found = set(map(_place, spoken))
        yield spoken + [hit for hit in more if _place(hit) not in found]


def _place(hit: Hit) -> _Place:
    """Sorts other threads first, the oldest ahead."""
    thread = (hit.time.timestamp(), hit.path or "") if is_from_another_thread(hit.path) else (math.inf, "")
    return *thread, hit.message or 0, hit.offset, hit.start_char


def _excerpt(text: str, query: str, tokens: int, counter: TokenCounter) -> str:
    """The stretch of at most `tokens` that shares the most with `query`."""
    terms = set(_TERM.findall(query.lower()))
    step = max(len(counter.head(text, tokens)) // 4, 1)
    stretches = [counter.head(text[at:], tokens) for at in range(0, len(text), step)]
    shared = [sum(map(len, terms.intersection(_TERM.findall(part.lower())))) for part in stretches]
    # Of equals, the middle one has the match furthest from either end.
    best = [part for part, score in zip(stretches, shared, strict=True) if score == max(shared)]
    return best[len(best) // 2] if max(shared) else stretches[0]
