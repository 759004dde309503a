"""Reading a session from Python."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.sessions.anatomy import composition
from context_compression.sessions.log import find_session
from context_compression.sessions.reader import Session
from context_compression.sessions.restore import Losses
from workspace_fs import open_workspace
from workspace_fs.workspace import WorkspaceLike


class SessionReader:
    """A session as it stood when it was opened. Get one from `open_session`.

    It has the session's `id`, its `thread` id, if any, and its number of `steps`. An unknown step raises
    `LookupError`, and text that is damaged or was not recorded raises `ArchiveError`.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self.id: str = session.log.id
        self.thread: str | None = session.log.thread
        self.steps: int = len(session.log.steps)
        """How many model calls it made, failed ones included."""

    def __repr__(self) -> str:
        return f"SessionReader(id={self.id!r}, thread={self.thread!r}, steps={self.steps})"

    def request(self, step: int) -> list[BaseMessage]:
        """The messages that the model was sent at `step`, counted from 1, the system prompt first.

        Without `record="all"`, only a step whose messages have all been archived can be rebuilt.
        """
        return _copies(self._session.request(self._session.step(step)))

    def usage(self, step: int) -> dict[str, Any]:
        """The figures of that step's `context_usage` event: `tokens`, `window`, `trigger` and `by_kind`.

        `tokens` is the whole request by our count. `economy` may cut before `trigger`. The kinds are `system`,
        `schemas`, `summary`, `names`, `user`, `assistant` and `tool:<name>`.
        """
        logged = self._session.step(step)
        kinds = composition(self._session, logged)
        return {"tokens": logged.tokens, "window": logged.window, "trigger": logged.trigger, "by_kind": kinds}

    def history(self, *, partial: bool = False) -> list[BaseMessage]:
        """The original messages after the system prompt, on the branch that ran last.

        With `partial`, those before the first unrecorded one, and a warning in the log for each lost file.
        """
        losses = Losses(allowed=partial)
        history = self._session.history(losses)
        losses.log()
        return _copies(history)


def open_session(workspace: WorkspaceLike, id: str = "latest") -> SessionReader:
    """Open a session by its id, a prefix of it, its thread id (for that thread's last written), or "latest".

    This is the operator's call: it sees every thread.

    Raises `LookupError` for an unknown id or step, and `ArchiveError` for text that is damaged or was not recorded.
    """
    return SessionReader(Session(find_session(open_workspace(workspace), str(id))))


def _copies(messages: list[BaseMessage]) -> list[BaseMessage]:
    """An agent that is given these messages changes them in place."""
    return [message.model_copy(deep=True) for message in messages]
