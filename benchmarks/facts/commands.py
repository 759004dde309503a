"""The commands: replay, judge and report."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from typing import Annotated

import typer
from langchain_core.language_models import BaseChatModel

from benchmarks.facts.capture import capture, read_session
from benchmarks.facts.files import Request, load_probes, load_requests, write
from benchmarks.facts.judge import judge, saved_scores
from benchmarks.facts.relay import Relay, session_relay
from benchmarks.facts.report import Result, markdown
from benchmarks.runner import counter, make_folder, new_app
from benchmarks.subjects import SUBJECTS
from context_compression.cli.demo import live_model
from context_compression.cli.output import ESTIMATE_NOTE, FAILURE, WRONG_CALL, complain, say, stop, stop_on, warn
from context_compression.replay.labels import counted

_CALLS_AT_ONCE = 4  # to a provider; a relay gets all of them

Probes = Annotated[Path, typer.Argument(metavar="PROBES", help="A folder with a file of probes for each session.")]
Out = Annotated[Path, typer.Option(help="The folder for requests and scores. Use one for each window.")]
Model = Annotated[str | None, typer.Option(help="provider:name")]
RelayFolder = Annotated[Path | None, typer.Option(help="In place of --model: a folder for prompt and answer files.")]

app = new_app(help="Measure how many facts are still in the request after compression.")


@app.command("replay")
def replay_sessions(
    folder: Probes,
    out: Out,
    subject: Annotated[list[str], typer.Option(help=f"Repeat for several: {', '.join(SUBJECTS)}.")],
    session: Annotated[list[str] | None, typer.Option(help="Only this session. Repeat for several.")] = None,
    to_end: Annotated[list[str] | None, typer.Option(help="Also save this session's last request. Repeatable.")] = None,
    window: Annotated[int, typer.Option(min=1_000)] = 32_000,
    model: Model = None,
    relay: RelayFolder = None,
) -> None:
    """Replay each session up to its probes' step, and save that request.

    A probe file's "session" is relative to the parent of PROBES, its "call" counts from 1, and a probe's "kind" is
    finding, instruction, decision or change. No re-reads are made, since the probes are tied to the recorded steps.
    """
    chosen, ends = _model_or_relay(model, relay), to_end or []
    with stop_on(OSError, ValueError, code=WRONG_CALL):
        probes = load_probes(folder)
        names = [*(session or probes), *ends]
        for given, known in ((subject, list(SUBJECTS)), (names, list(probes))):
            if unknown := [name for name in given if name not in known]:
                raise ValueError(f"{unknown[0]} is not one of {', '.join(known)}")
        transcripts = {name: read_session(probes[name]) for name in names}
    make_folder(out)
    if not counter().exact:
        warn(ESTIMATE_NOTE)

    def replay_one(job: tuple[str, str]) -> bool:
        key, name = job
        with session_relay(chosen / key / name) if isinstance(chosen, Path) else nullcontext(chosen) as summary_model:
            requests = capture(
                key, name, transcripts[name], probes[name].call, window=window, model=summary_model, to_end=name in ends
            )
            for request in requests:
                request.save(out)
                _announce(request)
        return not any(request.error for request in requests)

    jobs = list(product(dict.fromkeys(subject), transcripts))
    with stop_on(OSError, code=FAILURE), ThreadPoolExecutor(len(jobs) if relay else _CALLS_AT_ONCE) as pool:
        reached = list(pool.map(replay_one, jobs))
    if not all(reached):
        raise typer.Exit(FAILURE)


@app.command("judge")
def judge_requests(folder: Probes, out: Out, model: Model = None, relay: RelayFolder = None) -> None:
    """Judge the saved requests that have no scores yet, then report."""
    chosen = _model_or_relay(model, relay)
    judge_model = Relay(folder=chosen / "judge", numbered=False) if isinstance(chosen, Path) else chosen
    with stop_on(OSError, ValueError, code=WRONG_CALL):
        probes = load_probes(folder)
        requests = [request for request in load_requests(out, probes) if not request.error]
        waiting = [r for r in requests if saved_scores(out, r, probes[r.session].probes) is None]

    def judge_one(request: Request) -> bool:
        try:
            verdict = judge(judge_model, request, probes[request.session].probes)
            write(request.path(out, "scores.json"), verdict.model_dump_json(indent=1))
        except Exception as error:  # each provider has errors of its own
            complain(f"{request.label}: {error}")
            return False
        return True

    with ThreadPoolExecutor(len(waiting) if relay and waiting else _CALLS_AT_ONCE) as pool:
        judged = list(pool.map(judge_one, waiting))
    report(folder, out)
    if not all(judged):
        raise typer.Exit(FAILURE)


@app.command()
def report(folder: Probes, out: Out) -> None:
    """Print the tables, and write each probe's score to facts.json."""
    with stop_on(OSError, ValueError, code=WRONG_CALL):
        probes = load_probes(folder)
        results = [Result(r, saved_scores(out, r, probes[r.session].probes)) for r in load_requests(out, probes)]
        rows = [
            {**request.model_dump(exclude={"text"}), "scores": scores and [score.model_dump() for score in scores]}
            for request, scores in results
        ]
        write(out / "facts.json", json.dumps(rows, indent=1))
    say(markdown(results, list(probes)))


def _model_or_relay(model: str | None, relay: Path | None) -> BaseChatModel | Path:
    if model and not relay:
        return live_model(model, None)
    if relay and not model:
        make_folder(relay)
        return relay
    stop("give one of --model and --relay", WRONG_CALL)


def _announce(request: Request) -> None:
    if request.error:
        complain(f"{request.label}: {request.error}")
    else:
        say(f"{request.label}: {request.tokens:,} tokens, after {counted(request.summary_calls, 'summary call')}")
    for cause in dict.fromkeys(request.fallbacks):
        warn(f"{request.label}: a summary fell back to a digest: {cause}")
