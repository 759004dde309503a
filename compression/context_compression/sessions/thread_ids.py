"""Which thread an area belongs to. Its name holds only a folded stem and a hash of the id."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from context_compression.errors import ArchiveError
from context_compression.sessions.events import EVENTS
from context_compression.sessions.formats import NewerFormatError, read_record
from workspace_fs import Workspace
from workspace_fs.errors import CorruptFileError, MissingFileError
from workspace_fs.paths import THREAD_ID, THREAD_ID_FORMAT

# Not parsed as a log, so that one which is torn, or in a later format, still tells.
_LOGGED = re.compile(r'"thread": ?("(?:[^"\\\n]|\\.)*")')


def thread_of(area: Workspace) -> str | None:
    """None if nothing in the area records its id. An id counts only if it gives the area's name."""
    return next((thread for thread in _recorded(area) if area.for_thread(thread).area == area.area), None)


def _recorded(area: Workspace) -> Iterator[str]:
    try:
        yield str(read_record(area, THREAD_ID, THREAD_ID_FORMAT).get("thread"))
    except NewerFormatError:
        raise
    except ArchiveError:
        pass  # missing or damaged, but a log may still tell
    for file in area.list(EVENTS):
        with suppress(MissingFileError, CorruptFileError):
            for match in _LOGGED.finditer(area.read(file.path)):
                with suppress(ValueError):
                    yield str(json.loads(match[1]))
