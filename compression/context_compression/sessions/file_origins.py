"""The files that a session's text went to: which layer stored each, and at which step."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from context_compression.core.cut import Cut
from context_compression.errors import ArchiveError
from context_compression.sessions.archive import read_archive
from context_compression.sessions.log import Node, Step
from context_compression.sessions.reader import Session
from context_compression.sessions.references import holder_of

_MEDIA = "/messages/media_"


@dataclass(frozen=True)
class Stored:
    """A stored file."""

    path: str
    layer: str
    step: int
    """The first step whose request pointed to it."""


class Archived(NamedTuple):
    """The logged messages that an archive holds, and the archive before it."""

    nodes: list[Node]
    previous: str | None


class FileOrigins:
    """Found from the cuts, since a cut that was reused has no `edit` record."""

    def __init__(self, session: Session) -> None:
        self.files: dict[str, Stored] = {}
        """In the order of their steps."""
        self.archives: dict[str, Archived] = {}
        self.lost_archives: dict[str, str] = {}
        self.taken_from: dict[str, dict[str, None]] = {}
        """For each message, the files of the texts that cuts took out of it."""
        self._session = session
        offloaded: dict[int, list[str]] = {}
        for node in session.log.nodes.values():
            if node.offloaded:
                offloaded.setdefault(node.step, []).append(node.offloaded)
        last = None
        for step in session.log.steps:
            for path in offloaded.get(step.number, ()):
                self._add(path, "offload", step)
            with suppress(ArchiveError):  # named when the step's request is rebuilt
                if (cut := session.cut(step)) is not last:
                    self._add_cut(last := cut, step)

    def _add_cut(self, cut: Cut, step: Step) -> None:
        for node in self._session.log.path(step.head, cut.first_shown):
            for path in cut.edits[node.index].paths if node.index in cut.edits else ():
                self._add(path, "truncate", step)
                if path != node.offloaded and _MEDIA not in path:
                    self.taken_from.setdefault(node.chain, {})[path] = None
        if cut.summary:
            self._add_archive(cut.summary.archive, "summary" if cut.sent_summary else "window", step)
            for path in cut.summary.notebook.paths:
                self._add(path, "summary", step)

    def _add_archive(self, path: str, layer: str, step: Step) -> None:
        if path in self.files:
            return
        try:
            archive = read_archive(holder_of(self._session.workspace, path), path)
        except ArchiveError as error:
            self.lost_archives[path] = str(error)
        else:
            nodes = self._session.log.path(archive.chain, archive.start)
            self.archives[path] = Archived(nodes, archive.previous)
            # One step may make two summaries. An archive of messages that were never logged is another session's.
            if archive.previous and nodes and nodes[0].parent in self._session.log.nodes:
                self._add_archive(archive.previous, layer, step)
        self._add(path, layer, step)

    def _add(self, path: str, usual_layer: str, step: Step) -> None:
        if path not in self.files:
            layer = next((edit["layer"] for edit in step.edits if path in edit["paths"]), usual_layer)
            self.files[path] = Stored(path, layer, step.number)
