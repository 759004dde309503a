"""What the parts of one engine share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from langchain_core.messages import BaseMessage

from context_compression.core.draft import Draft
from context_compression.core.layers import Layers
from context_compression.core.messages import mark_of
from context_compression.core.tokens import TokenCounter
from context_compression.engine.conversation import Conversation, Conversations
from context_compression.engine.encoding import RememberedCounts
from context_compression.engine.pruning import base_mark
from context_compression.engine.redaction import Redactor
from context_compression.engine.request import Model, ToolContext
from context_compression.engine.trimming import landmarks, logged_session
from context_compression.engine.user_threads import OtherThreads, Users
from context_compression.engine.windows import ASSUMED_WINDOW, Windows
from context_compression.sessions.opening import read_opening, session_id
from workspace_fs import Workspace

Retrieve = Callable[[Conversation, Draft, list[int], int, OtherThreads | None], str]
"""Gives archived turns that bear on the messages at some indices, in at most so many tokens."""


class Resources:
    """A stack's workspace, options and models, and the caches that outlive a call."""

    def __init__(
        self, workspace: Workspace, layers: Layers, summary_model: Model | None, retrieve: Retrieve | None
    ) -> None:
        self.workspace, self.layers, self.summary_model, self.retrieve = workspace, layers, summary_model, retrieve
        self.conversations = Conversations()
        self.windows = Windows()
        shows_folder = (layers.offload or layers.config).real_paths
        self.redactor = Redactor(layers.config.redact, workspace.location if shows_folder else None)
        self.users = Users(workspace, layers.config.user_separator)
        self._counts = RememberedCounts(layers.config.token_counter)

    @property
    def counter(self) -> TokenCounter:
        return self._counts.counter()

    def session_of(self, context: ToolContext) -> str | None:
        messages = self.redactor.messages(context.messages)
        opening = read_opening(messages)
        mark = mark_of(opening.summary) if opening.summary else {}
        if not isinstance(mark.get("session"), str):
            mark = base_mark(opening, self.workspace.for_thread(context.thread)) or {}
        body = messages[opening.pinned :]
        session = mark.get("session") or session_id(context.thread, body)
        return self.trimmed_session(context.thread, session, body) or session

    def trimmed_session(self, thread: str | None, session: str | None, body: Sequence[BaseMessage]) -> str | None:
        """The session that `body` is the rest of, if it only looks like the start of `session`."""
        if thread is None or session is None or self.conversations.peek(thread, session):
            return None
        if not (ids := landmarks(body)):
            return None
        known = self.conversations.session_with(thread, ids)
        return known or logged_session(self.workspace.for_thread(thread), session, ids)

    def window_of(self, context: ToolContext) -> int:
        """The window of the conversation's latest model call."""
        known = context.window or self.windows.in_use(context.thread, self.session_of(context))
        return known or self.layers.config.max_input_tokens or ASSUMED_WINDOW
