"""`sessions show`."""

from typing import TYPE_CHECKING, Any

from context_compression.cli.curve import print_curve
from context_compression.cli.output import say
from context_compression.cli.prices import CacheRead, CacheWrite, OutputPrice, chosen_prices
from context_compression.cli.sessions import common
from context_compression.cli.sessions.common import DEFAULT_WORKSPACE, JsonOption, SessionId, WorkspaceOption
from context_compression.pricing import list_prices
from context_compression.replay.labels import counted, dollars, printable
from context_compression.replay.results import Curve, Edit, SummaryCall, edit_fields, request_cost
from context_compression.sessions.log import Step
from context_compression.sessions.overview import overview, timestamp

if TYPE_CHECKING:
    from context_compression.sessions.reader import Session

_ROW = "{:>5}  {:>8}  {:>8}  {:>8}  {:>8}  {}"
_BAR = 30
_NOTE_LINES = 6
_LINE_CHARS = 120
_KINDS = {"names": "list of names", "schemas": "tool schemas", "system": "system prompt"}


def show(
    name: SessionId,
    cache_read: CacheRead = None,
    cache_write: CacheWrite = None,
    output_price: OutputPrice = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Show a session's token curve, timeline, costs and the start of each summary's notes."""
    with common.reading(workspace, name) as session:
        report = _report(session, {"cache_read": cache_read, "cache_write": cache_write, "output": output_price})
    if as_json:
        common.print_json(report)
        return
    _print_heading(report)
    if report["timeline"]:
        _print_curve(report, session.log.steps[-1].trigger or 0)
        _print_window(report["timeline"][-1])
        _print_timeline(report["timeline"])
    for summary in report["summaries"]:
        say(f"\nSummary from step {summary['step']}, of the first {counted(summary['messages'], 'message')}", "bold")
        _print_newest_notes(session, summary["step"])
    if report["summaries"]:
        say("\nEach shows the start of its newest notes. --json and `sessions view` have the summaries whole.", "dim")


def _report(session: "Session", given: dict[str, float | None]) -> dict[str, Any]:
    from context_compression.sessions.anatomy import cached_tokens, composition

    log = session.log
    timeline = [
        {**_row(session, step, cached, given), "composition": composition(session, step)}
        for step, cached in zip(log.steps, cached_tokens(session), strict=True)
    ]
    summaries: dict[str, dict[str, Any]] = {}
    for step in log.steps:
        if summary := session.cut(step).sent_summary:
            fields = {"step": step.number, "messages": summary.covers, "archive": summary.archive}
            summaries.setdefault(summary.text, {**fields, "text": summary.text})
    cost = round(sum(row["cost"] for row in timeline), 2)
    amounts = [row["dollars"] for row in timeline]
    paid = round(sum(amounts), 6) if amounts and None not in amounts else None
    return {**overview(log), "cost": cost, "dollars": paid, "timeline": timeline, "summaries": list(summaries.values())}


def _row(session: "Session", step: Step, cached: int, given: dict[str, float | None]) -> dict[str, Any]:
    listed = list_prices(step.model)
    prices = chosen_prices(listed, **given)
    cost = 0.0 if step.error else request_cost(step.tokens, cached, prices)
    for edit in step.edits:
        used = (edit.get(f"summary_{kind}_tokens") or 0 for kind in ("input", "output", "cached"))
        cost += SummaryCall(*used).cost(prices)
    log = session.log
    head, reply = log.nodes.get(step.head), log.nodes.get(step.reply or "")
    return {
        "step": step.number,
        "time": timestamp(step.time),
        "window": step.window,
        "tokens": step.tokens,
        "uncompressed_tokens": step.uncompressed,
        "cached_tokens": cached,
        "cost": round(cost, 2),
        "dollars": round(cost * listed.input_dollars, 6) if listed else None,
        "usage": step.usage,
        "after_user": bool(head and head.role == "user"),
        "forked": step.number > 1 and not _continues(session, step, log.steps[step.number - 2]),
        "calls": [call["tool"] for call in reply.calls] if reply else [],
        "error": step.error,
        "faults": [fault["error"] for fault in log.faults if fault["step"] == step.number],
        "edits": list(map(edit_fields, step.edits)),
    }


def _continues(session: "Session", step: Step, before: Step) -> bool:
    tip = session.log.nodes.get(before.reply or before.head)
    return tip is None or any(node is tip for node in session.log.path(step.head, tip.index)[:1])


def _print_heading(report: dict[str, Any]) -> None:
    say(printable(f"Session {report['id']}, thread {report['thread'] or '-'}, model {report['model'] or '-'}"), "bold")
    unknown = 'not recorded; it is known once something was archived, or with record="all"'
    say(f"Goal: {unknown if report['goal'] is None else report['goal']}")
    paid = "" if report["dollars"] is None else f", or {dollars(report['dollars'])} at list prices"
    say(
        f"{counted(report['steps'], 'step')} from {common.local_time(report['started'])}: "
        f"{report['tokens']:,} tokens sent{'' if report['exact_tokens'] else ' (estimated)'}, "
        f"{report['tokens_saved']:,} saved, at the cost of {report['cost']:,.0f} uncached tokens{paid}\n"
    )


def _print_curve(report: dict[str, Any], trigger: int) -> None:
    rows = report["timeline"]
    edits = [Edit(row["step"] - 1, edit) for row in rows for edit in row["edits"]]
    print_curve(Curve(report["id"], [row["tokens"] for row in rows], edits, rows[-1]["window"], trigger))


def _print_window(row: dict[str, Any]) -> None:
    say(f"The window at step {row['step']}: {row['tokens']:,} of {row['window']:,} tokens", "bold")
    for kind, tokens in sorted(row["composition"].items(), key=lambda item: -item[1]):
        share = min(tokens / max(row["tokens"], 1), 1)
        say(
            printable(f"  {_KINDS.get(kind, kind):<24} {tokens:>8,} {share:>4.0%} {'#' * round(share * _BAR)}".rstrip())
        )


def _print_timeline(rows: list[dict[str, Any]]) -> None:
    say("\n" + _ROW.format("Step", "Time UTC", "Tokens", "Cached", "Cost", "Reply"), "bold")
    for row in rows:
        notes = ["the conversation forks"] * row["forked"] + ["the user speaks"] * row["after_user"]
        for note in (*notes, *map(common.describe_edit, row["edits"]), *row["faults"]):
            say(f"{'':7}{printable(note)}", "yellow")
        reply = f"failed: {row['error']}" if row["error"] else ", ".join(row["calls"]) or "text"
        figures = (f"{row[key]:,.0f}" for key in ("tokens", "cached_tokens", "cost"))
        line = _ROW.format(row["step"], row["time"][11:19], *figures, printable(reply))
        say(line, "red" if row["error"] else None)


def _print_newest_notes(session: "Session", step: int) -> None:
    from context_compression.sessions.summary_sections import sections_of

    summary = session.cut(session.step(step)).sent_summary
    notes = [text for section, text in sections_of(summary) if section.source] if summary else []
    for line in "".join(notes[-1:]).splitlines()[:_NOTE_LINES]:
        say(f"  {line[:_LINE_CHARS]}{'...' * (len(line) > _LINE_CHARS)}")
