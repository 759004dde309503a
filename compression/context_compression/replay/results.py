"""What a replay yields. Plain data: reports and charts need nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from context_compression.core.prices import Prices

CACHE_SECONDS = 300
"""How long a replay's provider keeps a request cached, by default."""

LAYERS = {
    "offload": "1 offload",
    "truncate": "2 truncate",
    "summary": "3 summary",
    "last_resort": "last resort",
}


def edit_fields(event: dict[str, Any]) -> dict[str, Any]:
    """The part of a compression event that reports hold. The rest differs by layer, and may change."""
    return {key: event[key] for key in ("layer", "tokens_before", "tokens_after", "paths")}


def request_cost(tokens: int, cached_tokens: int, prices: Prices) -> float:
    return prices.cache_read * cached_tokens + prices.cache_write * (tokens - cached_tokens)


@dataclass(frozen=True)
class Share:
    """A ratio that keeps its terms, so that sessions can be pooled."""

    hits: int = 0
    total: int = 0

    def __add__(self, other: "Share") -> "Share":
        return Share(self.hits + other.hits, self.total + other.total)

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> "Share":
        listed = list(outcomes)
        return cls(sum(listed), len(listed))

    @property
    def value(self) -> float | None:
        return self.hits / self.total if self.total else None


@dataclass(frozen=True)
class Call:
    """One accepted request."""

    tokens: int
    cached_tokens: int
    broken_pairs: int
    task_kept: Share
    said_kept: Share
    far_recall: Share
    unseen: tuple[str, ...] = ()
    """The far identifiers that the request lacks."""
    expired: bool = False
    """Whether the cache had expired since the request before."""

    def cost(self, prices: Prices) -> float:
        return request_cost(self.tokens, self.cached_tokens, prices)


@dataclass(frozen=True)
class SummaryCall:
    """One call to the summary model."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    """The prefix, schemas included, that it shares with the agent's previous request, while that is cached."""
    before_call: int = 0
    """How many of the recorded calls had been made."""

    def cost(self, prices: Prices) -> float:
        uncached = self.input_tokens - self.cached_tokens
        return prices.cache_read * self.cached_tokens + uncached + prices.output * self.output_tokens


@dataclass(frozen=True)
class Reread:
    """A call that the recording lacks, spent on reading again what the next one edits."""

    before_call: int
    call: Call
    messages: list[Any]
    """The reply, then a result for each read."""


@dataclass(frozen=True)
class Edit:
    """A compression event, and the index of the first model call that it affects."""

    call: int
    event: dict[str, Any]

    @property
    def layer(self) -> str:
        return str(self.event["layer"])


@dataclass(frozen=True)
class Curve:
    """Request sizes over a session."""

    title: str
    tokens: list[int]
    edits: list[Edit]
    window: int
    trigger: int
    uncompressed: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    """One session, replayed under one subject."""

    thread_id: str
    calls: list[Call]
    """The requests that got the recorded replies."""
    summary_calls: list[SummaryCall]
    edits: list[Edit]
    rejected: int
    seconds: float
    """Wall time, less the models' own."""
    messages: list[Any]
    """The final graph state."""
    error: str | None
    rereads: list[Reread] = field(default_factory=list)
    file_edits: int = 0
    """The recorded replies whose edits could have needed a re-read."""

    @property
    def requests(self) -> list[Call]:
        """Every request of the agent's: `calls`, then those spent on re-reads."""
        return [*self.calls, *(reread.call for reread in self.rereads)]

    @property
    def expiries(self) -> int:
        return sum(call.expired for call in self.requests)

    @property
    def tokens(self) -> int:
        return sum(c.tokens for c in self.requests) + sum(c.input_tokens for c in self.summary_calls)

    def cost(self, prices: Prices) -> float:
        return sum(c.cost(prices) for c in self.requests) + sum(c.cost(prices) for c in self.summary_calls)
