"""The charts of the comparison with peers."""

from itertools import accumulate
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.records import Record, Results
from benchmarks.subjects import LABELS, PRESETS
from context_compression.replay.comparison import completed, cost_ratio, share
from context_compression.replay.labels import counted, percent, printable, short_number
from context_compression.replay.results import LAYERS

SAWTOOTH_WINDOW, SAWTOOTH_TRIGGER = 400_000, 0.25

_MUTED = "#6b7280"
_LOOKS = {
    "none": ("#9ca3af", "X"),
    "deepagents": ("#ea580c", "s"),
    "langchain-summary": ("#a16207", "^"),
    "langchain-clearing": ("#be185d", "v"),
    "langmem": ("#7c3aed", "D"),
    "headroom": ("#4d7c0f", "h"),
    "balanced": ("#2563eb", "o"),
    "economy": ("#0d9488", "P"),
}
_MARKS = {
    "offload": ("#059669", "o"),
    "truncate": ("#d97706", "v"),
    "summary": ("#9333ea", "D"),
    "last_resort": ("#dc2626", "s"),
}
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#d1d5db",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.labelcolor": _MUTED,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "grid.color": "#eef0f3",
    "xtick.color": _MUTED,
    "ytick.color": _MUTED,
    "legend.frameon": False,
    "svg.hashsalt": "fixed",
    "text.parse_math": False,  # a session's name may hold a dollar sign
}


def draw_all(results: Results, folder: Path) -> None:
    with rc_context(_STYLE):
        figures = {f"tokens-{short_number(w).lower()}": _token_curves(results, w) for w in results.windows}
        figures["cumulative-cost"] = _cumulative_cost(results)
        if any(record.subject == "deepagents" for record in results.records):
            figures["cost-and-recall"] = _cost_and_recall(results)
        if results.sawtooth:
            figures["sawtooth"] = _sawtooth(results, results.sawtooth)
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.png", dpi=140)


def _example_session(results: Results, window: int) -> str:
    """The one with the most calls: a rule that does not look at who wins."""
    records = [record for record in results.records if record.window == window]
    return max(records, key=lambda record: len(record.tokens)).session


def _figure(title: str, rows: int, columns: int, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, height), layout="constrained")
    figure.suptitle(printable(title), x=0.008, ha="left", weight="bold", size=13)
    return figure, list(figure.subplots(rows, columns, squeeze=False, **shared).flat)


def _legend(figure: Figure) -> None:
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=len(entries),
            fontsize=8,
            columnspacing=1.2,
            handlelength=1.5,
        )


def _token_curves(results: Results, window: int) -> Figure:
    session = _example_session(results, window)
    records = [r for r in results.records if (r.session, r.window) == (session, window)]
    records = [record for record in records if record.subject != "none"] or records
    title = f"Input tokens per step in a {short_number(window)} window: {session}"
    figure, panels = _figure(title, len(records), 1, 1.2 + 1.5 * len(records), sharex=True)
    for axes, record in zip(panels, records, strict=True):
        _curve(axes, results, record)
        ending = (
            f"stopped after {counted(len(record.tokens), 'step')}"
            if record.error
            else f"cost {short_number(record.cost)}"
        )
        axes.set_title(f"{LABELS[record.subject]}: {ending}")
    panels[-1].set_xlabel("step")
    _legend(figure)
    return figure


def _sawtooth(results: Results, record: Record) -> Figure:
    title = f"A {SAWTOOTH_TRIGGER:.0%} trigger in a {short_number(record.window)} window: {record.session}"
    figure, (axes,) = _figure(title, 1, 1, 4.4)
    _curve(axes, results, record)
    axes.axhline(record.window * SAWTOOTH_TRIGGER, color=_MUTED, lw=0.8, ls=":", label="trigger")
    axes.set(xlabel="step", ylabel="input tokens")
    _legend(figure)
    return figure


def _curve(axes: Axes, results: Results, record: Record) -> None:
    colour, tokens = _LOOKS[record.subject][0], record.tokens
    if raw := next((r for r in results.records if (r.session, r.subject) == (record.session, "none")), None):
        axes.plot(raw.tokens, color=_LOOKS["none"][0], lw=1.1, label="no compression")
    axes.axhline(record.window, color=_MUTED, lw=0.8, ls="--", label="window")
    axes.plot(tokens, color=colour, lw=1.2)
    axes.fill_between(range(len(tokens)), tokens, color=colour, alpha=0.1, lw=0)
    for layer, (mark_colour, marker) in _MARKS.items():
        if calls := [call for call, edited_by in record.edits if edited_by == layer and call < len(tokens)]:
            look: Any = {"color": mark_colour, "marker": marker, "edgecolors": "white", "linewidths": 0.5}
            axes.scatter(calls, [tokens[call] for call in calls], 30, zorder=3, label=LAYERS[layer], **look)
    if record.error and tokens:
        axes.scatter(len(tokens) - 1, tokens[-1], 50, color="#111827", marker="x", zorder=4, label="run failed")
    axes.set_ylim(0, record.window * 1.1)
    axes.margins(x=0.005)
    axes.yaxis.set_major_formatter(lambda value, _: short_number(value))


def _cumulative_cost(results: Results) -> Figure:
    figure, panels = _figure("Cumulative cost, in uncached input tokens", 1, len(results.windows), 4.8)
    for axes, window in zip(panels, results.windows, strict=True):
        session = _example_session(results, window)
        records = [r for r in results.records if (r.session, r.window) == (session, window)]
        for record in records:
            axes.plot(
                list(accumulate(record.costs)),
                color=_LOOKS[record.subject][0],
                lw=2.2 if record.subject in PRESETS else 1.3,
                label=LABELS[record.subject],
            )
            if record.error:
                axes.scatter(len(record.costs), record.cost, color="#111827", marker="x", zorder=4, label="run failed")
        if highest := max((record.cost for record in records if record.subject != "none"), default=0):
            axes.set_ylim(0, highest * 1.15)
        axes.set(title=printable(f"{short_number(window)}: {session}"), xlabel="step")
        axes.yaxis.set_major_formatter(lambda value, _: short_number(value))
    _legend(figure)
    return figure


def _cost_and_recall(results: Results) -> Figure:
    title = "Cost against far recall: up and to the left is better"
    figure, panels = _figure(title, 1, len(results.windows), 4.8, sharex=True, sharey=True)
    for axes, window in zip(panels, results.windows, strict=True):
        reference = results.of("deepagents", window)
        for key in reversed(results.subjects(window)):
            if key != "none":
                _point(axes, key, results.of(key, window), reference)
        axes.set(title=f"{short_number(window)} window (sessions: {len(reference)})", xlabel="cost ÷ deepagents")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if axes.collections:
            axes.legend(loc="lower left", fontsize=9, labelspacing=0.8)
    panels[0].set(ylabel="far recall", ylim=(0, 1.06), xlim=(0, panels[0].get_xlim()[1] * 1.05))
    return figure


def _point(axes: Axes, key: str, records: list[Record], reference: list[Record]) -> None:
    """Hollow if the subject failed some sessions, which its figures then leave out."""
    cost, recall = cost_ratio(records, reference), share(records, "far_recall")
    if cost is not None and recall is not None:
        (colour, marker), failed = _LOOKS[key], len(records) - len(completed(records))
        label = f"{LABELS[key]}: {cost:.2f}, {percent(recall)}" + (f" ({failed} failed)" if failed else "")
        axes.scatter(cost, recall, 80, marker=marker, fc="none" if failed else colour, ec=colour, lw=1.5, label=label)
