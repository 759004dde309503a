"""The tables of `bench`."""

from collections.abc import Sequence
from typing import Any

from rich import box
from rich.table import Table

from context_compression.cli.output import out
from context_compression.replay.labels import counted, decimal, dollars, percent, printable, short_number
from context_compression.replay.results import LAYERS


def new_table(label: str, *figures: str) -> Table:
    """A column of text, then columns of figures."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(label, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def layer_counts(figures: dict[str, Any]) -> str:
    return "/".join(str(figures[f"{layer}_edits"]) for layer in ("offload", "truncate", "summary"))


def print_sessions(sessions: Sequence[dict[str, Any]]) -> None:
    table = new_table("Session", "Steps", "Peak", "Cost\nratio", "Task\nkept", "Far\nrecall", "Layers\n1/2/3")
    for session in sessions:
        figures = session["metrics"]
        table.add_row(
            printable(session["name"]) + (" (failed)" if session["error"] else ""),
            str(figures["calls"]),
            short_number(figures["peak_tokens"]),
            decimal(figures["cost_ratio"]),
            percent(figures["task_kept"]),
            percent(figures["far_recall"]),
            layer_counts(figures),
            style="red" if session["error"] else None,
        )
    out.print(table, "")


def print_totals(total: dict[str, Any]) -> None:
    tokens, raw_tokens, cost, raw_cost = (
        short_number(total[key]) for key in ("tokens", "uncompressed_tokens", "cost", "uncompressed_cost")
    )
    sessions, calls = counted(total["sessions"], "session"), counted(total["calls"], "step")
    paid, raw_paid = total["dollars"], total["uncompressed_dollars"]
    rows = {
        "Completed": f"{total['completed']:,} of {sessions}, {calls}",
        "Rejected requests": str(total["rejected_requests"]),
        "Broken pairs": str(total["broken_pairs"]),
        "History exact": f"{total['history_exact']} of {total['sessions']}",
        "Tokens": f"{tokens} (uncompressed: {raw_tokens})",
        "Cost": f"{cost} (uncompressed: {raw_cost}; ratio {decimal(total['cost_ratio'])})",
        "Dollars": paid and f"{dollars(paid)} (uncompressed: {dollars(raw_paid)})",
        "Re-reads": f"{total['rereads']:,} of {counted(total['file_edits'], 'file edit')}",
        "Cache expiries": f"{total['cache_expiries']:,}",
        "Task kept": percent(total["task_kept"]),
        "Said kept": percent(total["said_kept"]),
        "Far recall": f"{percent(total['far_recall'])} of {counted(total['far_identifiers'], 'name')}",
        "Overhead": f"{decimal(total['overhead_ms'])} ms a step",
        "Layers": ", ".join(f"{total[f'{layer}_edits']} {layer.replace('_', ' ')}" for layer in LAYERS),
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    for name, value in rows.items():
        if value:
            table.add_row(name, value)
    out.print(table, "")
