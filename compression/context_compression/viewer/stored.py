"""The stored files that messages point to, cut down to what a page can carry."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from context_compression.errors import ArchiveError
from context_compression.sessions.reader import Session
from context_compression.viewer.items import Table
from workspace_fs.errors import WorkspaceError

FILE_CHARS = 250_000
TOTAL_CHARS = 8_000_000


def stored_files(session: Session, paths: Iterable[str], texts: Table[str]) -> dict[str, dict[str, Any]]:
    """For each path its `size` and the text of its `head`, with a `tail` if the middle is left out; or a `problem`."""
    found: dict[str, dict[str, Any]] = {}
    ends: dict[str, str] = {}
    for path in dict.fromkeys(paths):
        try:
            text = session.read(path)
        except (ArchiveError, WorkspaceError) as error:
            found[path] = {"problem": str(error)}
            continue
        found[path] = {"size": len(text)}
        if text in texts.numbers:  # a message that the page holds anyway
            found[path]["head"] = texts.add(text)
        else:
            ends[path] = "".join(_ends(text, FILE_CHARS))
    room = TOTAL_CHARS
    # Smallest first, so that large files share what small ones leave.
    for done, path in enumerate(sorted(ends, key=lambda path: len(ends[path]))):
        kept = min(len(ends[path]), room // (len(ends) - done))
        room -= kept
        if kept == found[path]["size"]:
            found[path]["head"] = texts.add(ends[path])
        else:
            head, tail = _ends(ends[path], kept)
            found[path] |= {"head": texts.add(head), "tail": texts.add(tail), "omitted": found[path]["size"] - kept}
    return found


def _ends(text: str, chars: int) -> tuple[str, str]:
    head = chars - chars // 4
    return text[:head], text[max(head, len(text) - chars // 4) :]
