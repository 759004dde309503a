"""Running work on a database server: transactions, retries, errors and the schema's version."""

import random
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from workspace_fs.errors import WorkspaceError
from workspace_fs.stores.sql_pool import Pool
from workspace_fs.stores.sql_schema import SCHEMA_VERSION, VERSION, Table
from workspace_fs.stores.sql_url import DatabaseUrl

if TYPE_CHECKING:
    from workspace_fs.search.sql import SqlIndex

T = TypeVar("T")
Row = tuple[Any, ...]
_TABLE = re.compile(r"(?<![@\w])@(?=[a-z])")
# A server that has never answered is more likely misnamed than restarting.
_FIRST_CONTACT_SECONDS = 1.0
_LOCK_SECONDS = 5.0
# One model call makes several operations. After one has waited in vain, those that follow hardly wait.
_BLOCKED_SECONDS, _LOCK_SECONDS_WHILE_BLOCKED = 30.0, 0.25


class Session:
    """A cursor. In statements, `@name` is one of the workspace's tables."""

    def __init__(self, cursor: Any, database: "Database") -> None:
        self._cursor = cursor
        self._database = database

    def run(self, statement: str, *values: object) -> int:
        """The number of rows changed."""
        self._cursor.execute(self._qualified(statement), values or None)
        return int(self._cursor.rowcount)

    def rows(self, query: str, *values: object) -> list[Row]:
        self.run(query, *values)
        return list(self._cursor.fetchall())

    def insert(self, table: str, rows: Iterable[Sequence[object]], on_conflict: str = "") -> None:
        """Insert whole rows, in few round trips."""
        if batch := list(rows):
            marks = ", ".join(["%s"] * len(batch[0]))
            statement = f"INSERT INTO {table}{self._database.alias} VALUES ({marks}) {on_conflict}"
            if len(batch) == 1:
                self.run(statement, *batch[0])
            else:
                self._cursor.executemany(self._qualified(statement), batch)

    def delete(self, table: str, column: str, values: Collection[object]) -> None:
        if values:
            self.run(f"DELETE FROM {table} WHERE {column} {self._database.any_of}", list(values))

    def _qualified(self, statement: str) -> str:
        return _TABLE.sub(self._database.prefix, statement)


class Database(ABC):
    """A server, and its dialect of SQL. It connects when first used."""

    any_of: ClassVar[str]  # completes "column ...", given a list that is not empty
    alias: ClassVar[str] = ""  # how `on_conflict` names the table of an insert
    types: ClassVar[Mapping[str, str]]
    driver_error: type[Exception]

    def __init__(self, url: DatabaseUrl, namespace: str, prefix: str) -> None:
        self.location = url.printable
        self.namespace = namespace
        self.prefix = prefix
        self._retry_seconds = url.retry_seconds
        self._lock_seconds, self._blocked_until = url.seconds("lock_seconds", _LOCK_SECONDS), 0.0
        self._pool = Pool(self.connector())
        self._has_schema = False
        self._has_answered = False
        self._down_since: float | None = None

    @abstractmethod
    def connector(self) -> Callable[[], Any]:
        """Opens autocommitting connections. It must not refer to `self`, or they would outlive the workspace."""

    @abstractmethod
    def is_transient(self, error: Exception) -> bool:
        """Whether a driver's error is a lost connection or a conflict, and so worth a retry."""

    @abstractmethod
    def begin(self, db: Session, lock_milliseconds: int) -> None:
        """Begin a transaction in which a statement waits so long for a lock."""

    @abstractmethod
    def is_lock_timeout(self, error: Exception) -> bool: ...

    @abstractmethod
    def describe(self, error: Exception) -> str:
        """A driver's error in one line."""

    @abstractmethod
    def on_conflict(self, key: str, **updates: str) -> str:
        """What to set if the key exists, which also locks the row. `{old}` and `{new}` are a column's two values."""

    @abstractmethod
    def has_table(self, db: Session, table: Table) -> bool: ...

    @abstractmethod
    def create_schema(self, db: Session) -> None:
        """Create the tables and record their version, while others may be doing the same."""

    @abstractmethod
    def index(self, area: str) -> "SqlIndex": ...

    def in_transaction(self, db: Session, work: Callable[[Session], T]) -> T:
        is_blocked = time.monotonic() < self._blocked_until
        seconds = min(self._lock_seconds, _LOCK_SECONDS_WHILE_BLOCKED) if is_blocked else self._lock_seconds
        self.begin(db, max(round(seconds * 1000), 1))  # 0 would mean for ever
        try:
            result = work(db)
        except self.driver_error as error:
            if not self.is_lock_timeout(error):
                raise
            if not is_blocked:
                self._blocked_until = time.monotonic() + _BLOCKED_SECONDS
            raise WorkspaceError("another database session holds a lock on the workspace's tables") from None
        db.run("COMMIT")
        return result

    def reading(self, db: Session, work: Callable[[Session], T]) -> T:
        """Do work that needs no transaction."""
        return work(db)

    def may_exist(self) -> bool:
        """False if there is surely nothing to read, so that a read need not connect."""
        return True

    def prepare_vectors(self) -> None:
        """Make sure that `@search_vectors` exists, where it is not part of the schema."""
        return None

    def read(self, work: Callable[[Session], T], default: T) -> T:
        """Do work that changes nothing, or return `default` if nothing was ever written."""
        if not (self._has_schema or self.may_exist()):
            return default
        return self._retry(lambda db: self.reading(db, work) if self._check_schema(db) else default)

    def write(self, work: Callable[[Session], T]) -> T:
        """Do work in a transaction. It may be run again after it has committed, so it must be idempotent."""

        def transaction(db: Session) -> T:
            if not self._check_schema(db):
                self.create_schema(db)
                self._check_schema(db)
            return self.in_transaction(db, work)

        return self._retry(transaction)

    def definition(self, table: Table) -> str:
        return f"{table.columns.format_map(self.types)}, PRIMARY KEY ({table.key})"

    def stored_version(self, db: Session) -> int | None:
        if not self.has_table(db, VERSION):
            return None
        version: int | None = db.rows("SELECT max(version) FROM @schema_version")[0][0]
        return version

    def _check_schema(self, db: Session) -> bool:
        if self._has_schema:
            return True
        version = self.reading(db, self.stored_version)
        if version is not None and version > SCHEMA_VERSION:
            raise WorkspaceError(
                f"{self.namespace}.{VERSION.name} says version {version}, and this release reads up to "
                f"{SCHEMA_VERSION}; upgrade context-compression"
            )
        self._has_schema = version is not None
        return version is not None

    def _retry(self, work: Callable[[Session], T]) -> T:
        first_failure, pause = None, 0.0
        while True:
            try:
                return self._attempt(work)
            except self.driver_error as error:
                self._has_schema = False  # what answers next may have been restored or upgraded
                self._pool.close_idle()
                first_failure = first_failure or time.monotonic()
                if not self.is_transient(error) or (pause and self._out_of_time(first_failure)):
                    raise WorkspaceError(self.describe(error)) from None
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(pause * 2 or 0.05, 1.0)

    def _attempt(self, work: Callable[[Session], T]) -> T:
        connected = False
        try:
            with self._pool.connection() as connection, closing(connection.cursor()) as cursor:
                connected = self._has_answered = True
                return work(Session(cursor, self))
        finally:
            self._down_since = None if connected else self._down_since or time.monotonic()

    def _out_of_time(self, first_failure: float) -> bool:
        """An outage is waited for once, not once for each operation."""
        allowed = self._retry_seconds if self._has_answered else min(self._retry_seconds, _FIRST_CONTACT_SECONDS)
        return time.monotonic() - min(first_failure, self._down_since or first_failure) >= allowed
