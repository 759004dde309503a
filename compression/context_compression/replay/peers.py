"""The libraries that this one is compared with, each set up as its own documentation advises."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    ModelRequest,
    ModelResponse,
    SummarizationMiddleware,
)
from langchain_core.language_models import BaseChatModel

try:
    from deepagents.backends import FilesystemBackend
    from deepagents.middleware.filesystem import FilesystemMiddleware
    from deepagents.middleware.summarization import create_summarization_middleware
    from langmem.short_term import RunningSummary, summarize_messages  # type: ignore[import-untyped]
except ImportError as error:
    raise ImportError(
        f"The peers need the bench extra ({error}). In a clone of context-compression: pip install '.[bench]'"
    ) from error

_TRIGGER = 0.85


def _deepagents(summary_model: BaseChatModel, window: int, folder: Path) -> list[Any]:
    backend = FilesystemBackend(root_dir=folder, virtual_mode=True)
    summary: Any = create_summarization_middleware(summary_model, backend)
    # Its random name for the history file reaches later prompts, which must be the same in every run.
    summary._get_session_id = lambda state: "session_3f9c1b7e5a2d4c68b0e1f4a79d35c826"
    return [FilesystemMiddleware(backend=backend, tools=["read_file", "grep"]), summary]


def _langchain_summary(summary_model: BaseChatModel, window: int, folder: Path) -> list[Any]:
    return [SummarizationMiddleware(summary_model, trigger=("fraction", _TRIGGER), keep=("fraction", 0.1))]


def _langchain_clearing(summary_model: BaseChatModel, window: int, folder: Path) -> list[Any]:
    return [ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=window // 2)])]


def _langmem(summary_model: BaseChatModel, window: int, folder: Path) -> list[Any]:
    return [_LangmemSummary(summary_model, int(_TRIGGER * window))]


class _LangmemSummary(AgentMiddleware[Any, Any]):
    """langmem has no middleware. Its recipe: `summarize_messages` before each call, with a running summary."""

    def __init__(self, model: BaseChatModel, max_tokens: int) -> None:
        self._model, self._max_tokens = model, max_tokens
        self._summary: RunningSummary | None = None

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        result = summarize_messages(
            [*filter(None, [request.system_message]), *request.messages],  # so that its budget covers the prompt
            running_summary=self._summary,
            model=self._model,
            max_tokens=self._max_tokens,
            max_summary_tokens=min(1_024, self._max_tokens // 4),
        )
        self._summary = result.running_summary
        return handler(request.override(system_message=None, messages=result.messages))


PEERS = {
    "deepagents": _deepagents,
    "langchain-summary": _langchain_summary,
    "langchain-clearing": _langchain_clearing,
    "langmem": _langmem,
}
"""Each builds its middleware from the summary model, the window and an empty folder."""
