"""A sample of the search index. It uses only what the first release had, since that release wrote `index-2.json`."""

import base64
import os
import sqlite3
import zlib
from contextlib import closing

from tests.frozen.samples import restored
from workspace_fs import open_workspace

MODIFIED = 1_700_000_000
_ROWS = [
    "SELECT digest, text, terms FROM chunks",
    'SELECT digest, path, "offset", start_char, link, role, message, previous FROM places JOIN chunks ON id = chunk',
    "SELECT * FROM events",
]


def indexed_area(folder):
    """The thread that the index is of. An index knows a file by its size and time, so the times are fixed."""
    restored("workspace-1", folder)
    for file in folder.rglob("*"):
        os.utime(file, (MODIFIED, MODIFIED))
    area = open_workspace(folder).for_thread("kept")
    return area, folder / ".cache" / "threads" / area.area / ".index.sqlite"


def index_sample(folder):
    area, file = indexed_area(folder)
    area.search("parser")
    with closing(sqlite3.connect(file)) as db:
        db.execute("VACUUM INTO ?", [str(folder / "whole")])
    return {"zlib": base64.b64encode(zlib.compress((folder / "whole").read_bytes(), 9)).decode()}


def unpacked(sample):
    return zlib.decompress(base64.b64decode(sample["zlib"]))


def contents(file):
    """The index's version, and its rows without their ids."""
    with closing(sqlite3.connect(file)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], [set(db.execute(query)) for query in _ROWS]
