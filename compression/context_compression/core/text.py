"""Small helpers for putting other people's text inside ours."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

# `workspace_fs.text` has its own, since the core may not import storage.
SURROGATES = "\ud800-\udfff"
_SURROGATE = re.compile(f"[{SURROGATES}]")
OUR_TAG = re.compile(
    r"<(?=\s*(?:/\s*)?(?:user|system|kept|work_so_far|names|latest_results|recalled|turn|conversation|user_\w+|\w+_notes)\b)",
    re.IGNORECASE,
)


def sendable(text: str) -> str:
    """`text` without the lone surrogates that no HTTP client can encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def one_line(text: str, chars: int) -> str:
    """The opening of `text` on a single line."""
    line = " ".join(text[: chars * 4].split())
    return sendable(line if len(line) <= chars else line[: chars - 1] + "…")


def inert(text: str) -> str:
    """`text` made unable to open or close any tag."""
    return sendable(text).replace("<", "‹")


def without_tags(text: str) -> str:
    """The same for our own tags alone, so that code in `text` stays exact."""
    return OUR_TAG.sub("‹", sendable(text))


def error_text(error: BaseException) -> str:
    """What an error says, with the body of the response that it came from."""
    return f"{error} {getattr(error, 'body', '')}"[:10_000]


def line_count(text: str) -> int:
    return text.count("\n") + (not text.endswith("\n"))


def strings_in(value: Any) -> Iterator[str]:
    """Every string among the values of nested arguments."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending.extend(reversed(item.values()))
        elif isinstance(item, list | tuple):
            pending.extend(reversed(item))
