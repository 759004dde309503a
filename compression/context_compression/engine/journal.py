"""Telling the event log, the stream and `logging` what happened."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from context_compression.core.calls import file_use
from context_compression.core.history import History
from context_compression.core.messages import MARK, calls_of, role_of, text_of
from context_compression.core.speakers import source_of
from context_compression.engine.request import Emit
from context_compression.engine.schemas import Schemas
from context_compression.sessions.codec import encode_message
from context_compression.sessions.events import EventLog
from context_compression.sessions.offloads import offloaded_to
from context_compression.sessions.prompts import prompt_key
from workspace_fs import Workspace

_PROMPTS_KEPT = 64

logger = logging.getLogger("context_compression")


def announce(log: EventLog, emit: Emit | None, layer: str, before: int, after: int, **details: Any) -> None:
    """Report one edit."""
    fields = {"layer": layer, "tokens_before": before, "tokens_after": after, **details}
    log.add("edit", **fields)
    logger.info("%s: %s -> %s tokens", layer, f"{before:,}", f"{after:,}")
    if emit:
        emit({"type": MARK, **fields})


@lru_cache(1024)  # once for each workspace
def warn_of_missing_files(location: str) -> None:
    logger.warning(
        "A conversation points to a file that cannot be found in %s. If several processes or containers serve it, give "
        "them all one workspace: a postgresql:// or s3:// URL, a LangGraph store or a shared volume. If there is only "
        "one, keep its workspace across restarts.",
        location,
    )


class Journal:
    """One conversation's log. Each message is logged once, under the hash of the history up to it."""

    def __init__(self, workspace: Workspace, thread: str | None, history: History) -> None:
        self.log = EventLog(workspace)
        self.session: str | None = None
        self._thread, self._history = thread, history
        self._logged: int | None = None
        self._prompts: set[str] = set()

    def rewind(self, index: int) -> None:
        if self._logged is not None:
            self._logged = min(self._logged, index)

    def forget(self) -> None:
        """Ask the log again what it holds."""
        self._logged = None

    def call(
        self, system: Sequence[BaseMessage], schemas: Schemas, *, with_text: bool, with_speech: bool, **fields: Any
    ) -> None:
        """Log a model call, after whichever messages and prompt the log has not seen."""
        self._messages(with_text, with_speech)
        prompt = prompt_key(system, schemas.key)
        if prompt not in self._prompts:
            self._prompts = {prompt, *(self._prompts if len(self._prompts) < _PROMPTS_KEPT else ())}
            self.log.add("prompt", key=prompt, system=list(map(encode_message, system)), tools=schemas.schemas)
        self.log.add("call", thread=self._thread, prompt=prompt, **fields)

    def flush(self) -> None:
        if self.session and not self.log.flush(self.session):
            self.forget()

    def _messages(self, with_text: bool, with_speech: bool) -> None:
        history = self._history
        if self._logged is None:
            self._prompts = keys = self.log.logged_keys(self.session) if self.session else set()
            ends = range(history.end, history.start, -1)
            self._logged = next((end for end in ends if history.chain(end) in keys), history.start)
        start, self._logged = max(self._logged, history.start), history.end
        if start < history.end:
            described = [self._describe(index, with_text, with_speech) for index in range(start, history.end)]
            self.log.add(
                "messages",
                key=history.chain(history.end),
                after=history.chain(start),
                start=start,
                messages=described,
            )

    def _describe(self, index: int, with_text: bool, with_speech: bool) -> dict[str, Any]:
        message = self._history[index]
        record: dict[str, Any] = {
            "chain": self._history.chain(index + 1),
            "id": message.id,
            "role": role_of(message),
            "tokens": self._history.tokens(index),
        }
        if calls := calls_of(message):
            uses = ((call, file_use(call)) for call in calls)
            record["calls"] = [{"id": c.id, "tool": c.name, "action": use.action, "path": use.path} for c, use in uses]
        if isinstance(message, ToolMessage):
            record |= {
                "call": message.tool_call_id,
                "status": message.status,
                "offloaded": offloaded_to(message),
            }
        if with_text:
            record["message"] = encode_message(message)
        if with_speech and record["role"] in ("user", "assistant") and not source_of(message):
            record["said"] = text_of(message)
        return record
