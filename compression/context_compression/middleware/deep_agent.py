"""The stack inside `create_deep_agent`, in the place of that agent's own compression.

Its file middleware also evicts large results and user messages. Replacing that middleware would drop the user's
backend, so it stays, and is given nothing to evict or has its eviction undone in the request.
"""

from __future__ import annotations

import logging
import posixpath
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AnyMessage, HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime

from context_compression.config import make_config
from context_compression.core.compaction import COMPACT_TOOL
from context_compression.core.messages import text_of
from context_compression.engine.engine import DEFAULT_WORKSPACE, WorkspaceLike
from context_compression.engine.steps import Steps, Wait
from context_compression.middleware.base import CompressionMiddleware
from context_compression.middleware.deep_internals import (
    EVICTED_MESSAGE_CHARS,
    EVICTED_RESULT_CHARS,
    EVICTED_TO,
    SUMMARISER,
    check_internals,
    eviction_place,
    is_their_compact_tool,
)
from context_compression.middleware.model_call import Reply
from context_compression.middleware.recall_tools import RecallTool, own_tool
from context_compression.middleware.stack import Stack
from context_compression.middleware.tool_call import ToolHook, ToolResult
from workspace_fs.threads import current_thread_id

logger = logging.getLogger("context_compression")


def deep_agent_middleware(
    workspace: WorkspaceLike = DEFAULT_WORKSPACE, **options: Any
) -> list[AgentMiddleware[Any, Any, Any]]:
    """The three layers, for `create_deep_agent(..., middleware=deep_agent_middleware())`.

    They replace the built-in summariser, in the general-purpose subagent too. The arguments are those of
    `compression_middleware`. Raises `ImportError` if this version of deepagents lacks something that they rely on.
    """
    check_internals()
    return Stack([DeepAgentStack(workspace, make_config(**options))])


class DeepAgentStack(CompressionMiddleware):
    """The three layers as one middleware, in the slot of the built-in summariser."""

    @property
    def name(self) -> str:
        """A deep agent swaps its own middleware for one of the same name, and hands that one down."""
        return SUMMARISER

    def before_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Evicting a message that came with no id would add a second copy of it, after the reply."""
        check_internals()  # deepagents may have been imported after the stack was made
        messages = state["messages"]
        if not messages or messages[-1].id is not None or len(text_of(messages[-1])) <= EVICTED_MESSAGE_CHARS:
            return None
        named = messages[-1].model_copy(update={"id": str(uuid.uuid4())})
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *messages[:-1], named]}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Reply:
        return super().wrap_model_call(self._with_our_schema(_with_users_words(request)), handler)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Reply:
        return await super().awrap_model_call(self._with_our_schema(_with_users_words(request)), handler)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        return super().wrap_tool_call(self._with_our_tool(request), handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return await super().awrap_tool_call(self._with_our_tool(request), handler)

    @cached_property
    def _compact_tool(self) -> RecallTool:
        return own_tool(COMPACT_TOOL, lambda: self._engine)

    def _with_our_tool(self, request: ToolCallRequest) -> ToolCallRequest:
        """Their compact tool would pay for a summary that only the summariser we replace can apply."""
        return replace(request, tool=self._compact_tool) if is_their_compact_tool(request.tool) else request

    def _with_our_schema(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Of two tools with one name an agent keeps the later, theirs, which takes no `focus`."""
        if not self.config.compact_tool:
            return request
        return request.override(tools=[self._compact_tool if is_their_compact_tool(t) else t for t in request.tools])

    def _tool_hook(self) -> ToolHook:
        # What the file middleware evicts is out of reach of recall and `load_history`, so we take it first.
        copy = None if self.config.real_paths else self._copy_to_backend
        return ToolHook(self._engine, most_chars=EVICTED_RESULT_CHARS, copy=copy)

    def _copy_to_backend(self, path: str, request: ToolCallRequest) -> Steps[str | None]:
        """Write a stored result where the file middleware would have, and give its path there."""
        try:
            place = eviction_place(request.runtime.tools, request.tool_call["name"], posixpath.basename(path))
            if place is None:
                return None
            backend, text = place.backend, self.workspace.for_thread(current_thread_id()).read(path)
            written = yield Wait(lambda: backend.write(place.path, text), lambda: backend.awrite(place.path, text))
            if not (problem := written.error):
                return place.path
        except Exception as error:
            problem = repr(error)
        logger.warning("%s was not copied to the agent's backend, so only recall can open it: %s", path, problem)
        return None


def _with_users_words(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """The request with evicted user messages put back, so that they are sent if they fit and archived whole."""
    if not any(map(_is_evicted, request.messages)):
        return request
    originals = {message.id: message for message in request.state["messages"]}
    return request.override(messages=[originals.get(m.id, m) if _is_evicted(m) else m for m in request.messages])


def _is_evicted(message: AnyMessage) -> bool:
    return isinstance(message, HumanMessage) and message.id is not None and EVICTED_TO in message.additional_kwargs
