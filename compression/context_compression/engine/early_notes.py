"""Notes that are taken before they are needed, so that the agent does not wait for them."""

from __future__ import annotations

import logging

from context_compression.core.cut import Cut, WrittenNotes
from context_compression.core.history import History
from context_compression.engine.background import Background
from context_compression.engine.redaction import Redactor
from context_compression.engine.steps import Steps
from context_compression.sessions.cuts import early_notes_file, find_early_notes
from context_compression.sessions.events import EventLog, log_path
from workspace_fs import Workspace, WorkspaceError

logger = logging.getLogger("context_compression")


class EarlyNotes:
    """One conversation's job in flight, and the latest notes that no summary shows yet.

    They are used only for the very history and summary that they were taken on, so a fork or an edit just drops them.
    """

    def __init__(self, workspace: Workspace, history: History, redactor: Redactor) -> None:
        self._workspace, self._history, self._redactor = workspace, history, redactor
        self.job: Background[WrittenNotes] | None = None
        """It was running when `ready` last looked. It may end at any time, and only `ready` takes its notes."""
        self._written: WrittenNotes | None = None
        self.failed = False
        """A job gave nothing, or ended with its event loop. The next summary takes its own notes."""

    def ready(self, cut: Cut) -> WrittenNotes | None:
        if self.job and not self.job.is_running:
            written, self.job = self.job.result(), None
            self.failed = written is None or written.fallback is not None
            self._written = written if written and not written.fallback else self._written
        return self._written if self._written and self._hold(self._written, cut) else None

    def start(self, steps: Steps[WrittenNotes], folder: str, session: str | None) -> bool:
        self.job = Background.start(self._write_and_store(steps, folder, session))
        return self.job is not None

    def look_in_workspace(self, folder: str, cut: Cut) -> None:
        """Take up notes that another process stored."""
        own = self.ready(cut)
        after = own.notebook.read_upto if own else cut.first_shown
        found = find_early_notes(self._workspace, folder, self._history, after)
        self._written = next((self._redactor.record(written) for written in found if self._hold(written, cut)), own)

    def _hold(self, written: WrittenNotes, cut: Cut) -> bool:
        notebook, archive = written.notebook, cut.summary.archive if cut.summary else ""
        return written.after == archive and self._history.chain(notebook.read_upto) == notebook.read_chain

    def _write_and_store(self, steps: Steps[WrittenNotes], folder: str, session: str | None) -> Steps[WrittenNotes]:
        written = yield from steps
        if written.fallback:
            return written
        path, text = early_notes_file(written, folder)
        try:
            # A session that was deleted meanwhile must not come back.
            if not (session and self._workspace.exists(log_path(session))):
                return written
            self._workspace.write(path, text)
        except WorkspaceError as error:
            logger.warning("Notes that were taken early are known to this process alone: %s", error)
            return written
        log = EventLog(self._workspace)
        log.add("notes", path=path, input_tokens=written.input_tokens, output_tokens=written.output_tokens)
        log.flush(session)
        return written
