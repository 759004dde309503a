"""A benchmark's results as JSON data and as CSV."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from context_compression.core.prices import Prices
from context_compression.replay.metrics import Outcome, metrics
from context_compression.replay.results import edit_fields


def session_report(outcome: Outcome, prices: Prices, input_dollars: float | None = None) -> dict[str, Any]:
    run = outcome.run
    return {
        "name": outcome.name,
        "thread": run.thread_id,
        "error": run.error,
        "warnings": list(outcome.warnings),
        "metrics": metrics([outcome], prices, input_dollars),
        "tokens": [call.tokens for call in run.calls],
        "cached_tokens": [call.cached_tokens for call in run.calls],
        "uncompressed_tokens": [call.tokens for call in outcome.baseline.calls],
        "edits": [{"step": edit.call + 1, **edit_fields(edit.event)} for edit in run.edits],
    }


def to_csv(rows: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows([list(row) for row in rows[:1]])
    writer.writerows([_as_text(cell) for cell in row.values()] for row in rows)
    return text.getvalue()


def _as_text(cell: Any) -> Any:
    """Stop a spreadsheet from running a session's name as a formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r", "\n", " "))
    return f"'{cell}" if risky else cell
