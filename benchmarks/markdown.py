"""Results as Markdown."""

from collections.abc import Iterable, Sequence

from benchmarks.records import Results
from context_compression.cli.output import ESTIMATE_NOTE
from context_compression.replay.metrics import LIMITS_NOTE


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 2) -> str:
    """The first `labels` columns are text, and the rest are figures."""
    rule = ["---" if column < labels else "--:" for column in range(len(headings))]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (headings, rule, *rows))


def page(results: Results, *parts: str) -> str:
    estimates = [] if results.exact_tokens else [ESTIMATE_NOTE]
    return "\n\n".join([*parts, LIMITS_NOTE, *estimates, f"Measured with {results.machine}."]) + "\n"


def ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
