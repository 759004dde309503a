"""One line's worth about a session. Like the log, it needs no LangChain."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from context_compression.errors import ArchiveError
from context_compression.sessions.formats import read_record
from context_compression.sessions.log import SessionLog
from context_compression.sessions.references import holder_of

_GOAL_CHARS = 200
_CUT_FORMAT = 1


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
    match first.record if first else None:
        case {"content": str(text)}:
            return text
        case {"content": list(blocks)}:
            texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
            return " ".join(text for text in texts if isinstance(text, str))
    path = next((edit.get("cut") for edit in log.edits if edit.get("archive")), None)
    try:
        said = read_record(holder_of(log.workspace, path), path, _CUT_FORMAT)["summary"]["said"] if path else []
        return next((str(item["text"]) for item in said if item["role"] == "user"), None)
    except (ArchiveError, KeyError, TypeError):  # `verify` names the damage
        return None
