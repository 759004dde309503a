"""The three layers, each as a middleware that works alone or with the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel

from context_compression.config import CompressionConfig, ToolPolicy, make_config
from context_compression.engine.engine import DEFAULT_WORKSPACE, WorkspaceLike
from context_compression.middleware.base import CompressionMiddleware, logger
from context_compression.middleware.stack import Stack
from workspace_fs import open_workspace


class ToolResultOffloadMiddleware(CompressionMiddleware):
    """Layer 1: replaces a tool result over `offload_tokens` by its path, its totals and a preview.

    For example, `ToolResultOffloadMiddleware("./workspace", offload_tokens=5_000)`. `options` are any other
    fields of `CompressionConfig`. One that is None or left out is taken from `config`, or has its default.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = DEFAULT_WORKSPACE,
        *,
        offload_tokens: int | None = None,
        preview_lines: int | None = None,
        preview_tokens: int | None = None,
        max_input_tokens: int | None = None,
        config: CompressionConfig | None = None,
        **options: Any,
    ) -> None:
        config = make_config(
            config,
            offload_tokens=offload_tokens,
            preview_lines=preview_lines,
            preview_tokens=preview_tokens,
            max_input_tokens=max_input_tokens,
            **options,
        )
        super().__init__(workspace, config, ("offload",))


class ToolCallTruncationMiddleware(CompressionMiddleware):
    """Layer 2: shortens old tool rounds in the request, in rare batches that stay as they are made.

    For example, `ToolCallTruncationMiddleware(trigger=0.7, write_tools=["publish"])`. Graph state keeps the
    originals, and a new write that copies one of the stubs is refused. Options are given as for layer 1.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = DEFAULT_WORKSPACE,
        *,
        trigger: float | int | None = None,
        truncate_to: float | None = None,
        write_tools: Sequence[str] | None = None,
        max_input_tokens: int | None = None,
        config: CompressionConfig | None = None,
        **options: Any,
    ) -> None:
        config = make_config(
            config,
            trigger=trigger,
            truncate_to=truncate_to,
            write_tools=write_tools,
            max_input_tokens=max_input_tokens,
            **options,
        )
        super().__init__(workspace, config, ("truncate",))


class StructuredSummaryMiddleware(CompressionMiddleware):
    """Layer 3: archives old messages to JSON and sends a summary that holds the user's own words.

    For example, `StructuredSummaryMiddleware(summary_model="anthropic:claude-haiku-4-5")`. Graph state keeps the
    originals, unless `prune_state` is set. Options are given as for layer 1.
    """

    def __init__(
        self,
        workspace: WorkspaceLike = DEFAULT_WORKSPACE,
        *,
        trigger: float | int | None = None,
        summary_model: BaseChatModel | str | None = None,
        summary_prompt: str | None = None,
        prune_state: bool | None = None,
        max_input_tokens: int | None = None,
        config: CompressionConfig | None = None,
        **options: Any,
    ) -> None:
        config = make_config(
            config,
            trigger=trigger,
            summary_model=summary_model,
            summary_prompt=summary_prompt,
            prune_state=prune_state,
            max_input_tokens=max_input_tokens,
            **options,
        )
        super().__init__(workspace, config, ("summary",))


def compression_middleware(
    workspace: WorkspaceLike = DEFAULT_WORKSPACE,
    *,
    summary_model: BaseChatModel | str | None = None,
    max_input_tokens: int | None = None,
    preset: Literal["balanced", "economy"] | None = None,
    trigger: float | int | None = None,
    offload_tokens: int | None = None,
    preview_lines: int | None = None,
    prune_state: bool | None = None,
    record: Literal["edits", "all"] | None = None,
    token_counter: Callable[[str], int] | None = None,
    tool_policies: Mapping[str, ToolPolicy] | None = None,
    config: CompressionConfig | None = None,
    **more: Any,
) -> list[AgentMiddleware[Any, Any, Any]]:
    """The three layers, for `create_agent(..., middleware=compression_middleware())`.

    `workspace` is a folder, a URL or a `Workspace`, created on first write. Every option is a field of
    `CompressionConfig`; one that is None or left out is taken from `config`, or has its default. A bad one raises
    `ValueError` here. Put the layers after any middleware that changes the model, the prompt or the tools, so
    that they measure what is really sent.
    """
    config = make_config(
        config,
        summary_model=summary_model,
        max_input_tokens=max_input_tokens,
        preset=preset,
        trigger=trigger,
        offload_tokens=offload_tokens,
        preview_lines=preview_lines,
        prune_state=prune_state,
        record=record,
        token_counter=token_counter,
        tool_policies=tool_policies,
        **more,
    )
    if workspace in ("balanced", "economy"):
        logger.warning(
            "The workspace is the folder ./%s. If you meant the preset, pass preset=%r.", workspace, workspace
        )
    opened = open_workspace(workspace)
    offload = ToolResultOffloadMiddleware(opened, config=config)
    truncation = ToolCallTruncationMiddleware(opened, config=config)
    offload._has_inner = truncation._has_inner = True
    return Stack([offload, truncation, StructuredSummaryMiddleware(opened, config=config)])
