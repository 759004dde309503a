"""Copying a workspace from one store to another, byte for byte."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from workspace_fs.errors import WorkspaceError
from workspace_fs.paths import CACHE, ROOT, contradicts_name, normalise
from workspace_fs.stores.base import Entry, ancestors, is_event_log
from workspace_fs.stores.disk import DiskStore
from workspace_fs.stores.sql import SqlStore
from workspace_fs.workspace import Workspace

_BATCH_BYTES = 8 * 1024 * 1024
_BATCH_FILES = 200
_NAMES_SHOWN = 5


@dataclass
class CopyReport:
    """What a copy did."""

    areas: int
    copied: int = 0
    copied_bytes: int = 0
    already_there: int = 0
    damaged: list[str] = field(default_factory=list)
    """Files that contradict the hash in their name. They are copied as they are."""


class _File(NamedTuple):
    """A file of the source."""

    key: str  # the same in every store
    path: str
    size: int
    modified: float

    @property
    def is_log(self) -> bool:
        return is_event_log(self.key)


def copy_workspace(source: Workspace, target: Workspace, *, folder_files: bool = False) -> CopyReport:
    """Copy every area and read each copy back. If the target holds other content at any path, nothing is written.

    A folder may be a whole project, so its project files are copied only with `folder_files`.
    """
    areas = source.areas()
    files = [file for area in areas for file in _files(area, CACHE)]
    if folder_files or not isinstance(source._store, DiskStore):
        files += [file for file in _files(source.for_thread(None), ROOT) if not _hides_folder(source, file)]
    # Logs go last, so that an interrupted copy has none that points to a missing file.
    wanted = _not_yet_copied(sorted(files, key=lambda file: file.is_log), source, target)
    report = CopyReport(len(areas), already_there=len(files) - len(wanted))
    for batch in _batches(wanted):
        contents = {file: _read(source, file) for file in batch}
        _write_and_verify(target, contents)
        report.copied += len(batch)
        report.copied_bytes += sum(map(len, contents.values()))
        report.damaged += [file.key for file, data in contents.items() if contradicts_name(file.path, data)]
    return report


def _files(view: Workspace, folder: str) -> list[_File]:
    return [_File(view._key(normalise(info.path)), *info) for info in view.list(folder)]


def _hides_folder(source: Workspace, file: _File) -> bool:
    """A workspace that creates its folder hides it from git. Elsewhere, that file would hide a project."""
    return file.key == ".gitignore" and _read(source, file) == b"*\n"


def _not_yet_copied(files: list[_File], source: Workspace, target: Workspace) -> list[_File]:
    folders = sorted({folder for file in files for folder in ancestors(file.key)})
    conflicts = [folder for folder in folders if (entry := _stat(target, folder)) and not entry.is_folder]
    wanted = []
    for file in files:
        entry = _stat(target, file.key)
        if entry is None:
            wanted.append(file)
        elif entry.is_folder:
            conflicts.append(file.key)
        elif (ours := _read(source, file)) != (theirs := _read(target, file)):
            if file.is_log and ours.startswith(theirs):  # it has grown since an earlier copy
                wanted.append(file)
            else:
                conflicts.append(file.key)
    if conflicts:
        more = f" and {len(conflicts) - _NAMES_SHOWN:,} more" if len(conflicts) > _NAMES_SHOWN else ""
        names = ", ".join(conflicts[:_NAMES_SHOWN]) + more
        raise WorkspaceError(f"Nothing was copied: {target.location} holds different content at {names}.")
    return wanted


def _batches(files: list[_File]) -> Iterator[list[_File]]:
    batch: list[_File] = []
    for file in files:
        batch.append(file)
        if len(batch) == _BATCH_FILES or sum(member.size for member in batch) >= _BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch


def _stat(workspace: Workspace, key: str) -> Entry | None:
    with workspace._faults("look for", key):
        return workspace._store.stat(key)


def _read(workspace: Workspace, file: _File) -> bytes:
    with workspace._faults("read", file.key):
        return workspace._store.read(file.key)


def _write_and_verify(target: Workspace, contents: Mapping[_File, bytes]) -> None:
    store = target._store
    with target._faults("write", f"the batch that begins with {next(iter(contents)).key}"):
        store.write_many({file.key: data for file, data in contents.items()})
        if isinstance(store, SqlStore):
            store.set_modified({file.key: file.modified for file in contents})
        elif isinstance(store, DiskStore):
            for file in contents:
                os.utime(os.path.join(store.location, file.key), (file.modified, file.modified))
    for file, data in contents.items():
        if _read(target, file) != data:
            raise WorkspaceError(f"The copy of {file.key} in {target.location} differs from what was written.")
