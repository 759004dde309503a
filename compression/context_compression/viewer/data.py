"""What the page knows of a session."""

from __future__ import annotations

from typing import Any

from context_compression.errors import ArchiveError
from context_compression.replay.results import edit_fields
from context_compression.sessions.anatomy import cached_tokens, composition
from context_compression.sessions.log import SessionLog, Step
from context_compression.sessions.reader import Session
from context_compression.viewer.requests import ROOT, RequestTree
from context_compression.viewer.stored import stored_files

_STEP_FIELDS = ("number", "time", "model", "window", "tokens", "uncompressed", "exact", "error")


def session_data(session: Session) -> dict[str, Any]:
    log, tree = session.log, RequestTree(session)
    if not log.steps:
        raise ArchiveError(f"Session {log.id} has no model call to show yet.")
    steps = [_step(session, tree, step) for step in log.steps]
    for step, earlier, cached in zip(steps, _earlier_steps(log), _cached(session), strict=True):
        step |= {"earlier": earlier, "cached": cached}
    paths = [path for item in tree.items.numbers for path in (item.offloaded, *item.paths) if path]
    files = stored_files(session, paths, tree.texts)
    problems = [*tree.problems, *(f"Storage failed at step {f['step']}: {f.get('error')}" for f in log.faults)]
    if not all(item.recorded for item in tree.items.numbers):
        problems += dict.fromkeys(map(str, session.lost_archives))
    if log.unreadable_lines:
        problems.append(f"Lines of the log that could not be read: {log.unreadable_lines}.")
    elif log.has_gaps:
        problems.append("The log has lost some lines, so steps may be missing.")
    return {
        "id": log.id,
        "thread": log.thread,
        "saved": log.tokens_saved,
        "problems": problems,
        "steps": steps,
        "links": list(tree.links.numbers),
        "items": [item._asdict() for item in tree.items.numbers],
        "files": files,
        "texts": list(tree.texts.numbers),
    }


def _step(session: Session, tree: RequestTree, step: Step) -> dict[str, Any]:
    reply = session.log.nodes.get(step.reply or "")
    data = {
        **{name: getattr(step, name) for name in _STEP_FIELDS},
        "edits": list(map(edit_fields, step.edits)),
        "kinds": {"unknown": step.tokens},
        "prompt": [],
        "link": ROOT,
    }
    try:
        data["kinds"] = kinds = composition(session, step)
        data["link"] = tree.request(step, kinds)
        data["prompt"] = tree.prompt(step)
    except ArchiveError as error:
        data["problem"] = str(error)
    return data | {"reply": tree.items.add(tree.whole(reply)) if reply else None}


def _cached(session: Session) -> list[int] | list[None]:
    try:
        return cached_tokens(session)
    except ArchiveError:  # the steps that lost their cut say so
        return [None] * len(session.log.steps)


def _earlier_steps(log: SessionLog) -> list[int | None]:
    """For each step, the one that it carries on from. After a fork, that is not the one before."""
    by_head: dict[str, int] = {}
    earlier = []
    for step in log.steps:
        node = log.nodes.get(step.head)
        while node and node.chain not in by_head:
            parent = log.nodes.get(node.parent)
            node = parent if parent and parent.index < node.index else None
        earlier.append(by_head[node.chain] if node else None)
        by_head[step.head] = step.number
    return earlier
