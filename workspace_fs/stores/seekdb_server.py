"""A seekdb server for a folder, shared by all processes that open it and gone when the last one ends.

`pylibseekdb.open` would start the same program, but with an empty environment, which leaves no way to
switch its telemetry off. So it is started here, under the same two lock files.
"""

import fcntl
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TypeVar

from pymysql import MySQLError

from workspace_fs.errors import WorkspaceError

T = TypeVar("T")
_ENVIRONMENT = {"TELEMETRY_ENABLED": "false"}  # only this exact word works
_ARGUMENTS = (
    *("--embedded", "--nodaemon", "--log-level=ERROR"),
    *("--parameter", "memory_budget=1G", "--parameter", "log_disk_size=2G"),
)
_START_SECONDS = 120
_MAX_SOCKET_BYTES = 100
_leases: dict[Path, IO[str]] = {}


def connect_local(folder: Path, connect: Callable[[str], T]) -> T:
    """Call `connect` with the socket of the folder's server, starting that if need be."""
    _lease(folder)
    try:
        return _through_socket(folder, connect)
    except MySQLError:
        with open(folder / "run" / "seekdb.startup", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                return _start_and_connect(folder, connect)
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # closing would not do, had another thread forked meanwhile


def _lease(folder: Path) -> None:
    """The server runs for as long as any process holds a shared lock on this file."""
    path = folder / "run" / "seekdb.clients"
    if folder in _leases and path.exists():
        return
    if not folder.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    path.parent.mkdir(mode=0o700, exist_ok=True)
    lease = path.open("a")
    fcntl.flock(lease, fcntl.LOCK_SH)
    _leases[folder] = lease


def _start_and_connect(folder: Path, connect: Callable[[str], T]) -> T:
    server, deadline = None, time.monotonic() + _START_SECONDS
    while True:
        try:
            return _through_socket(folder, connect)
        except MySQLError as error:
            server = server or _start(folder)
            if server.returncode is not None or time.monotonic() > deadline:
                raise WorkspaceError(f"seekdb did not start ({error}); see {folder / 'log' / 'seekdb.log'}") from None
        time.sleep(0.1)


def _start(folder: Path) -> "subprocess.Popen[bytes]":
    package = find_spec("pylibseekdb")
    if package is None or package.origin is None:
        raise WorkspaceError("seekdb has no local server for this platform; use seekdb://user@host:2881/database")
    server = subprocess.Popen(
        [Path(package.origin).with_name("seekdb"), f"--base-dir={folder}", *_ARGUMENTS],
        env=_ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        umask=0o077,
        start_new_session=True,  # Ctrl-C here must not stop it for other processes
    )
    threading.Thread(target=server.wait, daemon=True).start()
    return server


def _through_socket(folder: Path, connect: Callable[[str], T]) -> T:
    socket = folder / "run" / "sql.sock"
    if len(os.fsencode(socket)) <= _MAX_SOCKET_BYTES:
        return connect(str(socket))
    with tempfile.TemporaryDirectory() as short:
        alias = Path(short, "sql.sock")
        alias.symlink_to(socket)
        return connect(str(alias))
