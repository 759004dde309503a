"""What the model sees of a result that is too large to show."""

from __future__ import annotations

import json
import re
from itertools import islice
from typing import Any

from context_compression.core.text import line_count, one_line, sendable
from context_compression.core.tokens import TokenCounter

_LINE_CHARS = 240
_TAIL_LINES = 5
_ERROR_LINES = 8
# Searching for plain words first is many times faster than running the pattern over a huge log.
_ERROR_HINTS = ("rror", "ERROR", "FAIL", "FATAL", "fatal", "CRITICAL", "panic", "Traceback", "Exception")
_HINTS_TRIED = 2_000
_ERROR_LINE = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL|FAIL(?:ED|URE)?|Traceback|panicked)\b|\b(?:error|fatal|panic)(?:\[\w+\]| \w+\d)?: "
    r"|\b\w*(?:Error|Exception): \S|level\W{1,4}error"
)
# Parsed JSON takes several times the memory of its text.
_PARSED_CHARS = 6_000_000
_JSON_KEY = re.compile(r'"([^"\\]{1,60})"\s*:')
_KEYS_SHOWN = 20


def preview(text: str, lines: int, tokens: int, counter: TokenCounter) -> str:
    """The first `lines` lines and what the text's shape calls for, in at most `tokens`."""
    total = line_count(text)
    opening = _opening_lines(text, lines)
    shape = _json_shape(text)
    extras = [[f"JSON: {shape}"]] if shape else [_error_lines(text, len(opening)), _closing(text, total, len(opening))]
    shown: list[str] = []
    for section in filter(None, extras):
        shown += _squeeze(section, tokens // 3, counter)
    room = tokens - sum(counter(line) + 1 for line in shown)
    return sendable("\n".join(_squeeze(opening, room, counter) + shown))


def _squeeze(lines: list[str], tokens: int, counter: TokenCounter) -> list[str]:
    """As many of `lines` as fit, shortening long ones before dropping any."""
    kept = counter.within(lines, tokens)
    if len(kept) == len(lines):
        return kept
    each = max(tokens // len(lines) - 2, 16)
    short = [line if (head := counter.head(line, each)) == line else head + "…" for line in lines]
    return counter.within(short, tokens)


def _line(text: str, start: int, chars: int = _LINE_CHARS) -> str:
    line, newline, _ = text[start : start + chars + 1].partition("\n")
    return line.rstrip("\r") if newline or len(line) <= chars else line[:chars] + "…"


def _opening_lines(text: str, count: int) -> list[str]:
    starts = [0] if count else []
    while 0 < len(starts) < count and 0 < (start := text.find("\n", starts[-1]) + 1) < len(text):
        starts.append(start)
    # Few lines may each be longer: the opening of one-line JSON is all there is to show.
    return [_line(text, start, _LINE_CHARS * min(4, count // len(starts))) for start in starts]


def _closing(text: str, total: int, after: int) -> list[str]:
    count = min(_TAIL_LINES, total - after) if after else 0
    end = len(text) - text.endswith("\n")
    lines = []
    for _ in range(count):
        end = text.rfind("\n", 0, end)
        lines.append(_line(text, end + 1))
    return [f"[… from line {total - count + 1:,}:]", *reversed(lines)] if lines else []


def _error_lines(text: str, after: int) -> list[str]:
    found: dict[int, str] = {}
    for hint in _ERROR_HINTS:
        at, hits = text.find(hint), 0
        for _ in range(_HINTS_TRIED):
            if at < 0 or hits > _ERROR_LINES:
                break
            reach = max(at - _LINE_CHARS // 2, 0)
            start = text.rfind("\n", reach, at) + 1 or reach
            if _ERROR_LINE.search(line := _line(text, start)):
                found[start] = line
                hits += 1
            at = text.find(hint, max(at + 1, start + len(line)))
    lines, number, counted_to = [], 1, 0
    for start in sorted(found):
        number += text.count("\n", counted_to, start)
        counted_to = start
        if number > after:
            lines.append(f"line {number}: {found[start].strip()}")
    return ["[… lines that look like errors:]", *lines[:_ERROR_LINES]] if lines else []


def _json_shape(text: str) -> str:
    opening = text[:50_000].lstrip("\ufeff \t\r\n")
    if not opening.startswith(("{", "[")):
        return ""
    if len(text) > _PARSED_CHARS:
        keys = list(dict.fromkeys(_JSON_KEY.findall(opening)))[:_KEYS_SHOWN]
        return f"first keys: {', '.join(keys)}" if keys else ""
    try:
        return _describe(json.loads(text.lstrip("\ufeff")), depth=4)
    except (ValueError, RecursionError):
        return ""


def _describe(value: Any, depth: int) -> str:
    if isinstance(value, dict):
        if not depth:
            return f"{{{len(value):,} keys}}"
        fields = [f"{one_line(k, 40)}: {_describe(v, depth - 1)}" for k, v in islice(value.items(), _KEYS_SHOWN)]
        more = [f"… {len(value):,} keys in all"] if len(value) > _KEYS_SHOWN else []
        return "{" + ", ".join(fields + more) + "}"
    if isinstance(value, list):
        first = f", first {_describe(value[0], depth - 1)}" if value and depth else ""
        return f"[{len(value):,} items{first}]"
    if isinstance(value, str) and len(value) > 40:
        return f"text of {len(value):,} chars"
    return json.dumps(value, ensure_ascii=False)
