"""Bringing an index up to date with the files. It runs before a search, never on a write."""

import math
import posixpath
from collections.abc import Callable, Collection, Iterable

from workspace_fs.errors import CorruptFileError, WorkspaceError
from workspace_fs.paths import CACHE, EVENTS
from workspace_fs.search.chunks import source_of
from workspace_fs.search.documents import Area, stored_formats
from workspace_fs.search.index import STORED_TEXT_FOLDERS, Index, Source
from workspace_fs.stores.base import Entry

_ROWS_AT_ONCE = 2_000  # keeps each write lock short
_CHARS_A_SECOND = 600_000  # a slow rate of indexing, such as for a log full of numbers


class Allowance:
    """The time that one search may spend on indexing, and the files that were left out for lack of it."""

    def __init__(self, seconds_left: Callable[[], float] = lambda: math.inf) -> None:
        self._seconds_left = seconds_left
        self.skipped: set[str] = set()

    def admits(self, path: str, chars: int) -> bool:
        """A file is indexed whole or not at all, so one that would take too long is not begun."""
        is_admitted = chars < self._seconds_left() * _CHARS_A_SECOND
        (self.skipped.discard if is_admitted else self.skipped.add)(path)
        return is_admitted


def catch_up(area: Area, index: Index, paths: Collection[str] | None, session: str | None, time: Allowance) -> None:
    """`paths` and `session` say which files and log matter now. The rest can wait."""
    stamps = index.versions(CACHE)
    for folder in STORED_TEXT_FOLDERS:
        stamp = area._stamp(folder)
        if stamp is not None and stamp == stamps.get(folder):
            continue
        # Only a pass that found nothing to do vouches for the stamp, in case the index was replaced meanwhile.
        if _update(area, index, folder, lambda path: paths is None or path in paths, time) and stamp is not None:
            index.put([Source(folder, stamp)])
    _update(area, index, EVENTS, lambda path: session is None or path == stored_formats().log_path(session), time)


def _update(area: Area, index: Index, folder: str, is_wanted: Callable[[str], bool], time: Allowance) -> bool:
    """Returns whether the index was up to date already."""
    known = index.versions(folder)  # before the listing, so that no file that another process adds looks deleted
    files = {f"{folder}/{entry.name}": entry for entry in area._scan(folder) if not entry.is_folder}
    if gone := known.keys() - files.keys():
        index.drop(gone)
    changed = [path for path, entry in files.items() if known.get(path, "").partition("|")[0] != _version(entry)]
    _put(
        index, folder, (_source(area, path, files[path], known.get(path), time) for path in changed if is_wanted(path))
    )
    return not changed


def _version(entry: Entry) -> str:
    return f"{entry.size} {entry.modified}"


def _source(area: Area, path: str, entry: Entry, indexed: str | None, time: Allowance) -> Source | None:
    formats, is_log = stored_formats(), posixpath.dirname(path) == EVENTS
    # The size of JSON says little about its text: it may be nearly all media.
    if not time.admits(path, 0 if is_log or path.endswith(".json") else entry.size):
        return None
    try:
        if is_log:
            return formats.log_source(path, _version(entry), indexed, area.read)
        document = formats.document_of(path, area.read(path))
        chars = sum(len(passage.text) for passage in document.passages)
        return source_of(path, _version(entry), entry.modified, document) if time.admits(path, chars) else None
    except CorruptFileError:  # one damaged file must not hide the others
        return None if is_log else Source(path, _version(entry))
    except WorkspaceError:
        return None  # the next search tries again


def _put(index: Index, folder: str, sources: Iterable[Source | None]) -> None:
    # A file may have been deleted since it was read, and another search may have vouched for the folder without it.
    unstamped = [] if folder == EVENTS else [Source(folder, "")]
    batch, rows = [], 0
    for source in filter(None, sources):
        batch.append(source)
        rows += 1 + len(source.places) + len(source.events)
        if rows >= _ROWS_AT_ONCE:
            index.put(batch + unstamped)
            batch, rows = [], 0
    if batch:
        index.put(batch + unstamped)
