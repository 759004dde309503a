"""The event log: one JSON line for each model call and each edit of a session. See docs/formats.md."""

from __future__ import annotations

import json
import logging
import re
import time
from typing import Any

from context_compression.sessions.formats import check_format
from workspace_fs import Workspace, WorkspaceError
from workspace_fs.search.index import EVENTS as EVENTS

EVENT_FORMAT = 1

# Quotes inside logged text are escaped, so only a record's own fields match.
_LOGGED = re.compile(r'^\{"format":\d+,"type":"(?:messages|prompt)","key":"(\w+)".*,"time":[\d.]+\}$', re.MULTILINE)

_LAST_TIME = 2**35  # past this, a time is no date
_MESSAGE: dict[str, Any] = {
    **dict.fromkeys(("chain", "role"), str),
    **dict.fromkeys(("id", "call", "status", "offloaded"), str | None),
    "tokens": int,
    "calls": [{"id": str | None, "tool": str}],
    "message": dict | None,
}
# What readers rely on. A list stands for any number of its item, and may be absent.
_SHAPES: dict[str, dict[str, Any]] = {
    "messages": {"after": str, "start": int, "messages": [_MESSAGE]},
    "prompt": {"key": str, "system": [dict], "tools": [dict]},
    "call": {
        **dict.fromkeys(("model", "head", "prompt"), str),
        **dict.fromkeys(("window", "tokens", "system_tokens", "schema_tokens", "length"), int),
        **dict.fromkeys(("thread", "agent", "reply", "cut", "error"), str | None),
        "exact": bool,
        "usage": dict | None,
    },
    "edit": {
        **dict.fromkeys(("tokens_before", "tokens_after"), int),
        **dict.fromkeys(("summary_input_tokens", "summary_output_tokens"), int | None),
        **dict.fromkeys(("archive", "cut"), str | None),
        "layer": str,
        "paths": [str],
        "indices": [int],
    },
    "fault": {"error": str},
}

logger = logging.getLogger("context_compression")


def log_path(session: str) -> str:
    return f"{EVENTS}/{session}.jsonl"


def parse_event(line: str, session: str) -> dict[str, Any]:
    """One record. Raises `ValueError` if a field is missing or of the wrong type."""
    record = check_format(json.loads(line), EVENT_FORMAT, log_path(session))
    _check(record, {"type": str, "time": int | float})
    if not 0 <= record["time"] < _LAST_TIME:
        raise ValueError("not a time")
    _check(record, _SHAPES.get(record["type"], {}))
    return record


def _check(value: Any, shape: Any) -> None:
    kind: Any = type(shape) if isinstance(shape, dict | list) else shape
    if not isinstance(value, kind):
        raise ValueError(f"{value!r:.40} is of the wrong type")
    if isinstance(shape, list):
        for item in value:
            _check(item, shape[0])
    elif isinstance(shape, dict):
        for name, inner in shape.items():
            _check(value.setdefault(name, []) if isinstance(inner, list) else value.get(name), inner)


class EventLog:
    """Collects records and appends them in one write. A log that cannot be written never stops a run."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lines: list[str] = []
        self._failing = False

    def logged_keys(self, session: str) -> set[str]:
        """The keys of the messages and prompts that earlier processes have logged."""
        try:
            text = self._workspace.read(log_path(session))
        except WorkspaceError:
            return set()
        return set(_LOGGED.findall(text))

    def add(self, kind: str, **fields: Any) -> None:
        # ASCII only, so that a torn line cannot end inside a character.
        record = {"format": EVENT_FORMAT, "type": kind, **fields, "time": round(time.time(), 3)}
        self._lines.append(json.dumps(record, separators=(",", ":"), default=str) + "\n")

    def flush(self, session: str) -> bool:
        """Returns whether the records were written."""
        text, self._lines = "".join(self._lines), []
        if not text:
            return True
        try:
            self._workspace.append(log_path(session), text)
        except WorkspaceError as error:
            if not self._failing:
                logger.warning("The event log is not being written: %s", error)
            self._failing = True
            return False
        self._failing = False
        return True
