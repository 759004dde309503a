"""`bench` with several settings: what each would have cost, and which to choose."""

from collections.abc import Sequence
from typing import Any

from context_compression.cli.output import out
from context_compression.cli.tables import layer_counts, new_table
from context_compression.replay.labels import decimal, dollars, percent, short_number
from context_compression.replay.results import LAYERS

TRIGGERS = ("0.25", "0.5", "0.85")
PRESETS = ("balanced", "economy")

Row = dict[str, Any]
"""A setting's `preset` and `trigger`, and its metrics."""


def verdict(rows: Sequence[Row]) -> str:
    """The cheapest setting, and the price of the best recall if that is another's."""
    # A run that stopped early is cheap for the wrong reason.
    sound = [row for row in rows if row["completed"] == row["history_exact"] == row["sessions"] and row["calls"]]
    if not sound:
        return "No setting completed every session, so none is recommended."
    if not any(row[f"{layer}_edits"] for row in rows for layer in LAYERS):
        return "No setting compressed anything: these sessions are too short for the choice to matter."
    # Of equals, the one that interferes least.
    sound.sort(key=lambda row: (row["preset"] != "balanced", -row["trigger_tokens"]))
    # Costs that print the same are equal: two runs of one setting differ by a few tokens.
    cheapest = min(sound, key=lambda row: (round(row["cost_ratio"] or 0, 2), -(row["far_recall"] or 0)))
    fullest = min(sound, key=lambda row: (-(row["far_recall"] or 0), round(row["cost_ratio"] or 0, 2)))
    text = f"Cheapest: {_flags(cheapest)}, at {decimal(cheapest['cost_ratio'])} of the uncompressed cost"
    if cheapest["far_recall"] is None:
        return f"{text}. These sessions reuse no name from far back, so recall was not measured."
    text += f" and {percent(cheapest['far_recall'])} far recall."
    if fullest is cheapest:
        return f"{text} No other setting recalls more."
    return (
        f"{text} Best recall: {_flags(fullest)}, with {percent(fullest['far_recall'])} "
        f"at {decimal(fullest['cost_ratio'])} of the uncompressed cost."
    )


def _flags(row: Row) -> str:
    return f"--preset {row['preset']} --trigger {row['trigger']}"


def print_sweep(rows: Sequence[Row]) -> None:
    cost = "Cost" if rows[0]["dollars"] is None else "Dollars"
    table = new_table(
        "Preset", "Trigger", "Completed", "Peak", cost, "Cost\nratio", "Said\nkept", "Far\nrecall", "Layers\n1/2/3"
    )
    for row in rows:
        table.add_row(
            row["preset"],
            str(row["trigger"]),
            f"{row['completed']} of {row['sessions']}",
            short_number(row["peak_tokens"]),
            short_number(row["cost"]) if row["dollars"] is None else dollars(row["dollars"]),
            decimal(row["cost_ratio"]),
            percent(row["said_kept"]),
            percent(row["far_recall"]),
            layer_counts(row),
            style="red" if row["completed"] < row["sessions"] else None,
        )
    out.print(table, "")
