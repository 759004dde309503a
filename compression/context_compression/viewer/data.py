"""What the page knows of a session."""

from __future__ import annotations

from typing import Any

from context_compression.errors import ArchiveError
from context_compression.replay.results import edit_fields
from context_compression.sessions.anatomy import cached_tokens
from context_compression.sessions.reader import Session
from context_compression.sessions.request_tree import RequestTree, Sent
from context_compression.viewer.stored import stored_files

_STEP_FIELDS = ("number", "time", "model", "window", "tokens", "uncompressed", "exact", "error")
_SENT_FIELDS = ("earlier", "history", "reply", "kinds", "link", "prompt", "problem")


def session_data(session: Session) -> dict[str, Any]:
    log = session.log
    if not log.steps:
        raise ArchiveError(f"Session {log.id} has no model call to show yet.")
    tree = RequestTree(session)
    files = stored_files(session, tree)
    problems = [*tree.problems, *(f"Storage failed at step {f['step']}: {f.get('error')}" for f in log.faults)]
    problems += [sent.problem for sent in tree.requests if sent.problem]
    problems += [*map(str, session.lost_archives), *(file["problem"] for file in files.values() if "problem" in file)]
    if log.unreadable_lines:
        problems.append(f"Lines of the log that could not be read: {log.unreadable_lines}.")
    elif log.has_gaps:
        problems.append("The log has lost some lines, so steps may be missing.")
    return {
        "id": log.id,
        "thread": log.thread,
        "saved": log.tokens_saved,
        "problems": list(dict.fromkeys(problems)),
        "steps": list(map(_step, tree.requests, _cached(session))),
        "originals": list(tree.originals.values()),
        "links": tree.links.values,
        "items": [item._asdict() | {"parts": [part._asdict() for part in item.parts]} for item in tree.items.values],
        "files": files,
        "texts": tree.texts.values,
    }


def _step(sent: Sent, cached: int | None) -> dict[str, Any]:
    return {
        **{name: getattr(sent.step, name) for name in _STEP_FIELDS},
        **{name: getattr(sent, name) for name in _SENT_FIELDS},
        "edits": [edit_fields(edit) | {"indices": edit["indices"]} for edit in sent.step.edits],
        "cached": cached,
    }


def _cached(session: Session) -> list[int] | list[None]:
    try:
        return cached_tokens(session)
    except ArchiveError:  # the steps that lost their cut say so
        return [None] * len(session.log.steps)
