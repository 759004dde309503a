"""The SQLite file of LangGraph's `SqliteSaver`, opened read-only and read as plain data.

LangGraph's own serialiser is not used, as it imports and calls what a file names.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import ormsgpack
from langchain_core.messages import BaseMessage, RemoveMessage

from context_compression.core.text import one_line
from context_compression.sessions.transcripts import documents, message_list
from context_compression.sessions.transcripts.checkpoint_history import ThreadHistory
from context_compression.sessions.transcripts.fields import object_at, text_at
from context_compression.sessions.transcripts.transcript import (
    ELSEWHERE,
    OBJECTS,
    OTHER_BRANCH,
    UNKNOWN,
    Recording,
    TranscriptError,
    Warnings,
)

NAME = "LangGraph's SQLite checkpoints"

_CHANNEL = "messages"
_DELTA_SNAPSHOT = 7  # LangGraph's code for the whole value of a channel that otherwise stores only its writes
_SEALED = "pickled or encrypted"
_ONE_CHECKPOINT = "thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"


class _Packed(NamedTuple):
    """An object as msgpack holds it."""

    code: int
    data: bytes


class _SealedError(Exception):
    """A value is stored in a form that is not read."""


def read_threads(path: Path, warnings: Warnings) -> list[Recording] | None:
    """A recording for each thread and subgraph that has messages. None if the file is no SQLite database."""
    # SQLite itself tells: closing the file any other way would release the locks of an app in this process.
    if not (os.path.isfile(path) and os.access(path, os.R_OK) and path.stat().st_size > 1):
        return None
    try:
        with closing(_connect(path.resolve())) as database:
            database.execute("BEGIN")  # one state of the file, whatever the app writes meanwhile
            tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            if not {"checkpoints", "writes"} <= tables:
                raise TranscriptError("a SQLite database, but not one of LangGraph's checkpoints")
            return _Threads(path, database).recordings(warnings)
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite quotes a damaged schema in its error
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            return None
        raise TranscriptError(f"the SQLite database cannot be read: {one_line(str(error), 200)}") from error


def _connect(path: Path) -> sqlite3.Connection:
    # A reader of a file in WAL mode makes files beside it, unless it is told that nobody writes.
    frozen = not os.access(path.parent, os.W_OK) and not os.path.exists(f"{path}-wal")
    database = sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={int(frozen)}", uri=True)
    database.row_factory = sqlite3.Row
    return database


class _Threads:
    """Follows each thread's checkpoints from the first to the newest."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self._path, self._database = path, database
        self._bytes_left = documents.MAX_BYTES
        self._warnings = Warnings()
        self._decoded: dict[_Packed | str, list[BaseMessage]] = {}
        """Most checkpoints repeat all the messages of the one before."""

    def recordings(self, warnings: Warnings) -> list[Recording]:
        found = []
        in_thread: dict[str, set[str | None]] = {}
        sealed = 0
        query = "SELECT DISTINCT thread_id, checkpoint_ns FROM checkpoints ORDER BY 1, 2"
        for thread, namespace in self._database.execute(query).fetchall():
            name = f"{thread}/{namespace}" if namespace else str(thread)
            self._warnings, self._decoded = Warnings(), {}
            try:
                history = self._history(thread, namespace)
            except _SealedError:
                sealed += 1
                continue
            except (ValueError, TypeError, KeyError) as error:  # SQLite does not check what a row holds
                raise TranscriptError(one_line(f"thread {name}: a checkpoint is damaged: {error}", 300)) from error
            ids, records = {message.id for message, _ in history}, [m.model_dump() | {"ts": ts} for m, ts in history]
            if not records:
                warnings["threads and subgraphs with no messages, left out"] += 1
            elif None not in ids and ids <= in_thread.get(thread, set()):
                warnings["subgraphs whose messages are all in their thread, left out"] += 1
            else:
                found.append(Recording(self._path, records, session_id=name, warnings=self._warnings))
                if not namespace:
                    in_thread[thread] = ids
        warnings[f"threads that are {_SEALED}, left out"] += sealed
        if not found:
            cause = f"are {_SEALED}, and such are not read" if sealed else f"have no `{_CHANNEL}`"
            raise TranscriptError(f"its LangGraph checkpoints {cause}")
        return found

    def _history(self, thread: str, namespace: str) -> list[tuple[BaseMessage, Any]]:
        history = ThreadHistory(self._warnings)
        parent, last_step = None, None
        for checkpoint_id in self._newest_branch(thread, namespace):
            key = (thread, namespace, checkpoint_id)
            query = f"SELECT type, checkpoint, metadata, parent_checkpoint_id FROM checkpoints WHERE {_ONE_CHECKPOINT}"
            kind, data, metadata, named_parent = self._database.execute(query, key).fetchone()
            checkpoint, step = _load_object(kind, data), _load_object("json", metadata or "{}").get("step")
            history.time = checkpoint.get("ts")
            value = object_at(checkpoint, "channel_values").get(_CHANNEL)
            if value is not None:
                is_next = isinstance(step, int) and step - 1 == last_step
                history.see(self._messages(value), after_gap=not is_next)
            elif parent:  # a delta channel, as in a deep agent
                self._apply_writes(parent, history)
            else:
                self._warnings[ELSEWHERE] += bool(named_parent)
            parent, last_step = key, step
        if parent:  # what the tasks of an interrupted step had finished
            self._apply_writes(parent, history)
        return history.messages()

    def _newest_branch(self, thread: str, namespace: str) -> list[str]:
        query = (
            "SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints"
            " WHERE thread_id = ? AND checkpoint_ns = ? ORDER BY checkpoint_id"
        )
        parents = dict(map(tuple, self._database.execute(query, (thread, namespace))))
        branch, current = [], next(reversed(parents), None)
        while current is not None and current in parents:
            branch.append(current)
            current = parents.pop(current)
        self._warnings[OTHER_BRANCH] += len(parents)
        return branch[::-1]

    def _apply_writes(self, key: tuple[str, str, str], history: ThreadHistory) -> None:
        query = f"SELECT * FROM writes WHERE {_ONE_CHECKPOINT} AND channel = ?"
        rows = map(dict, self._database.execute(query, (*key, _CHANNEL)))  # older files have no `task_path`
        for row in sorted(rows, key=lambda row: (row.get("task_path", ""), row["task_id"], row["idx"])):
            value = _load(row["type"], row["value"])
            match _fields(value) if isinstance(value, _Packed) else value:
                case {"type": "__overwrite__", "value": messages} | {"__overwrite__": messages}:
                    history.see(self._messages(messages))
                case _:
                    history.write(self._messages(value))

    def _messages(self, value: Any) -> list[BaseMessage]:
        if isinstance(value, _Packed) and value.code == _DELTA_SNAPSHOT:
            value = _load("msgpack", value.data)
        messages: list[BaseMessage] = []
        for item in value if isinstance(value, list) else [] if value is None else [value]:
            key = item if isinstance(item, _Packed) else repr(item)
            if key not in self._decoded:
                self._bytes_left -= len(key if isinstance(key, str) else key.data)
                if self._bytes_left < 0:
                    raise TranscriptError(f"its messages pass the limit of {documents.MAX_BYTES // 10**6} MB")
                self._decoded[key] = self._decode(item)
            messages += self._decoded[key]
        return messages

    def _decode(self, item: Any) -> list[BaseMessage]:
        messages: list[BaseMessage] = []
        match self._plain(documents.within_depth(_fields(item) if isinstance(item, _Packed) else item)):
            case {"type": "remove"} as record:
                return [RemoveMessage(id=text_at(record, "id"))]
            case {"id": [*_, "RemoveMessage"]} as record:
                return [RemoveMessage(id=text_at(object_at(record, "kwargs"), "id"))]
            case str(text):
                message_list.add(messages, {"role": "user", "content": text}, self._warnings)
            case [role, content]:
                message_list.add(messages, {"role": role, "content": content}, self._warnings)
            case dict(record):
                message_list.add(messages, record, self._warnings)
            case _:
                self._warnings[UNKNOWN] += 1
        return messages

    def _plain(self, value: Any) -> Any:
        if isinstance(value, _Packed):
            self._warnings[OBJECTS] += 1
            return None
        if isinstance(value, dict):
            return {str(key): self._plain(item) for key, item in value.items()}
        return list(map(self._plain, value)) if isinstance(value, list) else value


def _load(kind: str | None, data: Any) -> Any:
    if kind == "null":
        return None
    data = data.encode() if isinstance(data, str) else data
    if not isinstance(data, bytes):
        raise ValueError("it holds no data")
    if kind == "msgpack":
        return ormsgpack.unpackb(data, ext_hook=_Packed, option=ormsgpack.OPT_NON_STR_KEYS)
    if kind in ("json", None):  # early releases, and LangGraph.js
        return documents.parse_json(data.decode())
    raise _SealedError


def _load_object(kind: str | None, data: Any) -> dict[str, Any]:
    if not isinstance(value := _load(kind, data), dict):
        raise ValueError("it is not an object")
    return value


def _fields(packed: _Packed) -> Any:
    """An object is packed as its module, its class and its fields."""
    match _load("msgpack", packed.data):
        case [str(), "Overwrite", {"value": value}]:
            return {"__overwrite__": value}
        case [str(), str(), dict(fields), *_]:
            return fields
    return None
