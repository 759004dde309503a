"""What every middleware of ours has: options, the recall tools, and hooks that call the engine."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from typing import Any, cast

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    TracePolicy,
    omit_payload,
)

from context_compression.chat_models import summary_model_of
from context_compression.config import CompressionConfig
from context_compression.core.turns import ChatLimits
from context_compression.engine.engine import Engine, WorkspaceLike
from context_compression.engine.resources import Retrieve
from context_compression.engine.steps import arun, run
from context_compression.middleware.model_call import Reply, wrap_model_call
from context_compression.middleware.recall_tools import RecallTool, recall_tools
from context_compression.middleware.team import Passage, combine, passage_of, passing
from context_compression.middleware.tool_call import ToolHook, ToolResult
from workspace_fs.workspace import open_whole

ALL_LAYERS = ("offload", "truncate", "summary")

logger = logging.getLogger("context_compression")


class CompressionMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """One or more of the layers, as a middleware."""

    # Otherwise a tracer would upload the whole uncompressed history once for each layer, on every call.
    trace_policy = TracePolicy(process_inputs=omit_payload)

    def __init__(
        self,
        workspace: WorkspaceLike,
        config: CompressionConfig,
        layers: tuple[str, ...] = ALL_LAYERS,
        *,
        chat: ChatLimits | None = None,
        retrieve: Retrieve | None = None,
    ) -> None:
        self.config, self.workspace = config, open_whole(workspace)
        self._layers, self._chat, self._retrieve = layers, chat, retrieve
        self._summary_model = summary_model_of(config) if "summary" in layers else None
        self._has_inner = self._warned_of_recall = False
        self._engines: dict[tuple[CompressionMiddleware, ...], Engine] = {}
        self._engine = self._engine_for((self,))
        """That of the stack in which this middleware last ran."""
        self.tools = recall_tools(lambda: self._engine)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Reply:
        passage, engine = self._enter(request)
        with passing(passage):
            return run(wrap_model_call(engine, request, handler)) if engine else handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> Reply:
        passage, engine = self._enter(request)
        with passing(passage):
            return await (arun(wrap_model_call(engine, request, handler)) if engine else handler(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        return self._tool_hook().wrap(request, handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return await self._tool_hook().awrap(request, handler)

    def _tool_hook(self) -> ToolHook:
        return ToolHook(self._engine, self._layers != ("offload",), "offload" in self._layers, may_wait=True)

    def _enter(self, request: ModelRequest[Any]) -> tuple[Passage, Engine | None]:
        """The engine to call, if this is the innermost of the agent's layers."""
        passage = passage_of(request)
        if passage.fitted:
            passage.layers[-1]._has_inner = True
            return passage, None
        # Of tools with one name an agent keeps the last middleware's, so the recall tool shows who is innermost.
        # A tool selector may have hidden it; then we go by what earlier calls showed.
        tool = next((tool for tool in request.tools if isinstance(tool, RecallTool)), None)
        if tool is not None:
            # Compared by function, because outer middleware may send copies of the tools.
            self._has_inner = all(tool.func is not cast("RecallTool", own).func for own in self.tools)
        elif request.tools and not (self._has_inner or self._warned_of_recall):
            self._warned_of_recall = True
            logger.warning(
                "recall_read and recall_search are not among the request's tools, so the model cannot open what "
                "leaves its context. If a tool selector hides them, add both to its always_include."
            )
        team = (*passage.layers, self)
        if self._has_inner:
            if self._chat:
                raise ValueError("chat_memory includes the three layers: take the others out of the middleware list.")
            return passage._replace(layers=team), None
        engine = self._engine_for(team)
        for member in team:
            member._engine = engine
        return passage._replace(layers=team, fitted=True), engine

    def _engine_for(self, team: tuple[CompressionMiddleware, ...]) -> Engine:
        if (engine := self._engines.get(team)) is None:
            if len(places := {member.workspace.location for member in team}) > 1:
                raise ValueError(
                    f"The layers of one agent must share a workspace, not use {' and '.join(sorted(places))}."
                )
            layers = combine([(member.config, member._layers) for member in team], self._chat)
            summary_model = next(filter(None, (member._summary_model for member in team)), None)
            engine = Engine(self.workspace, layers, summary_model, self._retrieve)
            self._engines = {team: engine}
        return engine
