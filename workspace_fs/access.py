"""What a model may see and change in a workspace."""

import time
from collections.abc import Iterator

from langchain_core.tools import ToolException

from workspace_fs.errors import WorkspaceError
from workspace_fs.paths import CACHE, ROOT, STORED_TEXT_DIRS, is_stored_text, is_under, normalise
from workspace_fs.stores.base import Entry
from workspace_fs.workspace import Workspace

MAX_FILE_BYTES = 256 << 20
SEARCH_SECONDS = 5.0
_NOT_SEARCHED = frozenset({".git", ".venv", "node_modules", "__pycache__"})


class Access:
    """One tool call's guarded view of its thread's workspace, with the call's time budget."""

    def __init__(self, view: Workspace) -> None:
        self._view = view
        self._deadline = time.monotonic() + SEARCH_SECONDS
        self.skipped = 0  # files and folders that a search could not read

    def seconds_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

    def read(self, path: str) -> str:
        path = normalise(path)
        entry = self._visible(path)
        if entry.is_folder:
            raise ToolException(f"{path} is a folder. Use ls.")
        if entry.size > MAX_FILE_BYTES:
            raise ToolException(f"{path} has {entry.size} bytes, over the limit of {MAX_FILE_BYTES}.")
        text = self._view.read(path)
        if "\0" in text and not is_under(path, CACHE):  # stored text must always open
            raise ToolException(f"{path} is a binary file.")
        return text

    def writable(self, path: str) -> str:
        path = normalise(path)
        if is_under(path, CACHE):
            raise ToolException(f"{CACHE} is read-only. Write somewhere else in {ROOT}.")
        return path

    def write(self, path: str, text: str) -> None:
        self._view.write(self.writable(path), text)

    def children(self, folder: str) -> list[Entry]:
        if not self._visible(folder).is_folder:
            raise ToolException(f"{folder} is a file. Use read_file.")
        if is_under(folder, CACHE) and self._view.is_shared:
            raise ToolException(f"Without a thread id, files in {CACHE} open only by their exact path.")
        entries = self._view._scan(folder)
        return [entry for entry in entries if folder != CACHE or entry.name in STORED_TEXT_DIRS]

    def files(self, path: str) -> Iterator[str]:
        """The file at `path`, or the files below it, in a stable order. May raise `TimeoutError`."""
        if not self._visible(path).is_folder:
            yield path
            return
        pending = [(path, entry) for entry in reversed(self.children(path))]
        while pending:
            self.seconds_left()
            parent, entry = pending.pop()
            child = f"{parent}/{entry.name}"
            if not entry.is_folder:
                yield child
            elif entry.name not in _NOT_SEARCHED:
                try:
                    pending += [(child, inner) for inner in reversed(self.children(child))]
                except (WorkspaceError, ToolException):
                    self.skipped += 1

    def _visible(self, path: str) -> Entry:
        # The stand-in child makes the stored-text folders themselves count.
        if path.startswith(CACHE + "/") and not is_stored_text(path + "/_"):
            raise ToolException(f"Only these folders of {CACHE} can be read: {', '.join(STORED_TEXT_DIRS)}.")
        if path in (ROOT, CACHE):  # there even before the first write
            return Entry(path, is_folder=True)
        entry = self._view._stat(path)
        if entry is None:
            raise ToolException(f"{path} does not exist.")
        return entry
