"""All that we use of deepagents beyond its public API, and a check that it is still there.

A middleware is told nothing of its neighbours, so we reach them through the tools that they made. Nothing here
imports deepagents unless the program has: it is slow to import, and without it there is no deep agent.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from context_compression.core.compaction import COMPACT_TOOL

SUMMARISER = "SummarizationMiddleware"
# The file middleware's default limits, and its mark on a user message that it has replaced by a preview.
EVICTED_RESULT_CHARS = 80_000
EVICTED_MESSAGE_CHARS = 200_000
EVICTED_TO = "lc_evicted_to"

_FILES = "deepagents.middleware.filesystem"
_SUMMARIES = "deepagents.middleware.summarization"


class Place(NamedTuple):
    """A file in a deep agent's backend."""

    backend: Any
    path: str


def eviction_place(tools: Iterable[Any], tool_name: str, file_name: str) -> Place | None:
    """Where the agent with `tools` would evict a result to. None if it never would, or could not read it there."""
    files = next(filter(None, (_maker(tool, _FILES, "FilesystemMiddleware") for tool in tools)), None)
    if files is None or files._tool_token_limit_before_evict is None:
        return None
    module, path = import_module(_FILES), f"{files._large_tool_results_prefix}/{file_name}"
    # A copy of what a file tool read would escape the rules and the route of the original.
    if tool_name in module.TOOLS_EXCLUDED_FROM_EVICTION:
        return None
    is_denied = module._permission_error(files._permissions, "read", files.backend, path)
    return None if is_denied else Place(files.backend, path)


def is_their_compact_tool(tool: Any) -> bool:
    is_named = getattr(tool, "name", None) == COMPACT_TOOL
    return is_named and _maker(tool, _SUMMARIES, "SummarizationToolMiddleware") is not None


def check_internals() -> None:
    """Raises `ImportError` if the program's deepagents is not built as we expect."""
    if "deepagents" in sys.modules and (problem := _what_has_moved()):
        version = getattr(sys.modules["deepagents"], "__version__", "?")
        raise ImportError(
            f"deep_agent_middleware cannot work with deepagents {version}: {problem}. "
            "Install a version that it knows. In a clone of context-compression: pip install '.[deepagents]'"
        )


@cache
def _what_has_moved() -> str | None:
    try:
        files, summaries = import_module(_FILES), import_module(_SUMMARIES)
        sample, chars = files.FilesystemMiddleware(), files.NUM_CHARS_PER_TOKEN
        limits = sample._tool_token_limit_before_evict * chars, sample._human_message_token_limit_before_evict * chars
        place = eviction_place(sample.tools, "", "sample")
        holds = {
            "the summariser's name": object.__new__(summaries.SummarizationMiddleware).name == SUMMARISER,
            "replacing middleware by name": hasattr(import_module("deepagents.graph"), "_apply_custom_middleware"),
            "the eviction limits": limits == (EVICTED_RESULT_CHARS, EVICTED_MESSAGE_CHARS),
            "the way to the backend": place is not None and place.path.endswith("tool_results/sample"),
            "the compact tool": any(map(is_their_compact_tool, summaries.SummarizationToolMiddleware(None).tools)),
        }
    except (ImportError, AttributeError, TypeError) as error:
        return str(error)
    changed = [what for what, held in holds.items() if not held]
    return f"it has changed {' and '.join(changed)}" if changed else None


def _maker(tool: Any, module: str, kind: str) -> Any:
    """The middleware of that class which `tool` is a closure over, or None."""
    function = getattr(tool, "func", None)
    if getattr(function, "__module__", None) != module:
        return None
    held = (cell.cell_contents for cell in getattr(function, "__closure__", None) or ())
    return next((value for value in held if isinstance(value, getattr(import_module(module), kind))), None)
