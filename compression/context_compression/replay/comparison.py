"""The figures by which subjects are compared. A run that stopped early is cheap for the wrong reason, so it counts
only as a failure."""

from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from context_compression.core.prices import Prices
from context_compression.replay.results import Run, Share

REFERENCE = "deepagents"
SHARES = ("task_kept", "said_kept", "far_recall")


class Score(BaseModel):
    """How one subject did on one session."""

    session: str
    error: str | None
    rejected: int
    """Requests over the window, whether or not it was enforced."""
    task_kept: Share
    said_kept: Share
    far_recall: Share
    costs: list[float]
    """Of each step, with the summary calls and the re-read made for it. The last has those that came after it."""
    file_edits: int
    rereads: int

    @classmethod
    def of(cls, session: str, run: Run, limit: int, prices: Prices, **more: Any) -> Self:
        return cls(
            session=session,
            error=run.error,
            rejected=run.rejected + sum(call.tokens > limit for call in run.requests),
            **{name: sum((getattr(call, name) for call in run.calls), Share()) for name in SHARES},
            costs=_costs(run, prices),
            file_edits=run.file_edits,
            rereads=len(run.rereads),
            **more,
        )

    @property
    def cost(self) -> float:
        return sum(self.costs)


AnyScore = TypeVar("AnyScore", bound=Score)


def compare(scores: Sequence[Score], reference: Sequence[Score]) -> dict[str, Any]:
    """One subject's figures. From `cost` on, they cover the sessions that it completed."""
    done = completed(scores)
    return {
        "sessions": len(scores),
        "completed": len(done),
        "rejected_requests": sum(score.rejected for score in scores),
        "cost": round(sum(score.cost for score in done), 2) if done else None,
        "cost_vs_deepagents": cost_ratio(scores, reference),
        "rereads": sum(score.rereads for score in done),
        "file_edits": sum(score.file_edits for score in done),
        **{name: share(scores, name) for name in SHARES},
    }


def completed(scores: Iterable[AnyScore]) -> list[AnyScore]:
    return [score for score in scores if score.error is None]


def share(scores: Iterable[Score], field: str) -> float | None:
    """Pooled over the completed sessions."""
    return sum((getattr(score, field) for score in completed(scores)), Share()).value


def cost_ratio(scores: Iterable[Score], reference: Iterable[Score], field: str = "cost") -> float | None:
    """Over the sessions that both completed."""
    theirs = {score.session: getattr(score, field) for score in completed(reference)}
    both = [score for score in completed(scores) if score.session in theirs]
    total = sum(theirs[score.session] for score in both)
    return sum(getattr(score, field) for score in both) / total if total else None


def _costs(run: Run, prices: Prices) -> list[float]:
    costs = [call.cost(prices) for call in run.calls]
    extras = [(reread.before_call, reread.call.cost(prices)) for reread in run.rereads]
    extras += [(call.before_call, call.cost(prices)) for call in run.summary_calls]
    for index, cost in extras if costs else ():
        costs[min(index, len(costs) - 1)] += cost
    return [round(cost, 2) for cost in costs]
