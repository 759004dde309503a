"""Layer 1: a large tool result goes to the workspace as it arrives."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import is_dataclass, replace
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langgraph.types import Command
from pydantic import BaseModel

from context_compression.core import pointers
from context_compression.core.calls import file_use, stem_for
from context_compression.core.messages import Call, text_of
from context_compression.core.preview import preview
from context_compression.core.text import line_count
from context_compression.middleware.encoding import load_counter
from context_compression.middleware.journal import announce
from context_compression.middleware.layer import Layer
from context_compression.middleware.recall import RecallTool
from context_compression.middleware.tool_state import ToolResult, messages_in, session_of
from context_compression.sessions.events import EventLog
from context_compression.sessions.offloads import with_text_offloaded
from workspace_fs import WorkspaceError
from workspace_fs.paths import content_path
from workspace_fs.threads import current_thread_id

logger = logging.getLogger("context_compression")


class ToolResultOffloadMiddleware(Layer):
    """Replaces a tool result over `offload_tokens` by its path, its totals and a preview."""

    _jobs: tuple[str, ...] = ("offload",)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        result = handler(request)
        if self._needs_a_look(result, request):
            result = self._offload_in(result, request)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        result = await handler(request)
        if self._needs_a_look(result, request):
            result = await asyncio.to_thread(self._offload_in, result, request)
        return result

    @property
    def _threshold(self) -> int:
        return min(self.config.offload_tokens, self._window // 4)

    def _needs_a_look(self, result: Any, request: ToolCallRequest) -> bool:
        # A `return_direct` result is the user's answer, and recall bounds its own output.
        if isinstance(request.tool, RecallTool) or (request.tool and request.tool.return_direct):
            return False
        return not isinstance(result, ToolMessage) or self._may_need_offloading(text_of(result))

    def _may_need_offloading(self, text: str) -> bool:
        most_tokens = len(text) if text.isascii() else 4 * len(text)
        return most_tokens > min(self._threshold, self.config.max_result_chars) or self._must_offload(text)

    def _must_offload(self, text: str) -> bool:
        """Text that looks like a pointer goes behind a real one, so that it can never be taken for ours."""
        return pointers.looks_like_pointer(text)

    def _offload_in(self, result: Any, request: ToolCallRequest) -> Any:
        """`result` with its large messages offloaded and all else, a command's `goto` included, as it was."""
        if isinstance(result, ToolMessage):
            return self._offload(result, request)
        if isinstance(result, list):
            return [self._offload_in(item, request) for item in result]
        if isinstance(result, dict) and (result.get("role") or result.get("type")) == "tool":
            message = convert_to_messages([result])[0]
            offloaded = self._offload_in(message, request)
            return result if offloaded is message else offloaded
        if isinstance(result, Command):
            return replace(result, update=_with_messages(result.update, lambda sent: self._offload_in(sent, request)))
        return result

    def _offload(self, message: ToolMessage, request: ToolCallRequest) -> BaseMessage:
        text, counter = text_of(message), load_counter()
        if message.tool_call_id != (request.tool_call["id"] or "") or not self._may_need_offloading(text):
            return message
        # A hand-off may carry the whole history, and some servers give every call the same id.
        if message.id and any(m.id == message.id and m.content == message.content for m in messages_in(request.state)):
            return message
        if len(text) > self.config.max_result_chars:
            return self._refuse(message, len(text))
        if (tokens := counter(text)) <= self._threshold and not self._must_offload(text):
            return message
        call = Call(message.tool_call_id, request.tool_call["name"], request.tool_call["args"])
        path = content_path("tool_results", stem_for(call, file_use(call)), text)
        thread = current_thread_id()
        area = self.workspace.for_thread(thread)
        try:
            area.write(path, text)
        except WorkspaceError as error:
            logger.warning("A result of %s tokens stays in the context: %s", f"{tokens:,}", error)
            return message
        room = min(self.config.preview_tokens, self._threshold // 2)
        heading = pointers.offloaded(path, message.tool_call_id, line_count(text), tokens)
        shown = f"{heading}\n{preview(text, self.config.preview_lines, room, counter)}"
        log = EventLog(area)
        details = {
            "message_ids": [message.id],
            "call": message.tool_call_id,
            "tool": call.name,
            "paths": [path],
        }
        announce(log, request.runtime, "offload", tokens, counter(shown), **details)
        if session := session_of(request.state, thread, area):
            log.flush(session)
        return with_text_offloaded(message, path, shown)

    def _refuse(self, message: ToolMessage, chars: int) -> ToolMessage:
        refusal = (
            f"The tool returned {chars:,} characters, over the limit of {self.config.max_result_chars:,} "
            "(max_result_chars). They were not kept. Call it again and ask for less."
        )
        logger.warning("%s", refusal)
        return message.model_copy(update={"content": refusal, "status": "error"})


def _with_messages(update: Any, change: Callable[[Any], Any]) -> Any:
    """A command's update with `change` applied to its messages, in each form that LangGraph accepts."""
    if isinstance(update, dict):
        return {**update, "messages": change(update["messages"])} if "messages" in update else update
    if isinstance(update, tuple) and all(isinstance(item, tuple) and len(item) == 2 for item in update):
        return tuple((key, change(value) if key == "messages" else value) for key, value in update)
    if isinstance(update, BaseModel) and hasattr(update, "messages"):
        return update.model_copy(update={"messages": change(update.messages)})
    if is_dataclass(update) and not isinstance(update, type) and hasattr(update, "messages"):
        return replace(update, messages=change(update.messages))
    return update
