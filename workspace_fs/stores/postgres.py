"""PostgreSQL, through psycopg."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeVar

from workspace_fs.errors import WorkspaceError
from workspace_fs.search.sql import SqlIndex
from workspace_fs.stores.sql_database import Database, Session
from workspace_fs.stores.sql_schema import SCHEMA_VERSION, TABLES, VECTORS, Table
from workspace_fs.stores.sql_url import DatabaseUrl, identifier, malformed

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
except ImportError as error:
    raise WorkspaceError(
        "A postgresql:// workspace needs the postgres extra. "
        "In a clone of context-compression: pip install '.[postgres]'"
    ) from error

T = TypeVar("T")
_OUR_OPTIONS = ("schema", "retry_seconds", "lock_seconds")
# Without these, a server that vanishes would block a model call for hours.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "tcp_user_timeout": "60000",
    "fallback_application_name": "context-compression",
}
# Connection lost, serialization failure, deadlock, too many connections, shutting down or starting up.
_TRANSIENT = ("08", "40001", "40P01", "53300", "57P")
_SCHEMA_LOCK = 0x776F726B73706163  # "workspac"


class Postgres(Database):
    """A schema in a PostgreSQL database."""

    any_of = "= ANY(%s)"
    alias = " AS target"
    types: ClassVar = {
        "key": 'TEXT COLLATE "C"',
        "text": 'TEXT COLLATE "C"',
        "bytes": "BYTEA",
        "time": "DOUBLE PRECISION",
        "terms": "TSVECTOR",
        "vector": "VECTOR",
    }
    driver_error = psycopg.Error

    def __init__(self, text: str) -> None:
        url = DatabaseUrl.parse("postgresql", text)
        options = {name: value for name, value in url.options.items() if name not in _OUR_OPTIONS}
        try:
            settings = _DEFAULTS | conninfo_to_dict(url.base) | options | url.secrets | {"client_encoding": "utf8"}
            self._conninfo = make_conninfo("", **settings)
        except (psycopg.Error, UnicodeError):
            raise malformed(url.scheme) from None
        schema = identifier("schema", url.options.get("schema", "agent_workspace"))
        self._has_vectors = False
        super().__init__(url, schema, f'"{schema}".')

    def connector(self) -> Callable[[], Any]:
        # With no prepared statements and no session state, a transaction pooler can stand in between.
        return partial(psycopg.connect, self._conninfo, autocommit=True, prepare_threshold=None)

    def begin(self, db: Session, lock_milliseconds: int) -> None:
        db.run(f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {lock_milliseconds}")

    def is_lock_timeout(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.LockNotAvailable)

    def reading(self, db: Session, work: Callable[[Session], T]) -> T:
        return self.in_transaction(db, work)  # a limit set for the session would leak through a pooler

    def is_transient(self, error: Exception) -> bool:
        if not isinstance(error, psycopg.OperationalError):
            return False
        return error.sqlstate is None or error.sqlstate.startswith(_TRANSIENT)

    def describe(self, error: Exception) -> str:
        return str(error).partition("\n")[0].rstrip(".")  # later lines quote rows and statements

    def on_conflict(self, key: str, **updates: str) -> str:
        changes = [
            f"{name} = {value.format(old=f'target.{name}', new=f'excluded.{name}')}" for name, value in updates.items()
        ]
        return f"ON CONFLICT ({key}) DO UPDATE SET {', '.join(changes)}"

    def create_schema(self, db: Session) -> None:
        self.in_transaction(db, self._create_tables)

    def _create_tables(self, db: Session) -> None:
        db.run("SELECT pg_advisory_xact_lock(%s)", _SCHEMA_LOCK)
        if self.stored_version(db) is None:
            # Even with IF NOT EXISTS, CREATE SCHEMA needs a privilege that the owner of a schema may lack.
            if not db.rows("SELECT 1 FROM pg_namespace WHERE nspname = %s", self.namespace):
                db.run(f'CREATE SCHEMA "{self.namespace}"')
            for table in TABLES:
                db.run(f"CREATE TABLE @{table.name} ({self.definition(table)})")
                for columns in table.indexes:
                    db.run(f"CREATE INDEX ON @{table.name} ({columns})")
            db.run("CREATE INDEX ON @search_chunks USING gin (terms)")
            db.insert("@schema_version", [(SCHEMA_VERSION,)])

    def index(self, area: str) -> SqlIndex:
        from workspace_fs.search.postgres import PostgresIndex

        return PostgresIndex(self, area)

    def prepare_vectors(self) -> None:
        if not self._has_vectors:
            try:
                self.write(self._create_vectors)
            except WorkspaceError as error:
                raise WorkspaceError(f"embeddings need the pgvector extension: {error}") from None
            self._has_vectors = True

    def _create_vectors(self, db: Session) -> None:
        db.run("SELECT pg_advisory_xact_lock(%s)", _SCHEMA_LOCK)
        if not self.has_table(db, VECTORS):
            db.run("CREATE EXTENSION IF NOT EXISTS vector")
            db.run(f"CREATE TABLE @{VECTORS.name} ({self.definition(VECTORS)})")

    def has_table(self, db: Session, table: Table) -> bool:
        # Not information_schema, which hides tables from a role that may not read them.
        query = "SELECT 1 FROM pg_tables WHERE schemaname = %s AND tablename = %s"
        return bool(db.rows(query, self.namespace, table.name))
