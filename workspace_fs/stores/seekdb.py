"""OceanBase seekdb, through pyseekdb: a server on the network, or one for a local folder."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, unquote, urlsplit

from workspace_fs.errors import WorkspaceError
from workspace_fs.search.sql import SqlIndex
from workspace_fs.stores.sql_database import Database, Session
from workspace_fs.stores.sql_schema import CHUNKS, SCHEMA_VERSION, TABLES, VECTORS, Table
from workspace_fs.stores.sql_url import DatabaseUrl, identifier, malformed

# pyseekdb imports ONNX Runtime, which would start a telemetry thread. A forked child waits for it at exit, for ever.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
try:
    import pymysql
    from pyseekdb import RemoteServerClient
except ImportError as error:
    raise WorkspaceError(
        "A seekdb:// workspace needs the seekdb extra. In a clone of context-compression: pip install '.[seekdb]'"
    ) from error

_DEFAULT_DATABASE = "agent_workspace"
_STATEMENT_SECONDS = 120
_SETTINGS = {
    "binary_prefix": True,
    "connect_timeout": 10,
    "read_timeout": _STATEMENT_SECONDS + 10,
    "write_timeout": _STATEMENT_SECONDS + 10,
    "init_command": f"SET ob_query_timeout = {_STATEMENT_SECONDS * 10**6}, transaction_isolation = 'READ-COMMITTED'",
}
_CONNECTION_LOST = (0, 1040, 1053, 2003, 2006, 2013)
_STARTING_OR_STOPPING = (8001, 8002)
_LOCK_TIMEOUT = 1205
_CONFLICT = (_LOCK_TIMEOUT, 1213, 4101, 6002)
# While workers create the schema at once, a database or table can exist and not yet be known to every session.
_BEING_CREATED = (1007, 1049, 1050, 1146)
_FULL_TEXT = "FULLTEXT INDEX (terms) WITH PARSER space PARSER_PROPERTIES = (min_token_size = 1, max_token_size = 84)"


class Seekdb(Database):
    """A database in a seekdb server."""

    any_of = "IN %s"
    types: ClassVar = {
        "key": "VARCHAR(128)",
        "text": "MEDIUMTEXT",
        "bytes": "MEDIUMBLOB",
        "time": "DOUBLE",
        "terms": "MEDIUMTEXT",
        "vector": "ARRAY(FLOAT)",  # VECTOR would fix the length, and so the model
    }
    driver_error = pymysql.MySQLError

    def __init__(self, text: str) -> None:
        url = DatabaseUrl.parse("seekdb", text)
        is_local = url.address in ("", ".", "..")
        known = {"retry_seconds", "lock_seconds", *(["database"] if is_local else ["tenant", "ssl_ca", "password"])}
        if (url.options.keys() | url.secrets.keys()) - known:
            raise malformed(url.scheme)
        self._folder = _folder_of(url) if is_local else None
        if self._folder:
            url.address, url.path = "", quote(str(self._folder))
            name = url.options.get("database")
        else:
            self._server = _server_of(url)
            name = url.path.removeprefix("/")
        database = identifier("database", name or _DEFAULT_DATABASE)
        super().__init__(url, database, f"`{database}`.")

    def connector(self) -> Callable[[], Any]:
        if self._folder is None:
            return partial(_connect, **self._server)
        from workspace_fs.stores.seekdb_server import connect_local

        return partial(connect_local, self._folder, _connect_when_ready)

    def may_exist(self) -> bool:
        return self._folder is None or (self._folder / "run" / "seekdb.clients").exists()

    def begin(self, db: Session, lock_milliseconds: int) -> None:
        db.run(f"SET ob_trx_lock_timeout = {lock_milliseconds * 1000}")
        db.run("BEGIN")

    def is_lock_timeout(self, error: Exception) -> bool:
        return error.args[:1] == (_LOCK_TIMEOUT,)

    def is_transient(self, error: Exception) -> bool:
        codes = _CONNECTION_LOST + _STARTING_OR_STOPPING + _CONFLICT + _BEING_CREATED
        return bool(error.args) and error.args[0] in codes

    def describe(self, error: Exception) -> str:
        return " ".join(map(str, error.args)).partition("\n")[0]

    def on_conflict(self, key: str, **updates: str) -> str:
        changes = [f"{name} = {value.format(old=name, new=f'VALUES({name})')}" for name, value in updates.items()]
        return f"ON DUPLICATE KEY UPDATE {', '.join(changes)}"

    def has_table(self, db: Session, table: Table) -> bool:
        query = "SELECT 1 FROM information_schema.tables WHERE table_schema = %s AND table_name = %s"
        return bool(db.rows(query, self.namespace, table.name))

    def create_schema(self, db: Session) -> None:
        """Definitions are not transactional here, so each can be repeated, and the version is recorded last."""
        if not db.rows("SELECT 1 FROM information_schema.schemata WHERE schema_name = %s", self.namespace):
            db.run(f"CREATE DATABASE IF NOT EXISTS `{self.namespace}`")
        for table in (*TABLES, VECTORS):
            indexes = [_FULL_TEXT] if table is CHUNKS else [f"INDEX ({columns})" for columns in table.indexes]
            body = ", ".join([self.definition(table), *indexes])
            db.run(f"CREATE TABLE IF NOT EXISTS @{table.name} ({body}) CHARSET utf8mb4 COLLATE utf8mb4_bin")
        db.insert("@schema_version", [(SCHEMA_VERSION,)], self.on_conflict("version", version="{old}"))

    def index(self, area: str) -> SqlIndex:
        from workspace_fs.search.seekdb import SeekdbIndex

        return SeekdbIndex(self, area)


class _Client(RemoteServerClient):  # type: ignore[misc]
    def __del__(self) -> None:
        """The pool closes connections. Done here, it would let a forked child end its parent's."""


def _connect(**server: Any) -> Any:
    # Tables are named in full, since the workspace's database may not exist yet.
    connection = _Client(database="information_schema", **server, **_SETTINGS).get_raw_connection()
    connection.cursorclass = pymysql.cursors.Cursor
    return connection


def _connect_when_ready(socket: str) -> Any:
    connection = _connect(unix_socket=socket)
    with connection.cursor() as cursor:
        if cursor.execute("SELECT 1 FROM oceanbase.V$OB_SERVER_STAT WHERE start_service_time > 0"):
            return connection
    connection.close()
    raise pymysql.OperationalError(_STARTING_OR_STOPPING[0], "the server is still starting")


def _folder_of(url: DatabaseUrl) -> Path:
    if url.user or not url.path:
        raise WorkspaceError("Name a folder or a server: seekdb:///srv/db, seekdb://./db or seekdb://user@host/db.")
    return Path(os.path.normpath(os.path.join(os.fsdecode(os.getcwdb()), unquote(url.address + url.path))))


def _server_of(url: DatabaseUrl) -> dict[str, Any]:
    try:
        address = urlsplit(url.base)
        server: dict[str, Any] = {"host": address.hostname, "port": address.port or 2881, "user": url.user or "root"}
    except ValueError:
        raise malformed(url.scheme) from None
    server |= {"tenant": url.options.get("tenant", "sys"), "password": url.secrets.get("password", "").encode()}
    if "ssl_ca" in url.options:
        server |= {"ssl_ca": url.options["ssl_ca"], "ssl_verify_cert": True, "ssl_verify_identity": True}
    return server
