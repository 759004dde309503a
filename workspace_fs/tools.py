"""File tools for an agent, confined to a workspace."""

import functools
import posixpath
import threading
from collections.abc import Callable, Iterable, Iterator

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from workspace_fs.access import Access
from workspace_fs.errors import WorkspaceError
from workspace_fs.paging import read_page
from workspace_fs.paths import ROOT, normalise
from workspace_fs.patterns import compile_glob, compile_regex, matching_lines
from workspace_fs.text import printable
from workspace_fs.threads import current_thread_id
from workspace_fs.workspace import Workspace, WorkspaceLike, open_whole

MAX_OUTPUT_CHARS = 16_000
_LINE_CHARS = 300
# Chosen by the set of files, not by path, since links and case give one file many paths.
_WRITE_LOCKS = [threading.Lock() for _ in range(64)]


def file_tools(workspace: WorkspaceLike, *, private_files: bool = False) -> list[BaseTool]:
    """`read_file`, `write_file`, `edit_file`, `ls`, `glob` and `grep`, confined to a workspace.

    Project files are common to all threads, unless `private_files` gives each thread its own. Runs with no thread id
    share theirs even then. The tools can read their thread's stored text, and never write in the cache. Failures reach
    the model as tool errors.

    This is no sandbox: another process of the same user can read the folder, or swap in a link after the check.
    """
    tools = _FileTools(open_whole(workspace), private_files)
    actions: list[Callable[..., str]] = [
        tools.read_file,
        tools.write_file,
        tools.edit_file,
        tools.ls,
        tools.glob,
        tools.grep,
    ]
    return [_as_tool(action, tools.workspace.location) for action in actions]


def _as_tool(action: Callable[..., str], location: str) -> BaseTool:
    @functools.wraps(action)
    def run(**arguments: object) -> str:
        try:
            return printable(action(**arguments))
        except (WorkspaceError, ToolException) as error:
            message = str(error).replace(f" in {location}:", ":")  # the host's paths are not the model's
            raise ToolException(printable(f"Error: {message}"[:MAX_OUTPUT_CHARS])) from error

    # With no coroutine given, LangChain runs async calls in a worker thread.
    return StructuredTool.from_function(run, handle_tool_error=True)


class _FileTools:
    """The docstrings of the public methods are what the model reads."""

    def __init__(self, workspace: Workspace, private_files: bool) -> None:
        self.workspace = workspace
        self._private_files = private_files

    def read_file(self, path: str, offset: int = 0, limit: int = 200, start_char: int = 0) -> str:
        """Read a text file in /workspace. offset skips lines; start_char skips into the first line."""
        text = self._access().read(path)
        return read_page(text, offset=offset, limit=limit, start_char=start_char, max_chars=MAX_OUTPUT_CHARS)

    def write_file(self, path: str, content: str) -> str:
        """Create or replace a file in /workspace. Folders are created as needed."""
        with self._write_lock():
            self._access().write(path, content)
        return f"Wrote {len(content)} characters to {normalise(path)}."

    def edit_file(self, path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
        """Replace exact text in a file. old_string must occur once, unless replace_all is set."""
        access = self._access()
        path = access.writable(path)
        with self._write_lock():
            text, count = _replace(access.read(path), old_string, new_string, replace_all)
            access.write(path, text)
        return f"Replaced {count} occurrence{'s' * (count > 1)} in {path}."

    def ls(self, path: str = ROOT, offset: int = 0) -> str:
        """List a folder. offset skips entries."""
        entries = self._access().children(normalise(path))
        rows = (f"{each.name}/" if each.is_folder else f"{each.name} ({each.size} bytes)" for each in entries)
        return _page_of_rows(rows, offset, "The folder is empty.")

    def glob(self, pattern: str, path: str = ROOT, offset: int = 0) -> str:
        """Find files below path by a pattern such as **/*.py. offset skips results.

        .git, .venv and node_modules are searched only when given as path.
        """
        access, path = self._access(), normalise(path)
        matches = compile_glob(pattern.removeprefix(path + "/"))
        rows = (file for file in access.files(path) if matches(file.removeprefix(path + "/")))
        return _page_of_rows(rows, offset, f"No files below {path} match.") + _skipped_note(access)

    def grep(self, pattern: str, path: str = ROOT, glob: str = "*", ignore_case: bool = False, offset: int = 0) -> str:
        """Search a file or folder by regular expression; gives path:line:text. offset skips results.

        glob filters files, as in *.py. .git, .venv and node_modules are searched only when given as path.
        """
        access = self._access()
        rows = _grep(access, pattern, normalise(path), glob, ignore_case)
        return _page_of_rows(rows, offset, "No matches.") + _skipped_note(access)

    def _view(self) -> Workspace:
        return self.workspace.for_thread(current_thread_id(), private_files=self._private_files)

    def _access(self) -> Access:
        return Access(self._view())

    def _write_lock(self) -> threading.Lock:
        owner = self._view().area if self._private_files else None
        return _WRITE_LOCKS[hash((self.workspace.location, owner)) % len(_WRITE_LOCKS)]


def _replace(text: str, old: str, new: str, replace_all: bool) -> tuple[str, int]:
    if not old:
        raise ToolException("old_string is empty. Use write_file to write a whole file.")
    # Models write "\n" whatever the file has.
    if "\r\n" in text and (old not in text or text.count("\r\n") == text.count("\n")):
        old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
    count = text.count(old)
    if not count:
        raise ToolException("old_string is not in the file. Read the file and copy the text exactly.")
    if not replace_all and text.find(old) != text.rfind(old):
        raise ToolException("old_string occurs more than once. Add text around it, or set replace_all.")
    return text.replace(old, new), count


def _grep(access: Access, pattern: str, path: str, glob: str, ignore_case: bool) -> Iterator[str]:
    expression = compile_regex(pattern, ignore_case=ignore_case)
    wanted = compile_glob(glob.removeprefix(path + "/") if "/" in glob else f"**/{glob}")
    for file in access.files(path):
        if not wanted(posixpath.basename(file) if file == path else file.removeprefix(path + "/")):
            continue
        try:
            text = access.read(file)
        except (WorkspaceError, ToolException):
            if file == path:
                raise
            access.skipped += 1
            continue
        for offset, column, line in matching_lines(expression, text, access.seconds_left):
            yield f"{file}:{offset + 1}:{_around(line, offset, column)}"


def _around(line: str, offset: int, column: int) -> str:
    if len(line) <= _LINE_CHARS:
        return line
    start = max(0, column - _LINE_CHARS // 3)
    return f"{line[start : start + _LINE_CHARS]} [line cut; read_file offset={offset}, start_char={start}]"


def _page_of_rows(rows: Iterable[str], offset: int, if_none: str) -> str:
    if offset < 0:
        raise ToolException("offset must be 0 or more.")
    page: list[str] = []
    size = seen = 0
    try:
        for seen, row in enumerate(rows, 1):
            if seen <= offset:
                continue
            size += len(row) + 1
            if size > MAX_OUTPUT_CHARS:
                return "\n".join([*page, f"[More results. Continue with offset={seen - 1}]"])
            page.append(row)
    except (TimeoutError, MemoryError):  # `regex` caps the memory it spends on backtracking
        advice = "The search ran out of time or memory. Use a simpler pattern or a narrower path."
        if not page:
            raise ToolException(advice) from None
        page.append(f"[Incomplete. {advice}]")
    return "\n".join(page) or (f"[offset={offset} is past the end: {seen} results.]" if seen else if_none)


def _skipped_note(access: Access) -> str:
    return f"\n[Skipped {access.skipped} binary, oversized or unreadable.]" if access.skipped else ""
