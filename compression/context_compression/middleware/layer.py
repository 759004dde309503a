"""What the three layers share: their options, their tools, and one hook around the model.

An outer layer is handed the history before inner ones shorten it, so layers that each measured for
themselves would disagree. Instead each signs in as the request passes, and the innermost acts for them all.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Awaitable, Callable
from typing import Any, cast

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    TracePolicy,
    omit_payload,
)

from context_compression.config import CompressionConfig
from context_compression.middleware.compressor import Layers
from context_compression.middleware.model_call import Caches, ModelCall, Reply
from context_compression.middleware.models import ASSUMED_WINDOW
from context_compression.middleware.recall import Recall, RecallTool
from context_compression.middleware.steps import Steps, Wait, arun, run
from context_compression.middleware.summarizer import chat_model
from workspace_fs import Workspace
from workspace_fs.workspace import open_whole

WorkspaceLike = str | os.PathLike[str] | Workspace
DEFAULT_WORKSPACE = "./.agent-workspace"

_SIGNED_IN = "__context_compression_layers__"
ALREADY_FITTED = "__context_compression_done__"

logger = logging.getLogger("context_compression")


class Layer(AgentMiddleware[AgentState[Any], Any, Any]):
    _jobs: tuple[str, ...]
    """The fields of `Layers` that this middleware fills."""
    # Otherwise a tracer would upload the whole uncompressed history once for each layer, on every call.
    trace_policy = TracePolicy(process_inputs=omit_payload)

    def __init__(self, workspace: WorkspaceLike = DEFAULT_WORKSPACE, **options: Any) -> None:
        """`workspace` is a folder, a URL or a `Workspace`; `options` are the fields of `CompressionConfig`."""
        self.config = CompressionConfig(**options)
        self.workspace = open_whole(workspace)
        self._summary_model = chat_model(self.config.summary_model) if "summary" in self._jobs else None
        self._caches = Caches()
        self._window = self.config.max_input_tokens or ASSUMED_WINDOW
        """The window of the latest model call, for the tool hooks, which are not told the model."""
        self._has_inner = self._warned_of_recall = False
        self._team: tuple[tuple[Layer, ...], Layers] | None = None
        self.tools = Recall(self.workspace, self._caches.conversations, lambda: self._window).tools()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Reply:
        if passed_on := self._pass_on(request):
            return handler(passed_on)
        return run(self._call(request, handler))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Reply:
        if passed_on := self._pass_on(request):
            return await handler(passed_on)
        return await arun(self._call(request, handler))

    def _pass_on(self, request: ModelRequest[Any]) -> ModelRequest[Any] | None:
        """The request for the next middleware, or None if this layer is the one to act."""
        state = cast("dict[str, Any]", request.state)
        if ALREADY_FITTED in state:
            state[ALREADY_FITTED]._has_inner = True
            return request
        # Of tools with one name an agent keeps the last middleware's, so the recall tool shows who is innermost.
        # A tool selector may have hidden it; then we go by what earlier calls showed.
        tool = next((tool for tool in request.tools if isinstance(tool, RecallTool)), None)
        if tool is not None:
            # Compared by function, because outer middleware may send copies of the tools.
            self._has_inner = all(tool.func is not cast("RecallTool", own).func for own in self.tools)
        if not self._has_inner:
            return None
        return _with_state(request, _SIGNED_IN, (*state.get(_SIGNED_IN, ()), self))

    def _call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Steps[Reply]:
        self._check_recall_is_offered(request)
        team = (*cast("dict[str, Any]", request.state).get(_SIGNED_IN, ()), self)
        call = ModelCall(_with_state(request, ALREADY_FITTED, self), self._layers(team), self.workspace, self._caches)
        reply = yield from call.run(lambda fitted: Wait(lambda: handler(fitted), lambda: handler(fitted)))
        for layer in team:
            layer._window = call.window
        return reply

    def _check_recall_is_offered(self, request: ModelRequest[Any]) -> None:
        if self._warned_of_recall or not request.tools or any(isinstance(tool, RecallTool) for tool in request.tools):
            return
        self._warned_of_recall = True
        logger.warning(
            "recall_read and recall_search are not among the request's tools, so the model cannot open what leaves "
            "its context. If a tool selector hides them, add both to its always_include."
        )

    def _layers(self, team: tuple[Layer, ...]) -> Layers:
        if self._team is None or self._team[0] != team:
            self._team = team, _combine(team)
        return self._team[1]


def _with_state(request: ModelRequest[Any], key: str, value: Any) -> ModelRequest[Any]:
    """Only inner middleware sees a request's `state`; nothing written here reaches the graph."""
    return request.override(state=cast("AgentState[Any]", {**request.state, key: value}))


def _combine(team: tuple[Layer, ...]) -> Layers:
    """An option set on any one layer holds for the others too, unless they set their own."""
    if len(locations := {layer.workspace.location for layer in team}) > 1:
        raise ValueError(f"The layers of one agent must share a workspace, not use {' and '.join(sorted(locations))}.")
    chosen = [{name: getattr(layer.config, name) for name in layer.config.model_fields_set} for layer in team]
    common = CompressionConfig().model_copy(update={k: v for options in chosen for k, v in options.items()})
    jobs = {job: common.model_copy(update=own) for layer, own in zip(team, chosen, strict=True) for job in layer._jobs}
    model = next((layer._summary_model for layer in team if layer._summary_model is not None), None)
    return Layers(common, jobs.get("offload"), jobs.get("truncate"), jobs.get("summary"), model)
