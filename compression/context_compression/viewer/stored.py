"""The stored files that messages point to, cut down to what a page can carry."""

from __future__ import annotations

from typing import Any

from context_compression.errors import ArchiveError
from context_compression.sessions.reader import Session
from context_compression.sessions.request_tree import RequestTree
from context_compression.sessions.summary_sections import notes_source
from workspace_fs.errors import WorkspaceError

FILE_CHARS = 250_000
TOTAL_CHARS = 8_000_000


def stored_files(session: Session, tree: RequestTree) -> dict[str, dict[str, Any]]:
    """For each path its `layer` and `step`, and one of three things.

    An archive has its `messages` and the `previous` one. A text has its `size` and `head`, a `tail` if the middle is
    left out, and a `source` if it is notes. A file that cannot be read has a `problem`.
    """
    stored, texts = tree.stored, tree.texts
    found: dict[str, dict[str, Any]] = {
        path: {"layer": file.layer, "step": file.step} for path, file in stored.files.items()
    }
    ends: dict[str, str] = {}
    for path, file in found.items():
        if path in stored.archives:
            nodes, previous = stored.archives[path]
            file |= {"messages": [tree.originals[node.chain] for node in nodes], "previous": previous}
            continue
        try:
            if path in stored.lost_archives:
                raise ArchiveError(stored.lost_archives[path])
            text = session.read(path)
        except (ArchiveError, WorkspaceError) as error:
            file["problem"] = str(error)
            continue
        file |= {"size": len(text), "source": notes_source(text)}
        if text in texts.numbers:  # a message that the page holds anyway
            file["head"] = texts.add(text)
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
