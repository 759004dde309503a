"""The model's way back to what left its context: `recall_read` and `recall_search`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, islice, takewhile, zip_longest
from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.core.messages import mark_of
from context_compression.core.pointers import workspace_path
from context_compression.engine.journal import warn_of_missing_files
from context_compression.engine.recall_deadline import Deadline
from context_compression.engine.recall_media import media_listing, media_page, stored_media
from context_compression.engine.recall_tools import ReadArguments, RecallError, SearchArguments
from context_compression.engine.request import ToolContext
from context_compression.engine.resources import Resources
from context_compression.engine.user_threads import is_from_another_thread
from context_compression.errors import ArchiveError
from context_compression.sessions.archive import ARCHIVES, read_archive, read_transcript
from context_compression.sessions.branches import abandoned_paths, may_be_abandoned
from context_compression.sessions.cuts import has_cut_mark, marked_cut, read_cut
from context_compression.sessions.offloads import offloaded_to
from context_compression.sessions.opening import read_opening
from context_compression.sessions.replaced import replaced_paths
from workspace_fs import Workspace, WorkspaceError
from workspace_fs.paging import find_excerpts, read_page
from workspace_fs.paths import CACHE, STORED_TEXT_DIRS, is_stored_text, normalise
from workspace_fs.search.catch_up import Allowance
from workspace_fs.search.engine import search
from workspace_fs.search.excerpts import narrowed, origin
from workspace_fs.search.query import Hit, Query
from workspace_fs.text import printable

_LARGEST_OUTPUT = 4_000
_MOST_HITS = 12
_HITS_PER_FILE = 4
_LONGEST_QUERY = 500
_MOST_MINUTES = 100_000_000
_WORDS_SCANNED = 4
_OUT_OF_TIME = "[Partial answer: time ran out before all stored text was searched. Ask again, or give a stored path.]"
_NOT_INDEXED = "[Partial answer: some stored text is not indexed. Only exact words with no filter find anything in it.]"
_ABANDONED = "[This is from a version of the conversation that was since edited or undone. Do not rely on it.]\n"
_REPLACED = "\n[That is from before the conversation began anew. It may have been edited or undone.]"


class Recall:
    """Answers the recall tools for one conversation, within its thread's area."""

    def __init__(self, resources: Resources, context: ToolContext) -> None:
        self._resources, self._context = resources, context
        self._area = resources.workspace.for_thread(context.thread)
        self._others = resources.users.beside(context.thread)
        self._output_tokens = min(_LARGEST_OUTPUT, resources.window_of(context) // 8)
        self._deadline = Deadline()
        self._allowance = Allowance(self._deadline.left_to_index)
        self._replaced: set[str] | None = None
        self._found: dict[object, str] = {}
        self._found_elsewhere: list[str] = []
        """Both fill as a search goes on, since the answer may be due before it ends."""

    def answer(self, asked: ReadArguments | SearchArguments) -> str | list[Any]:
        """A text or, if a result may hold them, blocks of media. Raises `RecallError`, which is for the model."""
        if isinstance(asked, ReadArguments):
            return self._read(asked)
        if asked.last_minutes and not 0 < asked.last_minutes < _MOST_MINUTES:
            raise RecallError(f"Give last_minutes between 0 and {_MOST_MINUTES:,}.")
        query = Query(asked.query or "", workspace_path(asked.path or "") or None, asked.tool or None, asked.action)
        since = timedelta(minutes=asked.last_minutes) if asked.last_minutes else None
        return self._search(query._replace(since=since, related_to=workspace_path(asked.related_to or "") or None))

    def _read(self, asked: ReadArguments) -> str | list[Any]:
        with_media = self._context.takes_media
        path, _, message = workspace_path(asked.path).partition("#")
        text, path = self._open(path), normalise(path)
        if is_from_another_thread(path):
            return self._page(text, asked.offset, asked.limit, asked.start_char)
        with self._as_tool_errors():
            blocks = stored_media(self._area, path, text, message)
            listing = media_listing(self._area, path) if with_media and not blocks else ""
            warning = _ABANDONED if may_be_abandoned(path) and path in self._abandoned() else ""
        if not blocks:
            return warning + self._page(text, asked.offset, asked.limit, asked.start_char) + listing
        if not with_media:
            raise RecallError(f"{len(blocks)} media block(s) are stored there, but a result here can only be text.")
        window = self._resources.window_of(self._context)
        return media_page(blocks, asked.offset, asked.limit, window, self._resources.counter)

    def _page(self, text: str, offset: int, limit: int, start_char: int) -> str:
        counter, tokens = self._resources.counter, self._output_tokens
        chars = tokens * 4
        while True:
            page = read_page(text, offset=offset, limit=limit, start_char=start_char, max_chars=chars)
            size = counter(page)
            if size <= tokens or chars <= 50:
                return page
            chars = max(int(min(chars, len(page)) * 0.9 * tokens / size), 50)

    def _open(self, path: str) -> str:
        if not is_stored_text(path):
            raise RecallError(printable(f"{path[:200]!r} is not stored text. Use a {CACHE}/ path that you were shown."))
        path, area = normalise(path), self._area
        with self._as_tool_errors():
            if self._others and is_from_another_thread(path):
                if text := self._deadline.wait_for(partial(self._others.read, path, self._deadline)):
                    return text
                if self._deadline.is_missed:
                    raise RecallError("Time ran out before that conversation was read. Ask again.")
            if not area.exists(path):
                messages = self._context.messages
                if path in (*_offloaded(messages), read_opening(messages).archive):  # not one that the model mistyped
                    warn_of_missing_files(area.location)
                raise RecallError(
                    f"{path} is not in this conversation's workspace. Check the path; if it is right, the stored "
                    "copy is out of reach, though recall_search may find another. If not, go on with what you have, or "
                    "say what is missing. Do not repeat a call that may have side effects."
                )
            return read_transcript(area, path) if path.startswith(ARCHIVES) else area.read(path)

    def _search(self, query: Query) -> str:
        if len(query.text) > _LONGEST_QUERY:
            raise RecallError(f"Give a query of 1 to {_LONGEST_QUERY} characters.")
        with self._as_tool_errors():
            self._deadline.wait_for(partial(self._find, query))
        # Scores of two indexes do not compare, so they take turns.
        turns = zip_longest(list(self._found.values()), self._found_elsewhere)
        entries = list(filter(None, chain(*turns)))[:_MOST_HITS]
        lacks = [_OUT_OF_TIME] if self._deadline.is_missed else [_NOT_INDEXED] if self._allowance.skipped else []
        if not entries:
            nothing = "Nothing that was searched matches that." if lacks else "Nothing stored matches that."
            return "\n\n".join([f"{nothing} Try other words, a single exact name or fewer filters.", *lacks])
        counter, tokens = self._resources.counter, self._output_tokens
        shown = counter.within(entries, tokens - 40 - sum(map(counter, lacks))) or [counter.head(entries[0], tokens)]
        return "\n\n".join(
            [*shown, *lacks, "[Read on with recall_read. For further matches, narrow the query or filter.]"]
        )

    def _find(self, query: Query) -> None:
        confined = self._confined(query)._replace(without=self._abandoned())
        for key, path, entry in self._entries(confined, in_one_file=confined.path != query.path):
            self._found.setdefault(key, entry + self._doubt_on(path or ""))
        self._find_elsewhere(confined)

    def _doubt_on(self, path: str) -> str:
        """An edit that starts a new session cannot be told from a new task on the same thread, so it is not hidden."""
        if self._area.is_shared or not may_be_abandoned(path):
            return ""
        if self._replaced is None:
            self._replaced = replaced_paths(self._area)
        return _REPLACED if path in self._replaced else ""

    def _abandoned(self) -> set[str]:
        """Runs with no thread id find only what they point to, which is on their own branch."""
        if self._area.is_shared or not (left := abandoned_paths(self._area)):
            return set()
        # Two runs of one agent with the same opening share a log, where each looks like the other's old branch.
        known = self._resources.conversations.peek(self._context.thread, self._resources.session_of(self._context))
        if known and (summary := known.cut.summary):
            left -= {*summary.notebook.paths, *(path for edit in known.cut.edits.values() for path in edit.paths)}
            with suppress(ArchiveError):
                left -= set(known.archives(summary.archive))
        return left

    def _find_elsewhere(self, query: Query) -> None:
        """What was said in the user's other threads. Only their words are kept, so filters on calls match none."""
        path = next(iter(query.within or ()), "")
        if not self._others or not _is_text_alone(query) or (path and not is_from_another_thread(path)):
            return
        for hits in self._others.search(Query(query.text, limit=_MOST_HITS), self._deadline, path=path):
            self._found_elsewhere = [
                _entry(replace(narrowed(hit, query.text), role=f"{hit.role} in another conversation that ended then"))
                for hit in hits
            ]

    def _confined(self, query: Query) -> Query:
        """Runs with no thread id share an area, so they get only what they point to, and their own actions."""
        area = self._area
        if area.is_shared:
            own = list(dict.fromkeys(self._pointed_to(area)))
            query = query._replace(within=own, session=self._resources.session_of(self._context) or "")
        if query.path and (is_stored_text(query.path) or CACHE in query.path):
            self._open(query.path)  # says why, if it cannot be opened
            query = query._replace(path=None, within=[normalise(query.path)])
        return query

    def _entries(self, query: Query, *, in_one_file: bool) -> Iterator[tuple[object, str | None, str]]:
        """Each after what tells it from the others, and its path."""
        literal, per_file = query.text.strip().lower(), _MOST_HITS if in_one_file else _HITS_PER_FILE
        wide = query._replace(limit=_MOST_HITS * 2)
        hits = self._deadline.wait_for_index(partial(search, self._area, wide, allowance=self._allowance))
        behind = set(self._all_paths() if hits is None else self._allowance.skipped)
        # The index knows words. Part of a word, punctuation, or text across two chunks takes a scan.
        scans_all = in_one_file or not any(literal in hit.text.lower() for hit in hits or ())
        if _is_text_alone(query) and (scans_all or behind):
            most = _MOST_HITS if in_one_file or not (hits and behind) else _MOST_HITS // 2
            yield from islice(self._scan(query, per_file, behind, scans_all), most)
            if self._found and in_one_file:
                return
        shown: Counter[object] = Counter()
        for number, hit in enumerate(narrowed(hit, query.text) for hit in hits or ()):
            shown[hit.path, hit.message] += 1
            if not literal or shown[hit.path, hit.message] <= per_file:
                yield hit.text if literal else number, hit.path, _entry(hit)

    def _scan(self, query: Query, per_file: int, behind: set[str], scans_all: bool) -> Iterator[tuple[str, str, str]]:
        """Files that the index lacks come first. If they do not have the whole query, its longest words will do."""
        words = sorted(dict.fromkeys(query.text.split()), key=len, reverse=True)[:_WORDS_SCANNED]
        paths = self._all_paths() if query.within is None else query.within
        wanted = [path for path in paths if path not in query.without and (scans_all or path in behind)]
        for file, text in self._readable(self._in_time(sorted(wanted, key=lambda path: path not in behind))):
            excerpts = find_excerpts(text, query.text, limit=per_file)
            for word in self._in_time(words if file in behind and not excerpts and len(words) > 1 else []):
                excerpts += find_excerpts(text, word, limit=max(per_file // len(words), 1))
            for found in excerpts:
                if found.text not in self._found:
                    yield found.text, file, f"{file} offset={found.offset} start_char={found.start_char}\n{found.text}"

    def _in_time(self, items: Iterable[str]) -> Iterator[str]:
        return takewhile(lambda _: self._deadline.may_begin(), items)

    @contextmanager
    def _as_tool_errors(self) -> Iterator[None]:
        try:
            yield
        except (WorkspaceError, ArchiveError) as error:
            # The model has no business knowing where the workspace is.
            raise RecallError(str(error).replace(self._area.location, "the workspace")) from None

    def _readable(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        for path in paths:
            try:
                yield path, self._open(path)
            except RecallError:
                continue  # one lost file must not hide the others

    def _all_paths(self) -> list[str]:
        """Newest first."""
        files = [file for folder in STORED_TEXT_DIRS for file in self._area.list(f"{CACHE}/{folder}")]
        return [file.path for file in sorted(files, key=lambda file: (file.path.startswith(ARCHIVES), -file.modified))]

    def _pointed_to(self, area: Workspace) -> Iterator[str]:
        messages = self._context.messages
        yield from _offloaded(messages)
        known = self._resources.conversations.peek(None, self._resources.session_of(self._context))
        cut = known.cut if known else None
        if cut is None and (marked := next(filter(has_cut_mark, reversed(messages)), None)):
            cut, path = marked_cut(mark_of(marked))
            cut = read_cut(area, path) if path and area.exists(path) else cut
        if cut:
            yield from (path for edit in reversed(cut.edits.values()) for path in edit.paths)
            yield from cut.summary.notebook.paths if cut.summary else ()
        archive = cut.summary.archive if cut and cut.summary else read_opening(messages).archive
        while archive and area.exists(archive):
            stored = read_archive(area, archive)
            yield archive
            yield from _offloaded(stored.messages)
            archive = stored.previous


def _is_text_alone(query: Query) -> bool:
    return bool(query.text.strip()) and not (
        query.path or query.tool or query.action or query.since or query.related_to
    )


def _entry(hit: Hit) -> str:
    minutes = max(0, round((datetime.now(UTC) - hit.time).total_seconds() / 60))
    when = f"{hit.time:%Y-%m-%d %H:%M} UTC" + (f", {minutes} min ago" if minutes < 24 * 60 else "")
    about = ", ".join(filter(None, (when, origin(hit))))
    return f"{hit.path} offset={hit.offset} start_char={hit.start_char} ({about})\n{hit.text}" if hit.path else about


def _offloaded(messages: Sequence[BaseMessage]) -> Iterator[str]:
    return filter(None, map(offloaded_to, reversed(messages)))
