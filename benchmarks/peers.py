"""This package beside its peers: `python -m benchmarks.peers DIR --out OUT`.

With a window's sessions sorted by name, the first, third and so on are the tuning half, and the rest are held out.
A run's cost varies by about 0.02%, since the hashes in archive names take a few tokens more or fewer. In the charts, a
peer's cut is marked only where it called the summary model.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import charts
from benchmarks.headroom_peer import headroom
from benchmarks.markdown import page, ratio, table
from benchmarks.measure import measure
from benchmarks.records import LOW_READ, Record, Results, count, halves, overhead_ms
from benchmarks.runner import Jobs, Session, counter, find_sessions, load_results, make_folder, new_app, replay_all
from benchmarks.subjects import HEADROOM, LABELS, PRESETS, SUBJECTS, Subject, ours
from context_compression.cli.output import FAILURE, WRONG_CALL, stop, stop_on, warn
from context_compression.core.prices import Prices
from context_compression.replay.comparison import REFERENCE, SHARES, compare, completed, cost_ratio
from context_compression.replay.harness import Replay
from context_compression.replay.labels import decimal, percent, short_number

WINDOWS = (32_000, 128_000)
_HEADINGS = (
    "Completed",
    "Rejected",
    "Cost ÷ deepagents",
    f"At {LOW_READ}",
    "Re-reads of edits",
    "Task kept",
    "Said kept",
    "Far recall",
    "Overhead, ms",
)
_UNSEEN = {
    "unseen": "Not visible",
    "one_call_away": "One call away",
    "lost": "Lost",
    "word_and_stop": "Word + full stop",
    "name_and_stop": "Name + full stop",
}

app = new_app()


@app.command()
def main(
    out: Annotated[Path, typer.Option(help="A folder for peers.json, peers.md and the charts.")],
    paths: Annotated[list[Path] | None, typer.Argument(metavar="FILE_OR_DIR", help="Recorded sessions.")] = None,
    window: Annotated[list[int] | None, typer.Option(min=1_000, help="Repeatable. Default: 32000, 128000.")] = None,
    subjects: Annotated[str, typer.Option(help="Separated by commas.")] = ",".join(LABELS),
    headroom_python: Annotated[Path | None, typer.Option(help="The Python of an environment with headroom-ai.")] = None,
    jobs: Jobs = 1,
    redraw: Annotated[bool, typer.Option("--redraw", help="Replay nothing: read OUT/peers.json.")] = False,
) -> None:
    """Replay the sessions that outgrow each window under every subject."""
    if redraw == bool(paths):
        stop("give either recorded sessions or --redraw", WRONG_CALL)
    keys = [key.strip() for key in subjects.split(",")]
    if unknown := [key for key in keys if key not in LABELS]:
        stop(f"--subjects takes {', '.join(LABELS)}, not {unknown[0]!r}", WRONG_CALL)
    if paths:
        sessions = find_sessions(paths)
        make_folder(out)
        chosen = _choose(keys, headroom_python)
        with stop_on(OSError, code=FAILURE):
            results = replay_all(sessions, dict.fromkeys(window or WINDOWS, chosen), jobs)
        if "balanced" in chosen:
            results.sawtooth = _sawtooth(results, sessions)
        results.save(out / "peers.json")
    else:
        results = load_results(out / "peers.json")
    text = report(results)
    (out / "peers.md").write_text(text, "utf-8")
    typer.echo(text)
    charts.draw_all(results, out)


def _choose(keys: list[str], headroom_python: Path | None) -> dict[str, Subject]:
    known = SUBJECTS | ({HEADROOM: headroom(headroom_python)} if headroom_python else {})
    if not any(key in known for key in keys):
        stop("Headroom needs --headroom-python", WRONG_CALL)
    if any(key not in known for key in keys):
        warn("Headroom is left out: it needs --headroom-python")
    return {key: known[key] for key in keys if key in known}


def _sawtooth(results: Results, sessions: list[Session]) -> Record | None:
    """An early trigger in a large window, on the session with the largest request."""
    name = max(results.records, key=lambda record: max(record.tokens, default=0)).session
    session = next(session for session in sessions if session.name == name)
    subject = ours("balanced", trigger=charts.SAWTOOTH_TRIGGER)
    record = measure(Replay(session.read(), counter()), "balanced", subject, charts.SAWTOOTH_WINDOW, search=False)
    return record if any(layer != "offload" for _, layer in record.edits) else None


def report(results: Results) -> str:
    return page(
        results,
        table(("Window", "Subject", *_HEADINGS), _main_rows(results)),
        "Ratios and shares cover the sessions that the subject completed; cost covers those that deepagents "
        f"completed too, with a cached token at {Prices.cache_read} and then at {LOW_READ}. "
        "With no compression, and with Headroom, the window is not enforced, and Rejected counts the requests over it.",
        table(("Window", "Subject", *_HEADINGS), _half_rows(results)),
        table(("Window", "Subject", "Far names", *_UNSEEN.values()), _unseen_rows(results)),
        "Not visible = one call away + lost. The last two columns are parts of Not visible too.",
    )


def _main_rows(results: Results) -> Iterator[list[object]]:
    for window in results.windows:
        for key in results.subjects(window):
            records = results.of(key, window)
            figures = _figures(records, results.of(REFERENCE, window))
            if key == "none":
                figures[-1] = "-"
            if key in ("none", HEADROOM) and completed(records) == records:  # with no window, that is no feat
                figures[0] = "-"
            yield [short_number(window), LABELS[key], *figures]


def _half_rows(results: Results) -> Iterator[list[object]]:
    for window in results.windows:
        for key in (*PRESETS, REFERENCE):
            for half, records in halves(results.of(key, window)).items():
                if records:
                    yield [short_number(window), f"{key}, {half}", *_figures(records, results.of(REFERENCE, window))]


def _figures(records: list[Record], reference: list[Record]) -> list[object]:
    row = compare(records, reference)
    return [
        f"{row['completed']} of {row['sessions']}",
        row["rejected_requests"],
        ratio(row["cost_vs_deepagents"]),
        ratio(cost_ratio(records, reference, "cost_at_low_read")),
        f"{row['rereads']} of {row['file_edits']}",
        *(percent(row[name]) for name in SHARES),
        decimal(overhead_ms(records)),
    ]


def _unseen_rows(results: Results) -> Iterator[list[object]]:
    for window in results.windows:
        for key in results.subjects(window):
            if key == HEADROOM:  # it retrieves by hash, so a search for a name says nothing about it
                continue
            records = results.of(key, window)
            total = sum(record.far_recall.total for record in completed(records))
            yield [short_number(window), LABELS[key], total, *(count(records, name) for name in _UNSEEN)]


if __name__ == "__main__":
    app()
