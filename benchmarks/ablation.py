"""What the list of names buys: `python -m benchmarks.ablation DIR --out OUT`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.markdown import page, ratio, table
from benchmarks.records import Results
from benchmarks.runner import Jobs, find_sessions, load_results, make_folder, new_app, replay_all
from benchmarks.subjects import PRESETS, SUBJECTS, ours
from context_compression.cli.output import WRONG_CALL, stop
from context_compression.replay.comparison import completed, cost_ratio, share
from context_compression.replay.labels import percent, short_number

VARIANTS = {
    "balanced": SUBJECTS["balanced"],
    "no-ledger": ours("no list of names", ledger_share=0.0),
    "small-ledger": ours("list of names at 4%", ledger_share=0.04),
}

app = new_app()


@app.command()
def main(
    out: Annotated[Path, typer.Option(help="A folder for ablation.json and ablation.md.")],
    paths: Annotated[list[Path] | None, typer.Argument(metavar="FILE_OR_DIR", help="Recorded sessions.")] = None,
    window: Annotated[int, typer.Option(min=1_000, help="For the variants of balanced.")] = 32_000,
    economy_window: Annotated[int, typer.Option(min=1_000, help="For economy against balanced.")] = 128_000,
    jobs: Jobs = 1,
    redraw: Annotated[bool, typer.Option("--redraw", help="Replay nothing: read OUT/ablation.json.")] = False,
) -> None:
    """Replay the sessions that outgrow the window, changing one thing at a time."""
    if redraw == bool(paths):
        stop("give either recorded sessions or --redraw", WRONG_CALL)
    if paths:
        sessions = find_sessions(paths)
        make_folder(out)
        plan = {window: dict(VARIANTS)}
        plan.setdefault(economy_window, {}).update({key: SUBJECTS[key] for key in PRESETS})
        results = replay_all(sessions, plan, jobs, search=False)
        results.save(out / "ablation.json")
    else:
        results = load_results(out / "ablation.json")
    text = report(results)
    (out / "ablation.md").write_text(text, "utf-8")
    typer.echo(text)


def report(results: Results) -> str:
    headings = ("Window", "Variant", "Completed", "Cost ÷ balanced", "Far recall", "Batches", "Summaries")
    return page(results, table(headings, _rows(results)))


def _rows(results: Results) -> Iterator[list[object]]:
    for window in results.windows:
        for key in results.subjects(window):
            records = results.of(key, window)
            layers = [layer for record in completed(records) for _, layer in record.edits]
            yield [
                short_number(window),
                (SUBJECTS | VARIANTS)[key].label,
                f"{len(completed(records))} of {len(records)}",
                ratio(cost_ratio(records, results.of("balanced", window))),
                percent(share(records, "far_recall")),
                layers.count("truncate"),
                layers.count("summary"),
            ]


if __name__ == "__main__":
    app()
