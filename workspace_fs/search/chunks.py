"""A stored file as chunks, and the places that they have in it."""

import hashlib
import json
import re
from collections.abc import Iterator

from workspace_fs.paths import CACHE
from workspace_fs.search.index import Chunk, Place, Source
from workspace_fs.search.terms import terms_of
from workspace_fs.search.transcript import Passage, passages

CHUNK_CHARS = 1_000
ARCHIVES = f"{CACHE}/session_history/"
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What walking JSON of the wrong shape can raise."""

_ROLES = {f"{CACHE}/tool_results": "tool", f"{CACHE}/tool_inputs": "assistant"}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """Text of the same length that any database accepts."""
    return _UNSTORABLE.sub("\ufffd", text)


def source_of(path: str, version: str, time: float, text: str) -> Source:
    """Positions count in the text that `recall_read` shows, which for an archive is its transcript."""
    parts, previous = [Passage(text, None, _ROLES.get(path.rpartition("/")[0]), path)], None
    if path.startswith(ARCHIVES):
        archive = json.loads(text)
        parts, previous = list(passages(archive)), archive["previous"] and storable(archive["previous"])
    chunks: dict[str, Chunk] = {}
    places, line = [], 0
    for part in parts:
        is_heading = part.message is None and not part.link
        link, role = storable(part.link), part.role and storable(part.role)
        for offset, start_char, piece in () if is_heading else pieces(storable(part.text), line):
            digest = hashlib.blake2b(piece.encode(), digest_size=16).hexdigest()
            if digest not in chunks:
                chunks[digest] = Chunk(digest, piece, " ".join(terms_of(piece)))
            places.append(Place(path, offset, start_char, digest, time, link, role, part.message, previous))
        line += part.text.count("\n") + 1
    return Source(path, version, list(chunks.values()), places)


def pieces(text: str, line: int) -> Iterator[tuple[int, int, str]]:
    start = column = 0
    while start < len(text):
        piece = text[start : _end(text, start)]
        if not piece.isspace():
            yield line, column, piece
        breaks = piece.count("\n")
        column = len(piece) - piece.rfind("\n") - 1 if breaks else column + len(piece)
        line, start = line + breaks, start + len(piece)


def _end(text: str, start: int) -> int:
    """After a line if one ends in the second half of the chunk, or else between words."""
    stop = start + CHUNK_CHARS
    if stop < len(text):
        for separator in "\n 。,，":
            if (at := text.rfind(separator, start + CHUNK_CHARS // 2, stop)) >= 0:
                return at + 1
    return stop
