"""`context-compression bench`: its options and its output."""

import json
import os
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from context_compression.cli import output
from context_compression.cli.curve import print_curve
from context_compression.cli.output import FAILURE, WRONG_CALL, stop, stop_on
from context_compression.cli.prices import CacheRead, CacheWrite, chosen_prices
from context_compression.cli.sweep import PRESETS, TRIGGERS, print_sweep, verdict
from context_compression.cli.tables import print_sessions, print_totals
from context_compression.pricing import list_prices
from context_compression.replay.labels import printable
from context_compression.replay.metrics import LIMITS_NOTE, Outcome, metrics
from context_compression.replay.report import session_report, sessions_csv, to_csv
from context_compression.replay.results import Curve
from context_compression.replay.svg import chart

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj", ".gz", ".zst")


def bench(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_DIR...", help="Recorded sessions.")],
    window: Annotated[int, typer.Option(min=1, max=10**9, help="The model's input limit, in tokens.")] = 128_000,
    trigger: Annotated[
        list[str] | None, typer.Option(help="A fraction of the window (0.85), or tokens. Repeat it to compare.")
    ] = None,
    preset: Annotated[
        list[str] | None, typer.Option(help="balanced (the default) or economy. Repeat it to compare.")
    ] = None,
    sweep: Annotated[bool, typer.Option("--sweep", help="Compare both presets at three triggers.")] = False,
    model: Annotated[str | None, typer.Option(help="Use this model's list prices, and print dollars.")] = None,
    cache_read: CacheRead = None,
    cache_write: CacheWrite = None,
    curves: Annotated[int, typer.Option(min=0, help="Draw this many of the longest sessions.")] = 3,
    out: Annotated[Path | None, typer.Option(help="Write the results here: JSON, CSV and a chart.")] = None,
    workspace: Annotated[str | None, typer.Option(help="Keep what the replays store here.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Replay recorded sessions and measure tokens, cost and retention.

    Reads OpenAI, Anthropic and LangChain messages, and the logs of Claude Code, Codex and other agents.
    No model is called.
    """
    files = find_files(paths)
    settings = _settings(trigger, preset, sweep)
    listed = None if model is None else list_prices(model)
    if model is not None and listed is None:
        hint = "Try provider:model, or give --cache-read and --cache-write instead."
        stop(f"--model: genai-prices has no price for {model!r}. {hint}", WRONG_CALL)
    prices = chosen_prices(listed, cache_read=cache_read, cache_write=cache_write)
    input_dollars = listed.input_dollars if listed else None

    from context_compression.cli.bench_run import Bench
    from workspace_fs import WorkspaceError

    with ExitStack() as cleanup:
        if workspace is None:
            workspace = cleanup.enter_context(TemporaryDirectory(prefix="context-compression-"))
        with stop_on(ValueError, WorkspaceError, code=WRONG_CALL):
            runner = Bench(workspace, window, settings, model)
        if out:
            with stop_on(OSError, code=WRONG_CALL):
                out.mkdir(parents=True, exist_ok=True)
        runner.replay_files(files)

    common = {"exact_tokens": runner.counter.exact, "note": LIMITS_NOTE, "unreadable": runner.unreadable}
    reports = [
        {
            "settings": {"window": window, **options, "prices": asdict(prices), "model": model},
            "total": metrics(outcomes, prices, input_dollars),
            "sessions": [session_report(outcome, prices, input_dollars) for outcome in outcomes],
            **common,
        }
        for options, outcomes in zip(settings, runner.outcomes, strict=True)
    ]
    if len(reports) == 1:
        _show_one(reports[0], runner.outcomes[0], curves, out, as_json)
    else:
        _show_sweep(reports, common, out, as_json)
    if runner.failed:
        raise typer.Exit(FAILURE)


def _settings(triggers: list[str] | None, presets: list[str] | None, sweep: bool) -> list[dict[str, Any]]:
    parsed = dict.fromkeys(map(_parse_trigger, triggers or (TRIGGERS if sweep else ["0.85"])))
    named = dict.fromkeys(presets or (PRESETS if sweep else ["balanced"]))
    return [{"trigger": trigger, "preset": preset} for preset in named for trigger in parsed]


def _show_one(report: dict[str, Any], outcomes: list[Outcome], curves: int, out: Path | None, as_json: bool) -> None:
    drawn = [_curve(outcome, report["settings"]) for outcome in outcomes]
    drawn.sort(key=lambda curve: max(curve.uncompressed, default=0), reverse=True)
    if as_json:
        typer.echo(json.dumps(report))
    elif drawn:
        _print_report(report, drawn[:curves])
    if out and drawn:
        files = {
            "bench.json": json.dumps(report, indent=1),
            "bench.csv": sessions_csv(report["sessions"]),
            "bench.svg": chart(drawn, _describe(report)),
        }
        _write(files, out)


def _show_sweep(reports: list[dict[str, Any]], common: dict[str, Any], out: Path | None, as_json: bool) -> None:
    rows = [_sweep_row(report["settings"], report["total"]) for report in reports]
    settings = {key: reports[0]["settings"][key] for key in ("window", "prices", "model")}
    report = {"settings": settings, "sweep": rows, "verdict": verdict(rows), **common}
    if as_json:
        typer.echo(json.dumps(report))
    elif rows[0]["sessions"]:
        print_sweep(rows)
        output.say(f"{report['verdict']}\n", "bold")
        given = f"Window {settings['window']:,} tokens. {_describe_prices(settings)}"
        _print_notes(given if common["exact_tokens"] else f"{given} {output.ESTIMATE_NOTE}")
    if out and rows[0]["sessions"]:
        _write({"sweep.json": json.dumps(report, indent=1), "sweep.csv": to_csv(rows)}, out)


def _sweep_row(settings: dict[str, Any], total: dict[str, Any]) -> dict[str, Any]:
    named = {"preset": settings["preset"], "trigger": settings["trigger"]}
    return {**named, "trigger_tokens": _trigger_tokens(settings), **total}


def find_files(paths: list[Path]) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        if not os.path.exists(path):
            stop(f"{path}: no such file or folder", WRONG_CALL)
        found = sorted(filter(_is_transcript, path.rglob("*"))) if path.is_dir() else [path]
        if not found:
            stop(f"{path}: holds no file ending in {', '.join(_SUFFIXES)}", WRONG_CALL)
        files += found
    return list({os.path.realpath(file): file for file in files}.values())


def _is_transcript(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and path.is_file()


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
    settings = "Window {window:,} tokens, trigger {trigger:,}, preset {preset}.".format(**report["settings"])
    return settings if report["exact_tokens"] else f"{settings} {output.ESTIMATE_NOTE}"


def _describe_prices(settings: dict[str, Any]) -> str:
    prices = "Cache read {cache_read:.3g}, cache write {cache_write:.3g}.".format(**settings["prices"])
    if settings["model"] is None:
        return prices
    return f"{prices} Dollars are at the list price of {printable(settings['model'])}, without the agent's output."


def _print_report(report: dict[str, Any], curves: list[Curve]) -> None:
    for curve in curves:
        print_curve(curve)
    if len(report["sessions"]) > 1:
        print_sessions(report["sessions"])
    print_totals(report["total"])
    _print_notes(f"{_describe(report)} {_describe_prices(report['settings'])}")


def _print_notes(settings: str) -> None:
    output.out.print(f"{settings} Cost is in uncached input tokens. {LIMITS_NOTE}", style="dim")


def _write(files: dict[str, str], folder: Path) -> None:
    with stop_on(OSError, code=FAILURE):
        for name, text in files.items():
            (folder / name).write_bytes(text.encode(errors="backslashreplace"))
    output.err.print(printable(f"Wrote {', '.join(files)} to {folder}"), soft_wrap=True)
