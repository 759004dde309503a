"""What the benchmarks compare, with the search that each offers its agent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel

from context_compression import compression_middleware
from context_compression.replay.peers import PEERS
from context_compression.replay.results import CACHE_SECONDS

_SUMMARY_SECONDS = 7 * 24 * 3600  # the peers have no timeout, and a relay may be answered by hand


class Setup(NamedTuple):
    """A subject, built for one replay."""

    middleware: Sequence[AgentMiddleware[Any, Any]]
    finds: Callable[[str], bool] = lambda name: False
    """Whether one search by the agent would find a name now. A subject with no search tool finds none."""
    close: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Subject:
    """A library, or a setting of this one."""

    label: str
    build: Callable[[BaseChatModel, int, Path], Setup] | None
    """Given the summary model, the window and an empty folder. None: no middleware and no window."""
    enforces_window: bool = True
    """If not, a request over the window is counted, and answered all the same."""


def ours(label: str, **options: Any) -> Subject:
    return Subject(label, partial(_ours, **options))


def _ours(summary_model: BaseChatModel, window: int, folder: Path, **options: Any) -> Setup:
    """As by default, notes are asked of the agent's model. The replay passes those calls to `summary_model`."""
    layers = compression_middleware(folder, summary_timeout=_SUMMARY_SECONDS, cache_seconds=CACHE_SECONDS, **options)
    search: Any = next(tool for tool in layers[-1].tools if tool.name == "recall_search")
    runtime = SimpleNamespace(state={"messages": []})  # under a thread id, the search does not depend on state
    return Setup(layers, lambda name: name in search.func(query=name, runtime=runtime))


def _peer(key: str, summary_model: BaseChatModel, window: int, folder: Path) -> Setup:
    middleware = PEERS[key](summary_model, window, folder)
    if key != "deepagents":
        return Setup(middleware)
    # Any match counts, even in a line that its grep tool would cut short.
    return Setup(middleware, lambda name: bool(middleware[0].backend.grep(name, "/", max_count=1).matches))


PRESETS = ("balanced", "economy")
SUBJECTS = {
    "none": Subject("no compression", None, enforces_window=False),
    **{key: Subject(key.replace("-", " "), partial(_peer, key)) for key in PEERS},
    **{preset: ours(preset, preset=preset) for preset in PRESETS},
}
HEADROOM = "headroom"
"""Not among `SUBJECTS`, since it needs an environment of its own."""
LABELS = {key: subject.label for key, subject in SUBJECTS.items()} | {HEADROOM: "Headroom"}
