"""From a file to JSON values: gzip, zstd, JSON Lines and the limits on input."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zstandard

from context_compression.sessions.transcripts.transcript import TranscriptError, Warnings
from workspace_fs.text import without_bom

MAX_BYTES = 200_000_000
MAX_DEPTH = 64
_GZIP_MAGIC, _ZSTD_MAGIC = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
# A session in any format has one of these keys. A small file is parsed without one, for a more exact error.
_MESSAGE_KEYS = ("role", "content", "step_id", "action", "call_id", "tool_call_id", "original_messages", "parts")
_SMALL_CHARS = 200_000
# Not splitlines(): U+2028 and its kin may stand unescaped inside a JSON string.
_LINE, _LINE_END = re.compile(r"\S[^\r\n]*"), re.compile(r"\r\n?|\n")
_TOO_DEEP = f"JSON is nested deeper than the limit of {MAX_DEPTH} levels"


def read_values(path: Path, warnings: Warnings) -> Iterator[Any]:
    """The items of a JSON array, the lines of JSON Lines, or a file's one value. A caller may stop early."""
    text = _read_text(path)
    if len(text) > _SMALL_CHARS and not any(f'"{key}"' in text for key in _MESSAGE_KEYS):
        raise TranscriptError('not a transcript: it has no "role", "content" or other key of a message')
    try:
        value = _loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise TranscriptError(f"not valid JSON: {error}") from error
        return _parse_lines(text, warnings)
    if isinstance(value, list):
        return (within_depth(item, MAX_DEPTH - 1) for item in value)
    return iter([within_depth(value)])


def parse_json(text: str) -> Any:
    """`json.loads`, within the limit on nesting."""
    return within_depth(_loads(text))


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise TranscriptError(_TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError as error:
        raise TranscriptError("JSON holds a number with too many digits") from error


def within_depth(value: Any, depth: int = MAX_DEPTH) -> Any:
    level = [value]
    for _ in range(depth + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return value
        level = [child for c in containers for child in (c.values() if isinstance(c, dict) else c)]
    raise TranscriptError(_TOO_DEEP)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            start = file.peek(len(_ZSTD_MAGIC))
            if start.startswith(_ZSTD_MAGIC):
                data = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True).read(MAX_BYTES + 1)
            else:
                data = (gzip.GzipFile(fileobj=file) if start.startswith(_GZIP_MAGIC) else file).read(MAX_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TranscriptError(f"the gzip data is damaged: {error}") from error
    except zstandard.ZstdError as error:
        raise TranscriptError(f"the zstd data is damaged: {error}") from error
    except OSError as error:
        raise TranscriptError(f"cannot be read: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise TranscriptError(f"larger than the limit of {MAX_BYTES // 10**6} MB, once decompressed")
    if data.startswith(b"SQLite format 3"):
        raise TranscriptError("a SQLite database is read only from a file that is not compressed")
    try:
        text = without_bom(codecs.utf_8_decode(data)[0])  # a torn last line may end inside a character
    except UnicodeDecodeError as error:
        raise TranscriptError(f"not UTF-8 text (at byte {error.start}); save it as UTF-8") from error
    if not text or text.isspace():
        raise TranscriptError("the zstd data is cut short" if start.startswith(_ZSTD_MAGIC) else "the file is empty")
    return text


def _parse_lines(text: str, warnings: Warnings) -> Iterator[Any]:
    for line in _LINE.finditer(text):
        try:
            yield parse_json(line[0])
        except json.JSONDecodeError as error:
            # A line that was cut short has no closing bracket after the point where it fails, unless in a string.
            is_torn = error.msg.startswith("Unterminated") or not {"}", "]"} & set(line[0][error.pos :])
            if error.msg == "Extra data" or not is_torn or _LINE.search(text, line.end()):
                number = len(_LINE_END.findall(text, 0, line.start())) + 1
                raise TranscriptError(
                    f"neither one JSON value nor JSON Lines: line {number}, column {error.colno}: {error.msg}"
                ) from error
            warnings["incomplete last line, left out"] += 1
