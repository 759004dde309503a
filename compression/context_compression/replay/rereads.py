"""The reads that an agent must repeat, when the text that it is about to edit has left the request."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from context_compression.core.calls import file_use
from context_compression.core.messages import calls_of
from context_compression.replay.identifiers import visible_text
from context_compression.replay.meter import Part

SHORTEST_LINE = 20
LINES_AROUND = 40

_ID = "replay-reread-"
_OLD_TEXT = re.compile(r"old_?(?:string|str|text)", re.IGNORECASE)


class _FileEdit(NamedTuple):
    """A call that replaces text in a file."""

    path: str
    lines: dict[str, int]
    """Each line of its old text that counts, and the position of the last message that showed it."""


class _ReadTool(NamedTuple):
    """How the recorded agent reads a file."""

    name: str = "read_file"
    path_key: str = "path"
    command: str | None = None
    """For an editor that names the operation in an argument."""


class FileEdits:
    """A recording's edits, by the index of the reply that makes them."""

    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        self._texts: list[str] = []
        self._edits: list[list[_FileEdit]] = []
        for message in messages:
            if isinstance(message, AIMessage):
                self._edits.append(list(self._edits_in(message)))
            self._texts.append(visible_text(message))
        self._tool = next(_read_tools(messages), _ReadTool())

    @property
    def tool_name(self) -> str | None:
        """The tool that re-reads call, if there can be any."""
        return self._tool.name if any(self._edits) else None

    def count(self, calls: int) -> int:
        """How many of the first `calls` replies edit. Edits made together need one call to re-read."""
        return sum(map(bool, self._edits[:calls]))

    def reread(self, index: int, request: list[Part]) -> list[BaseMessage]:
        """The reply and results that must come before reply number `index`. Empty if the request will do."""
        calls: list[ToolCall] = []
        results: list[BaseMessage] = []
        shown = [part.text for part in reversed(request)] if self._edits[index] else []
        for edit in self._edits[index]:
            if missing := {line: at for line, at in edit.lines.items() if not any(line in text for text in shown)}:
                first, lines = self._passages(missing)
                shown.append("\n".join(lines))
                call_id = f"{_ID}{index}-{len(calls)}"
                calls.append(self._read_call(call_id, edit.path, first, len(lines)))
                results.append(ToolMessage(shown[-1], tool_call_id=call_id, name=self._tool.name, id=call_id))
        return [AIMessage("", tool_calls=calls, id=f"{_ID}{index}"), *results] if calls else []

    def _edits_in(self, reply: AIMessage) -> Iterator[_FileEdit]:
        for call in calls_of(reply):
            lines = (line.strip() for text in _old_texts(call.args) for line in text.split("\n"))
            found = {line: self._last_shown(line) for line in lines if len(line) >= SHORTEST_LINE}
            if shown := {line: at for line, at in found.items() if at is not None}:
                yield _FileEdit(file_use(call).path or "", shown)

    def _last_shown(self, line: str) -> int | None:
        return next((at for at in reversed(range(len(self._texts))) if line in self._texts[at]), None)

    def _passages(self, missing: dict[str, int]) -> tuple[int, list[str]]:
        """The lines with those around them, as they were last shown, and the number of the first."""
        sources = {at: self._texts[at].split("\n") for at in missing.values()}
        wanted: set[tuple[int, int]] = set()
        for line, at in missing.items():
            row = next(row for row, text in enumerate(sources[at]) if line in text)
            rows = range(max(row - LINES_AROUND, 0), min(row + LINES_AROUND + 1, len(sources[at])))
            wanted.update((at, near) for near in rows)
        return min(wanted)[1] + 1, [sources[at][row] for at, row in sorted(wanted)]

    def _read_call(self, call_id: str, path: str, offset: int, limit: int) -> ToolCall:
        name, path_key, command = self._tool
        args = {**({"command": command} if command else {}), path_key: path, "offset": offset, "limit": limit}
        return ToolCall(name=name, args=args, id=call_id, type="tool_call")


def _old_texts(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _old_texts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from [item] if isinstance(item, str) and _OLD_TEXT.fullmatch(str(key)) else _old_texts(item)


def _read_tools(messages: Sequence[BaseMessage]) -> Iterator[_ReadTool]:
    for message in messages:
        for call in calls_of(message):
            if (use := file_use(call)).action == "read" and use.path:
                path_key = next(key for key, value in call.args.items() if value == use.path)
                yield _ReadTool(call.name, path_key, call.args.get("command"))
