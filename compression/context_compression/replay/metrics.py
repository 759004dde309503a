"""The benchmark's figures, for one session or pooled over many."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from context_compression.core.prices import Prices
from context_compression.replay.results import LAYERS, Run, Share

LIMITS_NOTE = (
    "A replay shows cost and what is kept, not task success: the replies are recorded, "
    "a stand-in writes the notes, and the agent looks nothing up, apart from re-reads."
)


@dataclass(frozen=True)
class Outcome:
    """A subject's run of a session, beside the run with no middleware."""

    name: str
    run: Run
    baseline: Run
    history_exact: bool
    warnings: tuple[str, ...] = ()


def metrics(outcomes: Sequence[Outcome], prices: Prices, input_dollars: float | None = None) -> dict[str, Any]:
    """Totals and shares. A share of nothing is None; savings and overhead cover completed sessions.

    With `input_dollars`, the price of an uncached input token, costs are also given in dollars.
    """
    runs = [outcome.run for outcome in outcomes]
    calls = [call for run in runs for call in run.calls]
    requests = [call for run in runs for call in run.requests]
    completed = [outcome for outcome in outcomes if outcome.run.error is None]
    edits = Counter(edit.layer for run in runs for edit in run.edits)
    far_recall = sum((call.far_recall for call in calls), Share())
    cost = sum(run.cost(prices) for run in runs)
    uncompressed_cost = sum(outcome.baseline.cost(prices) for outcome in outcomes)
    return {
        "sessions": len(outcomes),
        "completed": len(completed),
        "calls": len(calls),
        "rejected_requests": sum(run.rejected for run in runs),
        "broken_pairs": sum(call.broken_pairs for call in requests),
        "history_exact": sum(outcome.history_exact for outcome in outcomes),
        "peak_tokens": max((call.tokens for call in requests), default=0),
        "tokens": sum(run.tokens for run in runs),
        "uncompressed_tokens": sum(outcome.baseline.tokens for outcome in outcomes),
        "cost": round(cost, 2),
        "uncompressed_cost": round(uncompressed_cost, 2),
        "cost_ratio": _ratio(
            sum(o.run.cost(prices) for o in completed), sum(o.baseline.cost(prices) for o in completed)
        ),
        "task_kept": sum((call.task_kept for call in calls), Share()).value,
        "said_kept": sum((call.said_kept for call in calls), Share()).value,
        "far_recall": far_recall.value,
        "far_identifiers": far_recall.total,
        "overhead_ms": _ratio(
            1000 * sum(o.run.seconds - o.baseline.seconds for o in completed),
            sum(len(o.run.calls) for o in completed),
        ),
        "summary_calls": sum(len(run.summary_calls) for run in runs),
        **{f"{layer}_edits": edits[layer] for layer in LAYERS},
        "file_edits": sum(run.file_edits for run in runs),
        "rereads": sum(len(run.rereads) for run in runs),
        "cache_expiries": sum(run.expiries for run in runs),
        "dollars": input_dollars and round(cost * input_dollars, 6),
        "uncompressed_dollars": input_dollars and round(uncompressed_cost * input_dollars, 6),
    }


def _ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None
