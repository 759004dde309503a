"""One line's worth about a session. Like the log, it needs no LangChain."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from context_compression.sessions.log import SessionLog

_GOAL_CHARS = 200


def overview(log: SessionLog) -> dict[str, Any]:
    last = log.steps[-1] if log.steps else None
    goal = _first_words(log)
    return {
        "id": log.id,
        "thread": log.thread,
        "agent": last.agent if last else None,
        "model": last.model if last else None,
        "started": timestamp(log.started) if log.started else None,
        "updated": timestamp(last.time) if last else None,
        "goal": None if goal is None else " ".join(goal.split())[:_GOAL_CHARS],
        "steps": len(log.steps),
        "tokens": sum(step.tokens for step in log.steps if not step.error),
        "tokens_saved": log.tokens_saved,
        "exact_tokens": all(step.exact for step in log.steps),
        "compressions": dict(log.compressions),
    }


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _first_words(log: SessionLog) -> str | None:
    """The user's first message: from the log, or else from the first summary, which quotes it."""
    first = next((node for node in log.nodes.values() if node.role == "user"), None)
    from_the_start = any(node.index == 0 for node in log.nodes.values())
    match first.record if first and from_the_start else None:
        case {"content": str(text)}:
            return text
        case {"content": list(blocks)}:
            texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
            return " ".join(text for text in texts if isinstance(text, str))
    made = (edit.get("cut") for edit in log.edits if edit.get("archive"))
    path = next(made if from_the_start else (step.cut for step in log.steps), None)
    try:
        return next((str(item["text"]) for item in log.summary_in(path)["said"] if item["role"] == "user"), None)
    except (KeyError, TypeError):  # no summary, or damage that `verify` names
        return None
