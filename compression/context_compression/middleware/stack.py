"""The three layers together."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.language_models import BaseChatModel

from context_compression.middleware.layer import DEFAULT_WORKSPACE, WorkspaceLike
from context_compression.middleware.offload import ToolResultOffloadMiddleware
from context_compression.middleware.stub_guard import StubGuard
from context_compression.middleware.summary import StructuredSummaryMiddleware
from context_compression.middleware.tool_state import ToolResult
from context_compression.middleware.truncation import ToolCallTruncationMiddleware
from workspace_fs import open_workspace


class WholeStack(ToolResultOffloadMiddleware, StubGuard):
    """The three layers as one middleware, for hosts that have a place for only one."""

    _jobs = ("offload", "truncate", "summary")

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        return super().wrap_tool_call(request, lambda passed: StubGuard.wrap_tool_call(self, passed, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        return await super().awrap_tool_call(request, lambda passed: StubGuard.awrap_tool_call(self, passed, handler))


def compression_middleware(
    workspace: WorkspaceLike = DEFAULT_WORKSPACE,
    *,
    summary_model: BaseChatModel | str | None = None,
    max_input_tokens: int | None = None,
    preset: Literal["balanced", "economy"] = "balanced",
    trigger: float | int = 0.85,
    offload_tokens: int = 20_000,
    preview_lines: int = 10,
    prune_state: bool = False,
    record: Literal["edits", "all"] = "edits",
    **more: Any,
) -> list[AgentMiddleware[Any, Any, Any]]:
    """The three layers, for `create_agent(..., middleware=compression_middleware())`.

    `workspace` is a folder, a URL or a `Workspace`, created on first write. Every option is a field of
    `CompressionConfig`; a bad one raises `ValueError` here. Put the layers after any middleware that
    changes the model, the prompt or the tools, so that they measure what is really sent.
    """
    options = {
        "summary_model": summary_model,
        "max_input_tokens": max_input_tokens,
        "preset": preset,
        "trigger": trigger,
        "offload_tokens": offload_tokens,
        "preview_lines": preview_lines,
        "prune_state": prune_state,
        "record": record,
        **more,
    }
    opened = open_workspace(workspace)
    offload = ToolResultOffloadMiddleware(opened, **options)
    truncation = ToolCallTruncationMiddleware(opened, **options)
    offload._has_inner = truncation._has_inner = True
    return [offload, truncation, StructuredSummaryMiddleware(opened, **options)]
