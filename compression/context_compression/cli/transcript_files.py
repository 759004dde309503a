"""Which files `bench` replays, given files and folders."""

import os
from pathlib import Path

from context_compression.cli.output import WRONG_CALL, stop
from context_compression.engine.engine import DEFAULT_WORKSPACE
from context_compression.sessions.transcripts.own_archive import earlier_archive, is_archive
from workspace_fs.paths import CACHE_NAME
from workspace_fs.stores.layout import LAYOUT_FILE

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".gz", ".zst", ".sqlite", ".sqlite3", ".db")


def find_files(paths: list[Path]) -> list[Path]:
    """Each file once. An archive that a later one links to is read with that one."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not os.path.exists(path):
            stop(f"{path}: no such file or folder", WRONG_CALL)
        files |= {file.resolve(): file for file in (_in_folder(path) if path.is_dir() else [path])}
    earlier = set(map(earlier_archive, filter(is_archive, files)))
    return [file for real, file in files.items() if real not in earlier]


def _in_folder(folder: Path) -> list[Path]:
    files = sorted(filter(_may_be_transcript, folder.rglob("*")))
    if not files:
        stop(f"{folder}: holds no file ending in {', '.join(_SUFFIXES)}", WRONG_CALL)
    files = [file for file in files if is_archive(file) or not _is_stored(file)]
    if not files:
        stop(f"{folder}: no session has an archive. Write one to a file with `sessions export`.", WRONG_CALL)
    # A workspace beside transcripts holds parts of the same sessions.
    return [file for file in files if Path(DEFAULT_WORKSPACE).name not in file.relative_to(folder).parts] or files


def _may_be_transcript(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and path.is_file()


def _is_stored(file: Path) -> bool:
    return any(folder.name == CACHE_NAME and (folder / LAYOUT_FILE).exists() for folder in file.resolve().parents)
