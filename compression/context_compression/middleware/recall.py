"""The model's way back to what left its context: `recall_read` and `recall_search`."""

from collections.abc import Callable, Iterator
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from context_compression.core.messages import mark_of
from context_compression.errors import ArchiveError
from context_compression.middleware.conversation import Conversations
from context_compression.middleware.encoding import load_counter
from context_compression.middleware.tool_state import messages_in, session_of
from context_compression.sessions.archive import ARCHIVES, read_archive
from context_compression.sessions.cuts import has_cut_mark, marked_cut, read_cut
from context_compression.sessions.offloads import offloaded_to
from context_compression.sessions.opening import read_opening
from workspace_fs import Workspace, WorkspaceError
from workspace_fs.paging import find_excerpts, printable, read_page
from workspace_fs.paths import CACHE, STORED_TEXT_DIRS, is_stored_text, normalise
from workspace_fs.threads import current_thread_id

_LARGEST_OUTPUT = 4_000
_MOST_HITS = 12
_HITS_PER_FILE = 4
_LONGEST_QUERY = 500


class RecallTool(StructuredTool):
    """Tells our tools from a user's."""


class Recall:
    def __init__(self, workspace: Workspace, conversations: Conversations, window: Callable[[], int]) -> None:
        self._workspace, self._conversations, self._window = workspace, conversations, window

    def tools(self) -> list[BaseTool]:
        def recall_read(path: str, offset: int = 0, limit: int = 200, start_char: int = 0) -> str:
            """Read text stored under /workspace/.cache: `limit` lines from 0-based line `offset`,
            starting `start_char` characters into that line."""
            return self._read(path, offset, limit, start_char)

        def recall_search(query: str, runtime: ToolRuntime[Any, Any], path: str | None = None) -> str:
            """Find text that has left your context: offloaded results, old inputs, archived messages.
            Give `path` to search one stored file."""
            return self._search(query, path, runtime.state)

        return [
            RecallTool.from_function(tool, description=" ".join((tool.__doc__ or "").split()), handle_tool_error=True)
            for tool in (recall_read, recall_search)
        ]

    @property
    def _area(self) -> Workspace:
        return self._workspace.for_thread(current_thread_id())

    @property
    def _output_tokens(self) -> int:
        return min(_LARGEST_OUTPUT, self._window() // 8)

    def _read(self, path: str, offset: int, limit: int, start_char: int) -> str:
        text, counter, tokens = self._open(path), load_counter(), self._output_tokens
        chars = tokens * 4
        while True:
            page = read_page(text, offset=offset, limit=limit, start_char=start_char, max_chars=chars)
            size = counter(page)
            if size <= tokens or chars <= 50:
                return page
            chars = max(int(min(chars, len(page)) * 0.9 * tokens / size), 50)

    def _open(self, path: str) -> str:
        if not is_stored_text(path):
            raise ToolException(
                printable(f"{path[:200]!r} is not stored text. Use a {CACHE}/ path that you were shown.")
            )
        path, area = normalise(path), self._area
        try:
            if not area.exists(path):
                raise ToolException(
                    f"{path} is not in this conversation's workspace. Check the path; if it is right, the stored "
                    "copy is gone, so run the original tool again."
                )
            return read_archive(area, path).as_text() if path.startswith(ARCHIVES) else area.read(path)
        except (WorkspaceError, ArchiveError) as error:
            # The model has no business knowing where the workspace is.
            raise ToolException(str(error).replace(area.location, "the workspace")) from None

    def _search(self, query: str, path: str | None, state: Any) -> str:
        if not query.strip() or len(query) > _LONGEST_QUERY:
            raise ToolException(f"Give a query of 1 to {_LONGEST_QUERY} characters.")
        texts = [(path, self._open(path))] if path else self._readable(self._own_paths(state))
        hits: dict[str, str] = {}
        for file, text in texts:
            for found in find_excerpts(text, query, limit=_MOST_HITS if path else _HITS_PER_FILE):
                hits.setdefault(found.text, f"{file} offset={found.offset} start_char={found.start_char}\n{found.text}")
            if len(hits) >= _MOST_HITS:
                break
        if not hits:
            return "No stored text contains that. Try a shorter phrase or a single exact name."
        counter, found_hits = load_counter(), list(hits.values())
        shown = counter.within(found_hits, self._output_tokens - 40) or [
            counter.head(found_hits[0], self._output_tokens)
        ]
        return "\n\n".join(
            [*shown, "[Read on with recall_read. For further matches, narrow the query or give a path.]"]
        )

    def _readable(self, paths: list[str]) -> Iterator[tuple[str, str]]:
        for path in paths:
            try:
                yield path, self._open(path)
            except ToolException:
                continue  # one lost file must not hide the others

    def _own_paths(self, state: Any) -> list[str]:
        """Newest first. Runs with no thread id share an area, so they get only what they point to."""
        area = self._area
        try:
            if area.is_shared:
                return list(dict.fromkeys(self._pointed_to(state, area)))
            files = [file for folder in STORED_TEXT_DIRS for file in area.list(f"{CACHE}/{folder}")]
        except (WorkspaceError, ArchiveError) as error:
            raise ToolException(str(error).replace(area.location, "the workspace")) from None
        return [file.path for file in sorted(files, key=lambda file: (file.path.startswith(ARCHIVES), -file.modified))]

    def _pointed_to(self, state: Any, area: Workspace) -> Iterator[str]:
        messages = messages_in(state)
        yield from _offloaded(messages)
        cut = self._conversations.cut_of(None, session_of(state, None, area))
        if cut is None and (marked := next(filter(has_cut_mark, reversed(messages)), None)):
            cut, path = marked_cut(mark_of(marked))
            cut = read_cut(area, path) if path and area.exists(path) else cut
        if cut:
            yield from (path for edit in reversed(cut.edits.values()) for path in edit.paths)
        archive = cut.summary.archive if cut and cut.summary else read_opening(messages).archive
        while archive and area.exists(archive):
            stored = read_archive(area, archive)
            yield archive
            yield from _offloaded(stored.messages)
            archive = stored.previous


def _offloaded(messages: list[BaseMessage]) -> Iterator[str]:
    return filter(None, map(offloaded_to, reversed(messages)))
