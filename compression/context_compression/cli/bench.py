"""`context-compression bench`: its options and its output."""

import json
import math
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
from context_compression.cli.tables import print_sessions, print_totals
from context_compression.replay.labels import printable
from context_compression.replay.metrics import LIMITS_NOTE, Outcome, metrics
from context_compression.replay.report import session_report, to_csv
from context_compression.replay.results import Curve, Prices
from context_compression.replay.svg import chart

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz")


def bench(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE_OR_DIR...", help="Recorded sessions.")],
    window: Annotated[int, typer.Option(min=1, help="The model's input limit, in tokens.")] = 128_000,
    trigger: Annotated[str, typer.Option(help="A fraction of the window, or a number of tokens.")] = "0.85",
    preset: Annotated[str, typer.Option(help="balanced or economy.")] = "balanced",
    cache_read: Annotated[float, typer.Option(min=0, help="Relative price of a cached token.")] = 0.1,
    cache_write: Annotated[float, typer.Option(min=0, help="Relative price of any other.")] = 1.25,
    curves: Annotated[int, typer.Option(min=0, help="Draw this many of the longest sessions.")] = 3,
    out: Annotated[Path | None, typer.Option(help="Write bench.json, bench.csv and bench.svg here.")] = None,
    workspace: Annotated[str | None, typer.Option(help="Keep what the replays store here.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Replay recorded sessions and measure tokens, cost and retention.

    Reads OpenAI or LangChain messages, as JSON or JSON Lines, gzipped or not. No model is called.
    """
    files = _find_files(paths)
    options: dict[str, Any] = {"trigger": _parse_trigger(trigger), "preset": preset}
    if not math.isfinite(cache_read + cache_write):
        stop("--cache-read and --cache-write take finite numbers", WRONG_CALL)
    prices = Prices(cache_read, cache_write)

    from context_compression.cli.bench_run import Bench
    from workspace_fs import WorkspaceError

    with ExitStack() as cleanup:
        if workspace is None:
            workspace = cleanup.enter_context(TemporaryDirectory(prefix="context-compression-"))
        with stop_on(ValueError, WorkspaceError, code=WRONG_CALL):
            runner = Bench(workspace, window, options)
        if out:
            with stop_on(OSError, code=WRONG_CALL):
                out.mkdir(parents=True, exist_ok=True)
        runner.replay_files(files)

    report: dict[str, Any] = {
        "settings": {"window": window, **options, "prices": asdict(prices)},
        "exact_tokens": runner.counter.exact,
        "note": LIMITS_NOTE,
        "total": metrics(runner.outcomes, prices),
        "sessions": [session_report(outcome, prices) for outcome in runner.outcomes],
        "unreadable": runner.unreadable,
    }
    drawn = [_curve(outcome, window, options["trigger"]) for outcome in runner.outcomes]
    drawn.sort(key=lambda curve: max(curve.uncompressed, default=0), reverse=True)
    if as_json:
        typer.echo(json.dumps(report))
    elif drawn:
        _print_report(report, drawn[:curves])
    if out and drawn:
        with stop_on(OSError, code=FAILURE):
            _write_report(report, drawn, out)
    if runner.failed:
        raise typer.Exit(FAILURE)


def _find_files(paths: list[Path]) -> list[Path]:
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


def _curve(outcome: Outcome, window: int, trigger: int | float) -> Curve:
    return Curve(
        title=outcome.name,
        tokens=[call.tokens for call in outcome.run.calls],
        edits=outcome.run.edits,
        window=window,
        trigger=trigger if isinstance(trigger, int) else int(trigger * window),
        uncompressed=[call.tokens for call in outcome.baseline.calls],
    )


def _describe(report: dict[str, Any]) -> str:
    settings = "Window {window:,} tokens, trigger {trigger:,}, preset {preset}.".format(**report["settings"])
    return settings if report["exact_tokens"] else f"{settings} {output.ESTIMATE_NOTE}"


def _print_report(report: dict[str, Any], curves: list[Curve]) -> None:
    for curve in curves:
        print_curve(curve)
    if len(report["sessions"]) > 1:
        print_sessions(report["sessions"])
    print_totals(report["total"])
    output.out.print(f"{_describe(report)} Cost is in uncached input tokens. {LIMITS_NOTE}", style="dim")


def _write_report(report: dict[str, Any], curves: list[Curve], folder: Path) -> None:
    files = {
        "bench.json": json.dumps(report, indent=1),
        "bench.csv": to_csv(report["sessions"]),
        "bench.svg": chart(curves, _describe(report)),
    }
    for name, text in files.items():
        (folder / name).write_bytes(text.encode(errors="backslashreplace"))
    output.err.print(printable(f"Wrote {', '.join(files)} to {folder}"), soft_wrap=True)
