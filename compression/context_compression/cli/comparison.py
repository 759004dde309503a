"""`bench --peers`: this package beside the other libraries, on the same sessions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from context_compression.cli.output import out
from context_compression.cli.tables import new_table
from context_compression.core.prices import Prices
from context_compression.replay.labels import decimal, dollars, percent
from context_compression.replay.results import Run

if TYPE_CHECKING:
    from context_compression.cli.bench_run import Bench

_UNCOMPRESSED = "no compression"


def comparison(
    bench: "Bench", settings: list[dict[str, Any]], window: int, prices: Prices, input_dollars: float | None
) -> list[dict[str, Any]]:
    """A row for no compression, for each peer and for each of `settings`."""
    from context_compression.replay.comparison import REFERENCE, Score, compare

    sessions = bench.outcomes[0]

    def scores(runs: list[Run]) -> list[Score]:
        # Two sessions may have one name.
        return [Score.of(str(position), run, window, prices) for position, run in enumerate(runs)]

    def row(subject: str, runs: list[Run], trigger: float | None = None) -> dict[str, Any]:
        figures = compare(scores(runs), scores(bench.peer_runs[REFERENCE]))
        paid = figures["cost"] and input_dollars and round(figures["cost"] * input_dollars, 6)
        failures = [{"name": s.name, "error": run.error} for s, run in zip(sessions, runs, strict=True) if run.error]
        return {"subject": subject, "trigger": trigger, **figures, "dollars": paid, "failures": failures}

    return [
        row(_UNCOMPRESSED, [session.baseline for session in sessions]),
        *(row(name, runs) for name, runs in bench.peer_runs.items()),
        *(
            row(setting["preset"], [outcome.run for outcome in outcomes], setting["trigger"])
            for setting, outcomes in zip(settings, bench.outcomes, strict=True)
        ),
    ]


def print_comparison(rows: Sequence[dict[str, Any]], *, with_triggers: bool) -> None:
    table = new_table(
        "", "Completed", "Rejected", "Cost vs\ndeepagents", "Re-\nreads", "Task\nkept", "Said\nkept", "Far\nrecall"
    )
    bills = []
    for row in rows:
        name = row["subject"].replace("-", " ") + (f" at {row['trigger']}" if row["trigger"] and with_triggers else "")
        failed = bool(row["failures"])
        done = f"{'* ' if failed else ''}{row['completed']} of {row['sessions']}"
        table.add_row(
            name,
            "-" if name == _UNCOMPRESSED and not failed else done,  # with no window to fit, that is no feat
            f"{row['rejected_requests']:,}",
            decimal(row["cost_vs_deepagents"]),
            f"{row['rereads']:,}" if row["completed"] else "-",
            *(percent(row[key]) for key in ("task_kept", "said_kept", "far_recall")),
            style="red" if failed else "bold" if row["trigger"] else None,
        )
        if row["dollars"] and not failed:
            bills.append(f"{name} {dollars(row['dollars'])}")
    out.print(table, "")
    if any(row["failures"] for row in rows):
        out.print(
            "* Apart from Rejected, such a row leaves out the sessions that it failed, which may be the hardest. "
            "Cost vs deepagents covers only the sessions that both completed.\n"
        )
    if bills:
        out.print(f"Dollars, for those that completed every session: {', '.join(bills)}.\n")
    if not rows[0]["rejected_requests"]:
        out.print("No session outgrows the window, so this shows little. Try a smaller --window.\n", style="yellow")
    out.print(
        "With no compression the window is not enforced. --trigger and --set do not change the peers.", style="dim"
    )
