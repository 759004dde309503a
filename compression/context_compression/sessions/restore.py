"""Rebuilding the original messages from what compression left of them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages

from context_compression.core.messages import fingerprint, mark_of, with_mark
from context_compression.errors import ArchiveError
from context_compression.sessions.archive import read_archive
from context_compression.sessions.formats import NewerFormatError, read_stored
from context_compression.sessions.log import readable_logs
from context_compression.sessions.offloads import offloaded_to, with_text_restored
from context_compression.sessions.opening import Opening, archive_behind, read_opening, summary_record_path
from context_compression.sessions.references import holder_of
from workspace_fs import Workspace, open_workspace
from workspace_fs.areas import area_named
from workspace_fs.workspace import WorkspaceLike

logger = logging.getLogger("context_compression")


def load_history(workspace: WorkspaceLike, messages: Iterable[Any], *, partial: bool = False) -> list[BaseMessage]:
    """The full original history behind the `messages` of a result or a checkpoint.

    This is the operator's call: it reads from any thread. Raises `ArchiveError`, naming the file,
    if something that the messages point to is missing or damaged. With `partial` it logs a warning instead,
    and gives the rest: a lost result keeps its preview, and one message stands for a lost archive.

    A message's metadata names its thread. Without that, all threads are looked through, unless `workspace` is
    `open_workspace(...).for_thread(thread_id)`. With `redact`, what is read from the workspace is redacted.
    """
    if isinstance(messages, Mapping | str):
        raise TypeError('load_history takes a list of messages, such as result["messages"].')
    losses = Losses(allowed=partial)
    history = restore(open_workspace(workspace), convert_to_messages(messages), losses)
    losses.log()
    return history


class Losses:
    """The files that a reading could not use. Unless losses are allowed, the first is raised."""

    def __init__(self, *, allowed: bool) -> None:
        self.allowed = allowed
        self.causes: list[str] = []

    def add(self, error: ArchiveError) -> None:
        if not self.allowed or isinstance(error, NewerFormatError):
            raise error
        if str(error) not in self.causes:
            self.causes.append(str(error))

    def log(self) -> None:
        for cause in self.causes:
            logger.warning("The history is not whole: %s", cause)


def gap() -> BaseMessage:
    return HumanMessage("[Some messages are missing here: their archive is lost.]")


def restore(workspace: Workspace, current: list[BaseMessage], losses: Losses) -> list[BaseMessage]:
    finder = _Finder(workspace)
    opened: set[str] = set()
    # An archive may itself hold a summary, one whose record was lost.
    while opening := _find_summary(current, opened, finder):
        finder.follow(opening.summary)
        ahead = list(takewhile(lambda message: message is not opening.summary, current))
        rest = archived_messages(finder.holder, opening.archive, losses, opened) + current[opening.body :]
        current = _not_archived(ahead, rest) + rest
    return [_original(message, finder, losses) for message in current]


def archived_messages(
    holder: Callable[[str], Workspace], path: str | None, losses: Losses, opened: set[str]
) -> list[BaseMessage]:
    """The messages of the archive at `path` and of those before it. Their paths are added to `opened`."""
    parts = []
    while path:
        opened.add(path)
        area = holder(path)
        try:
            archive = read_archive(area, path)
        except ArchiveError as error:
            losses.add(error)
            parts.append([gap()])
            path = _archive_before(area, path)
        else:
            parts.append(archive.messages)
            path = archive.previous
    return [message for part in reversed(parts) for message in part]


def _archive_before(area: Workspace, lost: str) -> str | None:
    """The link back went with a lost archive, but a log knows which others lie on its branch."""
    for log in readable_logs(area):
        summaries = (log.summary_in(edit.get("cut")) for edit in log.edits if edit.get("archive"))
        ends = {summary["archive"]: summary["chain"] for summary in summaries if summary}
        if lost in ends:
            archives = {chain: path for path, chain in ends.items()}
            earlier = reversed(log.path(ends[lost])[:-1])
            return next((archives[node.chain] for node in earlier if node.chain in archives), None)
    return None


def _find_summary(messages: list[BaseMessage], opened: set[str], finder: _Finder) -> Opening | None:
    """A summary that stands for pruned messages. Wherever the app has left one, the workspace has its record."""
    if (opening := read_opening(messages)).archive:
        return opening
    for at, message in enumerate(messages):
        if (archive := archive_behind(message)) and archive not in opened:
            record = summary_record_path(archive)
            finder.follow(message)
            if finder.holder(record).exists(record):
                return read_opening(messages, at)
    return None


def _not_archived(ahead: list[BaseMessage], history: list[BaseMessage]) -> list[BaseMessage]:
    """What precedes a summary was put there by the app, or is archived but had no id by which to remove it."""
    said, opening = list(map(fingerprint, ahead)), list(map(fingerprint, history[: len(ahead)]))
    return ahead[: next(at for at in range(len(said) + 1) if said[at:] == opening[: len(said) - at])]


def _original(message: BaseMessage, finder: _Finder, losses: Losses) -> BaseMessage:
    if not (path := offloaded_to(message)):
        return with_mark(message, None) if mark_of(message) else message
    finder.follow(message)
    try:
        return with_text_restored(message, read_stored(finder.holder(path), path))
    except ArchiveError as error:
        losses.add(error)
        return message


class _Finder:
    """Finds the thread that holds a path. Names are content hashes, so any holder has the right text."""

    def __init__(self, workspace: Workspace) -> None:
        self._last = workspace

    def follow(self, message: BaseMessage | None) -> None:
        """Look first in the area that this message's metadata names."""
        self._last = (message and area_named(self._last, mark_of(message).get("area"))) or self._last

    def holder(self, path: str) -> Workspace:
        self._last = holder_of(self._last, path)
        return self._last
