"""Our own archives, with the earlier archives and offloaded results that lie around them."""

from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.errors import ArchiveError
from context_compression.sessions.archive import ARCHIVE_FORMAT, ARCHIVES
from context_compression.sessions.codec import decode_message
from context_compression.sessions.formats import TYPE_TAG, check_format
from context_compression.sessions.offloads import offloaded_to, with_text_restored
from context_compression.sessions.opening import read_opening
from context_compression.sessions.transcripts import documents
from context_compression.sessions.transcripts.fields import objects_at, text_at
from context_compression.sessions.transcripts.transcript import OBJECTS, Record, Recording, TranscriptError, Warnings
from workspace_fs.paths import STORED_PATH, contradicts_name
from workspace_fs.text import decode

NAME = "context-compression archive"

_NO_EARLIER = "links to an earlier archive that is missing or changed, not followed"


def recognises(recording: Recording) -> bool:
    return "original_messages" in recording.document


def read(recording: Recording) -> list[BaseMessage]:
    files = _Siblings(recording.path.resolve().parent)
    try:
        messages = _chain(recording.document, files, recording.warnings)
        # An archive may itself open with a summary, one whose record was lost.
        while (opening := read_opening(messages)).archive:
            if (earlier := files.archive(opening.archive, recording.warnings)) is None:
                break
            messages[opening.pinned : opening.body] = _chain(earlier, files, recording.warnings)
        return [_restored(message, files) for message in messages]
    except ArchiveError as error:
        raise TranscriptError(str(error)) from error


def is_archive(file: Path) -> bool:
    return file.name.startswith("session_") and bool(STORED_PATH.fullmatch(ARCHIVES + file.name))


def earlier_archive(file: Path) -> Path | None:
    """The file that an archive links to. Damage is left for `read` to name."""
    with suppress(TranscriptError):
        match next(documents.read_values(file, Warnings()), None):
            case {"previous": str(previous)}:
                return file.parent / PurePosixPath(previous).name
    return None


class _Siblings:
    """Opens a stored path where a workspace keeps it, or in the archive's own folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes_left = documents.MAX_BYTES

    def text(self, stored: str) -> str | None:
        # Only a name that holds its file's hash is opened, so a link can neither loop nor fetch another file.
        if not STORED_PATH.fullmatch(stored):
            return None
        kind, name = PurePosixPath(stored).parts[-2:]
        for file in (self._folder.parent / kind / name, self._folder / name):
            with suppress(OSError):
                if file.is_file() and not contradicts_name(stored, data := self._read(file)):
                    return decode(data)
        return None

    def archive(self, stored: str, warnings: Warnings) -> Any:
        text = self.text(stored)
        warnings[_NO_EARLIER] += text is None
        return None if text is None else documents.parse_json(text)

    def _read(self, file: Path) -> bytes:
        self._bytes_left -= file.stat().st_size
        if self._bytes_left < 0:
            raise TranscriptError(f"the files that it links to pass the limit of {documents.MAX_BYTES // 10**6} MB")
        return file.read_bytes()


def _chain(archive: Any, files: _Siblings, warnings: Warnings) -> list[BaseMessage]:
    parts = []
    while archive is not None:
        check_format(archive, ARCHIVE_FORMAT, "the archive")
        parts.append([_decoded(record, warnings) for record in objects_at(archive, "original_messages")])
        previous = text_at(archive, "previous")
        archive = files.archive(previous, warnings) if previous else None
    return [message for part in reversed(parts) for message in part]


def _decoded(record: Record, warnings: Warnings) -> BaseMessage:
    try:
        message = decode_message(_without_objects(record, warnings))
        return type(message)(**dict(message))  # decoding trusts the record; this checks it
    except KeyError as error:
        raise ValueError(f"an archived message has an unknown role or lacks a field: {error}") from error
    except (TypeError, AttributeError) as error:
        raise ValueError(f"an archived message is corrupt: {error}") from error


def _without_objects(value: Any, warnings: Warnings) -> Any:
    """Loading a checkpointed object imports its class, and a transcript must not choose which."""
    if isinstance(value, list):
        return [_without_objects(item, warnings) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get(TYPE_TAG) == "checkpoint":
        warnings[OBJECTS] += 1
        return None
    return {key: _without_objects(item, warnings) for key, item in value.items()}


def _restored(message: BaseMessage, files: _Siblings) -> BaseMessage:
    path = offloaded_to(message)
    text = files.text(path) if path else None
    return message if text is None else with_text_restored(message, text)
