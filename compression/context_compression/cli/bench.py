"""`context-compression bench`: its options and its output."""

import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from context_compression.cli import output
from context_compression.cli.comparison import comparison, print_comparison
from context_compression.cli.curve import print_curve
from context_compression.cli.output import FAILURE, WRONG_CALL, stop, stop_on
from context_compression.cli.prices import CacheRead, CacheWrite, chosen_prices
from context_compression.cli.sweep import PRESETS, TRIGGERS, print_sweep, verdict
from context_compression.cli.tables import print_sessions, print_totals
from context_compression.pricing import list_prices
from context_compression.replay.labels import printable
from context_compression.replay.metrics import LIMITS_NOTE, Outcome, metrics
from context_compression.replay.report import session_report, to_csv
from context_compression.replay.results import Curve
from context_compression.replay.svg import chart

_TRIGGER = 0.85
_CURVES = 3
_MEANINGS = {
    "Broken pairs": "tool calls sent without their result, or the reverse",
    "History exact": "sessions rebuilt whole from what was stored",
    "Layers 1/2/3": "offloaded results, batches of shortened rounds, summaries",
    "Cost": "in uncached input tokens, with summary calls and re-reads",
    "Rejected": "requests over the window",
    "Re-reads": "extra steps to read again a file that the agent is about to edit",
    "Task kept": "requests that hold the user's first message word for word",
    "Said kept": "the same, for that message and all the user's short ones",
    "Far recall": "names used after a gap of over 10 steps that were still in view",
}


def bench(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_DIR", help="Recorded sessions.")],
    window: Annotated[int, typer.Option(min=1, max=10**9, metavar="TOKENS", help="The model's input limit.")] = 128_000,
    trigger: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIZE",
            help="When to compress: a fraction of the window (default 0.85), or tokens. Repeat to compare.",
        ),
    ] = None,
    preset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="balanced (the default) or economy. Repeat to compare.")
    ] = None,
    sweep: Annotated[bool, typer.Option("--sweep", help="Compare both presets at three triggers.")] = False,
    given: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="OPTION=VALUE",
            help="Set an option of the middleware, such as offload_tokens=5000. Repeatable.",
        ),
    ] = None,
    peers: Annotated[
        bool,
        typer.Option(
            "--peers", help="Compare both presets with deepagents, LangChain and langmem. Needs the bench extra."
        ),
    ] = False,
    model: Annotated[str | None, typer.Option(help="Use this model's list prices, and print dollars.")] = None,
    cache_read: CacheRead = None,
    cache_write: CacheWrite = None,
    curves: Annotated[
        int | None, typer.Option(min=0, help=f"Draw this many of the longest sessions.  [default: {_CURVES}]")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the results: JSON, CSV and any chart.")] = None,
    workspace: Annotated[str | None, typer.Option(help="Keep the replays here, for the sessions commands.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Replay recorded sessions, and measure cost and what is kept.

    Reads OpenAI, Anthropic and LangChain messages, and the logs of Claude Code, Codex and other agents.
    No model is called. Offloaded results are read from .agent-workspace, beside the file or in the current folder.
    """
    from context_compression.cli.transcript_files import find_files

    files = find_files(paths)
    if peers and curves:
        stop("--peers prints a table and draws no curves. Run bench without it for those.", WRONG_CALL)
    listed = None if model is None else list_prices(model)
    if model is not None and listed is None:
        hint = "Try provider:model, or give --cache-read and --cache-write instead."
        stop(f"--model: genai-prices has no price for {model!r}. {hint}", WRONG_CALL)
    prices = chosen_prices(listed, cache_read=cache_read, cache_write=cache_write)
    input_dollars = listed.input_dollars if listed else None

    from context_compression.cli.bench_run import Bench
    from context_compression.cli.set_option import parse_options
    from workspace_fs import WorkspaceError

    with stop_on(ValueError, code=WRONG_CALL):
        options = parse_options(given or [])
    triggers = _values("trigger", trigger, options) or (TRIGGERS if sweep else [str(_TRIGGER)])
    presets = _values("preset", preset, options) or (PRESETS if sweep or peers else ["balanced"])
    settings = [
        {"trigger": each, "preset": name}
        for name in dict.fromkeys(presets)
        for each in dict.fromkeys(map(_parse_trigger, triggers))
    ]
    with ExitStack() as cleanup:
        if workspace is None:
            workspace = cleanup.enter_context(TemporaryDirectory(prefix="context-compression-"))
        with stop_on(ValueError, WorkspaceError, code=WRONG_CALL):
            runner = Bench(workspace, window, settings, options, model, _peers() if peers else {})
        if out:
            with stop_on(OSError, code=WRONG_CALL):
                out.mkdir(parents=True, exist_ok=True)
        runner.replay_files(files)

    shared = {"window": window, "options": runner.options, "prices": asdict(prices), "model": model}
    common = {"exact_tokens": runner.counter.exact, "note": LIMITS_NOTE, "unreadable": runner.unreadable}
    if peers:
        rows = comparison(runner, settings, window, prices, input_dollars)
        _show_comparison({"settings": shared, "comparison": rows, **common}, out, as_json)
    elif len(settings) > 1:
        rows = [
            {"preset": own["preset"], "trigger": own["trigger"], "trigger_tokens": _trigger_tokens(shared | own)}
            | metrics(outcomes, prices, input_dollars)
            for own, outcomes in zip(settings, runner.outcomes, strict=True)
        ]
        _show_sweep({"settings": shared, "sweep": rows, "verdict": verdict(rows), **common}, out, as_json)
    else:
        (outcomes,) = runner.outcomes
        total = metrics(outcomes, prices, input_dollars)
        sessions = [session_report(outcome, prices, input_dollars) for outcome in outcomes]
        report = {"settings": shared | settings[0], "total": total, "sessions": sessions, **common}
        _show_one(report, outcomes, _CURVES if curves is None else curves, out, as_json)
    if runner.failed:
        raise typer.Exit(FAILURE)


def _values(name: str, flags: list[str] | None, options: dict[str, Any]) -> list[str] | None:
    """Takes `trigger` or `preset` out of `options`: setting one is the same as giving its flag."""
    if name not in options:
        return flags
    if flags:
        stop(f"give {name} with --{name} or with --set, not both", WRONG_CALL)
    return [str(options.pop(name))]


def _peers() -> dict[str, Any]:
    with stop_on(ImportError, code=FAILURE):
        from context_compression.replay.peers import PEERS
    return PEERS


def _show_one(report: dict[str, Any], outcomes: list[Outcome], curves: int, out: Path | None, as_json: bool) -> None:
    drawn = [_curve(outcome, report["settings"]) for outcome in outcomes]
    drawn.sort(key=lambda curve: max(curve.uncompressed, default=0), reverse=True)
    if as_json:
        typer.echo(json.dumps(report))
    elif drawn:
        for curve in drawn[:curves]:
            print_curve(curve)
        if len(drawn) > 1:
            print_sessions(report["sessions"])
        print_totals(report["total"])
        _print_footer(
            report, "Broken pairs", "History exact", "Cost", "Re-reads", "Task kept", "Said kept", "Far recall"
        )
    if out and drawn:
        rows = [{"name": s["name"], **s["metrics"], "error": s["error"]} for s in report["sessions"]]
        _write(out, "bench", report, rows, svg=chart(drawn, _describe(report)))


def _show_sweep(report: dict[str, Any], out: Path | None, as_json: bool) -> None:
    rows = report["sweep"]
    if as_json:
        typer.echo(json.dumps(report))
    elif rows[0]["sessions"]:
        print_sweep(rows)
        output.say(f"{report['verdict']}\n", "bold")
        _print_footer(report, "Cost", "Said kept", "Far recall", "Layers 1/2/3")
    if out and rows[0]["sessions"]:
        _write(out, "sweep", report, rows)


def _show_comparison(report: dict[str, Any], out: Path | None, as_json: bool) -> None:
    rows = report["comparison"]
    if as_json:
        typer.echo(json.dumps(report))
    elif rows[0]["sessions"]:
        print_comparison(rows, with_triggers=any(row["trigger"] not in (None, _TRIGGER) for row in rows))
        _print_footer(report, "Rejected", "Re-reads", "Task kept", "Said kept", "Far recall")
    if out and rows[0]["sessions"]:
        _write(out, "comparison", report, [{key: row[key] for key in row if key != "failures"} for row in rows])


def _parse_trigger(text: str) -> int | float:
    try:
        number = float(text)
    except ValueError:
        stop(f"--trigger takes a fraction such as 0.85 or tokens such as 50000, not {text!r}", WRONG_CALL)
    return int(number) if number > 1 and number.is_integer() else number


def _trigger_tokens(settings: dict[str, Any]) -> int:
    trigger = settings["trigger"]
    return trigger if isinstance(trigger, int) else int(trigger * settings["window"])


def _curve(outcome: Outcome, settings: dict[str, Any]) -> Curve:
    return Curve(
        title=outcome.name,
        tokens=[call.tokens for call in outcome.run.calls],
        edits=outcome.run.edits,
        window=settings["window"],
        trigger=_trigger_tokens(settings),
        uncompressed=[call.tokens for call in outcome.baseline.calls],
    )


def _describe(report: dict[str, Any]) -> str:
    settings = report["settings"]
    own = ", trigger {trigger:,}, preset {preset}".format(**settings) if "preset" in settings else ""
    options = (f", {name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings["options"].items())
    text = printable(f"Window {settings['window']:,} tokens{own}{''.join(options)}.")
    return text if report["exact_tokens"] else f"{text} {output.ESTIMATE_NOTE}"


def _print_footer(report: dict[str, Any], *terms: str) -> None:
    settings = report["settings"]
    prices = "A cached token is priced at {cache_read:.3g} and any other at {cache_write:.3g}.".format(
        **settings["prices"]
    )
    if settings["model"] is not None:
        prices += f" Dollars are at the list price of {printable(settings['model'])}, without the agent's output."
    meanings = "\n".join(f"{term}: {_MEANINGS[term]}." for term in terms)
    output.out.print(f"{meanings}\n\n{_describe(report)} {prices} {LIMITS_NOTE}", style="dim")


def _write(folder: Path, stem: str, report: dict[str, Any], rows: list[dict[str, Any]], **more: str) -> None:
    texts = {"json": json.dumps(report, indent=1), "csv": to_csv(rows), **more}
    files = {f"{stem}.{suffix}": text for suffix, text in texts.items()}
    with stop_on(OSError, code=FAILURE):
        for name, text in files.items():
            (folder / name).write_bytes(text.encode(errors="backslashreplace"))
    output.err.print(printable(f"Wrote {', '.join(files)} to {folder}"), soft_wrap=True)
