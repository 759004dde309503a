"""The event log: one JSON line for each model call and each edit of a session. See docs/formats.md."""

from __future__ import annotations

import json
import logging
import re
import time
from typing import Any

from workspace_fs import Workspace, WorkspaceError
from workspace_fs.paths import EVENTS as EVENTS
from workspace_fs.text import without_bom

EVENT_FORMAT = 1
LAST_TIME = 2**35  # past this, a time is no date

# Quotes inside logged text are escaped, so only a record's own fields match.
_ANSWERED = re.compile(r',"reply":"(\w+)".*,"time":(\d+(?:\.\d+)?)\}\r?$', re.MULTILINE)
_LOGGED = re.compile(r'^\{"format":\d+,"type":"(?:messages|prompt)","key":"(\w+)".*,"time":[\d.]+\}\r?$', re.MULTILINE)

logger = logging.getLogger("context_compression")


def log_path(session: str) -> str:
    return f"{EVENTS}/{session}.jsonl"


def session_of_log(path: str) -> str:
    return path.removeprefix(f"{EVENTS}/").removesuffix(".jsonl")


def log_lines(text: str) -> list[str]:
    """The lines that are not blank, however an editor saved them. Any of them may be torn."""
    return list(filter(str.strip, without_bom(text).replace("\r", "\n").split("\n")))


class EventLog:
    """Collects records and appends them in one write. A log that cannot be written never stops a run."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lines: list[str] = []
        self._failing = False

    def logged_keys(self, session: str) -> set[str]:
        """The keys of the messages and prompts that earlier processes have logged."""
        return set(_LOGGED.findall(self._text(session)))

    def last_call(self, session: str) -> tuple[float, str] | None:
        """When any process last had a reply, and the chain up to that reply."""
        text = self._text(session)
        calls = _ANSWERED.findall(text, max(text.rfind('"reply":"') - 1, 0))
        return (float(calls[-1][1]), calls[-1][0]) if calls else None

    def _text(self, session: str) -> str:
        try:
            return without_bom(self._workspace.read(log_path(session)))
        except WorkspaceError:
            return ""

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
