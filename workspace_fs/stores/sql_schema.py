"""The tables of a workspace on a server. `@name` is a table, and `{name}` a column type of the dialect.

Paths and call ids can be longer than a database will index, so rows are found by their hashes.
"""

import hashlib
from typing import NamedTuple

from workspace_fs.text import encode

SCHEMA_VERSION = 1


class Table(NamedTuple):
    """A table's definition, in no dialect."""

    name: str
    columns: str
    key: str
    indexes: tuple[str, ...] = ()


VERSION = Table("schema_version", "version INTEGER", "version")
CHUNKS = Table("search_chunks", "area {key}, digest {key}, body {text}, terms {terms}, size INTEGER", "area, digest")
VECTORS = Table(
    "search_vectors",
    """area {key}, digest {key}, model {key}, embedding {vector},
    FOREIGN KEY (area, digest) REFERENCES @search_chunks (area, digest) ON DELETE CASCADE""",
    "area, digest",
)
TABLES = (
    # A file is the parts of its content, if it has one, and then its appends.
    Table(
        "entries",
        """id {key}, parent {key} NOT NULL, name {text} NOT NULL, is_folder BOOLEAN NOT NULL, content {key},
        size BIGINT NOT NULL, modified {time} NOT NULL, revision BIGINT NOT NULL""",
        "id",
        ("parent",),
    ),
    Table("contents", "content {key}, uses BIGINT NOT NULL", "content"),
    Table("parts", "content {key}, start BIGINT, data {bytes} NOT NULL", "content, start"),
    Table("appends", "entry {key}, token {key}, start BIGINT NOT NULL, data {bytes} NOT NULL", "entry, token"),
    Table("search_areas", "area {key}, version INTEGER", "area"),
    Table("search_sources", "area {key}, source {key}, folder {key}, path {text}, version {text}", "area, source"),
    CHUNKS,
    Table(
        "search_places",
        """area {key}, source {key}, number INTEGER, link_key {key}, path {text}, line BIGINT, start_char BIGINT,
        digest {key}, time {time}, link {text}, role {text}, message BIGINT, previous {text}""",
        "area, source, number",
        ("area, digest", "area, link_key"),
    ),
    Table(
        "search_events",
        """area {key}, source {key}, number INTEGER, link_key {key}, link {text}, call_id {text}, time {time},
        session {text}, step BIGINT, thread {text}, agent {text}, tool {text}, action {text}, subject {text}""",
        "area, source, number",
        ("area, link_key", "area, time"),
    ),
    VERSION,
)


def hashed(text: str) -> str:
    return hashlib.sha256(encode(text)).hexdigest()[:32]
