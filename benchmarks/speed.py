"""Time and memory: `python -m benchmarks.speed PART`. `--help` lists the parts."""

import gc
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolCall
from langsmith import tracing_context

from benchmarks.hooks import Driver, FixedNotes, Result, in_a_graph
from benchmarks.markdown import table
from benchmarks.records import Record, describe_machine, overhead_ms
from benchmarks.runner import Paths, counter, find_sessions, new_app, new_processes, replay_one
from benchmarks.subjects import PRESETS, SUBJECTS
from benchmarks.wait import SLOWER, measure_waiting
from context_compression import compression_middleware
from context_compression.cli.output import ESTIMATE_NOTE, FAILURE, stop
from context_compression.core.messages import count_message
from context_compression.engine.clock import using_clock
from context_compression.replay.clock import RecordedClock
from context_compression.replay.labels import decimal, printable
from context_compression.sessions.offloads import offloaded_to

Window = Annotated[int, typer.Option(min=4_000)]
Repeats = Annotated[int, typer.Option(min=1, help="The median of this many runs is reported.")]
Calls = Annotated[int, typer.Option(min=30)]

_MB = 1_000_000
_PARTS = 10

app = new_app(no_args_is_help=True)


@app.callback()
def _say_where() -> None:
    """Time and memory. Run it on an idle machine."""
    typer.echo(f"Measured with {describe_machine()}. {'' if counter().exact else ESTIMATE_NOTE}")


@app.command()
def overhead(
    paths: Paths,
    window: Window = 32_000,
    every: Annotated[int, typer.Option(min=1, help="Take every nth session that outgrows the window, by name.")] = 1,
    repeats: Repeats = 3,
) -> None:
    """Overhead per step, beside deepagents."""
    long_enough = [
        session
        for session in find_sessions(paths)
        if sum(count_message(message, counter()) for message in session.read().messages) > window
    ]
    sessions, keys = long_enough[::every], ["deepagents", "balanced"]
    times: dict[str, list[float]] = {key: [] for key in keys}
    records: list[Record] = []
    for _ in range(repeats):
        keys.reverse()  # neither always runs first
        work = partial(replay_one, plan={window: {key: SUBJECTS[key] for key in keys}}, search=False)
        with new_processes(1) as pool:  # a repeat must not find its caches filled by the last
            records = [record for found in pool.map(work, sessions) for record in found]
        failed = {record.session for record in records if record.error}
        if not (records := [record for record in records if record.session not in failed]):
            stop(f"no session outgrows {window:,} tokens and is completed by both subjects", FAILURE)
        for key in keys:
            times[key].append(overhead_ms(record for record in records if record.subject == key) or 0.0)
    theirs = median(times["deepagents"])
    rows = (
        [key, ", ".join(map(decimal, runs)), decimal(median(runs)), decimal(median(runs) / theirs)]
        for key, runs in times.items()
    )
    names = printable(", ".join(dict.fromkeys(record.session for record in records)))
    note = f"{sum(len(record.tokens) for record in records) // 2:,} steps in a window of {window:,}: {names}."
    _show(table(("Subject", "Runs, ms a step", "Median", "÷ deepagents"), rows), note)


@app.command()
def long(calls: Calls = 5_000, window: Window = 32_000, repeats: Repeats = 3) -> None:
    """Whether a step costs more late in a long session than early."""
    part, rows = calls // _PARTS, []
    for prune in (False, True):
        runs = [_drive(partial(_time_calls, calls=calls), window, prune_state=prune) for _ in range(repeats)]
        early = [1000 * mean(seconds[part : 2 * part]) for seconds, _ in runs]
        late = [1000 * mean(seconds[-part:]) for seconds, _ in runs]
        growth = median(after / before for before, after in zip(early, late, strict=True))
        rows.append([prune, *map(decimal, (median(early), median(late), growth)), runs[0][1]])
    headings = ("prune_state", f"Steps {part:,} to {2 * part:,}, ms", f"Last {part:,}, ms", "Ratio", "Summaries")
    _show(table(headings, rows, 1), "The time inside our model and tool hooks only, without LangGraph's or a model's.")


def _time_calls(driver: Driver, calls: int) -> tuple[list[float], int]:
    return [driver.step(number) for number in range(calls)], driver.summaries


@app.command()
def memory(calls: Calls = 5_000, window: Window = 32_000) -> None:
    """Memory over a long session."""
    part = calls // _PARTS
    # The pruned run goes first, so that it is the one charged for filling process-wide caches.
    pruned, kept = (_drive(partial(_peaks, part=part), window, prune_state=prune) for prune in (True, False))
    rows = ([f"{(n + 1) * part:,}", decimal(kept[n] / _MB), decimal(pruned[n] / _MB)] for n in range(_PARTS))
    note = "Peak Python allocations since the row before, the messages in state included."
    _show(table(("Steps", "Default, MB", "prune_state=True, MB"), rows, 0), note)


def _peaks(driver: Driver, part: int) -> list[int]:
    peaks = []
    with _tracing():
        for start in range(0, part * _PARTS, part):
            gc.collect()
            tracemalloc.reset_peak()
            for number in range(start, start + part):
                driver.step(number)
            peaks.append(tracemalloc.get_traced_memory()[1])
    return peaks


@app.command()
def threads(
    count: Annotated[int, typer.Option(min=_PARTS)] = 2_000,
    kilobytes: Annotated[int, typer.Option(min=1, help="The size of each thread's image.")] = 1_000,
) -> None:
    """Memory over many finished threads with media."""
    part, rows = count // _PARTS, []
    with TemporaryDirectory(prefix="context-compression-") as folder, tracing_context(enabled=False), _tracing():
        agent = create_agent(FixedNotes(), middleware=compression_middleware(folder, max_input_tokens=128_000))
        for number in range(1, part * _PARTS + 1):
            url = f"data:image/png;base64,{number:08}" + "A" * kilobytes * 1_000
            image = HumanMessage([{"type": "image_url", "image_url": {"url": url}}])
            agent.invoke({"messages": [image]}, {"configurable": {"thread_id": str(number)}})
            if number % part == 0:
                gc.collect()
                rows.append([f"{number:,}", decimal(tracemalloc.get_traced_memory()[0] / _MB)])
    _show(table(("Threads", "MB"), rows, 0), "Python allocations still held by one agent with no checkpointer.")


@app.command()
def offload(
    megabytes: Annotated[int, typer.Option(min=1, help="The smaller size; the other is ten times it.")] = 10,
    repeats: Repeats = 3,
) -> None:
    """Offloading a huge result to disk."""
    rows, times = [], []
    for size in (megabytes, 10 * megabytes):
        text = _build_log(size * _MB)
        times.append(median(_drive(partial(_offload, text=text), 128_000)[0] for _ in range(repeats)))
        with _tracing():  # apart from the timed runs, which tracing would slow
            extra = _drive(partial(_offload, text=text), 128_000)[1]
        rows.append([f"{size} MB", f"{times[-1]:.3f}", decimal(times[-1] / times[0]), decimal(extra / len(text))])
    note = "The result is an ASCII build log. Extra memory is the peak of Python allocations beyond the result itself."
    _show(table(("Result", "Seconds", "÷ the smaller", "Extra memory ÷ size"), rows, 1), note)


def _build_log(size: int) -> str:
    block = "".join(f"12:00:{n % 60:02} INFO compiled src/module_{n}.py in {n % 97} ms\n" for n in range(5_000))
    ending = "\nERROR: link failed\n"
    return (block * (size // len(block) + 1))[: size - len(ending)] + ending


def _offload(driver: Driver, text: str) -> tuple[float, int]:
    call = ToolCall(name="build", args={}, id="build")
    driver.call_model(AIMessage("", tool_calls=[call], id="reply"))
    seconds = driver.call_tool(call, text)
    if not offloaded_to(driver.messages[-1]):
        stop("the result was not offloaded; is the temporary folder full?", FAILURE)
    return seconds, tracemalloc.get_traced_memory()[1]


@app.command()
def wait(
    paths: Paths,
    window: Annotated[list[int] | None, typer.Option(min=4_000, help="Default: 32,000 and 128,000.")] = None,
    seconds: Annotated[float, typer.Option(min=0.01, help="How long a call of the agent's model takes.")] = 1.0,
    jobs: Annotated[int, typer.Option(min=1, help="Processes. They sleep for most of the time.")] = 4,
) -> None:
    """Time that the agent spends waiting for a slow summary model, beside deepagents."""
    sessions, windows, keys = find_sessions(paths), window or [32_000, 128_000], ("deepagents", *PRESETS)
    runs = list(product(sessions, windows, keys))
    waits: dict[tuple[int, str], list[float]] = defaultdict(list)
    with new_processes(jobs) as pool:
        results = list(pool.map(partial(measure_waiting, seconds=seconds), *zip(*runs, strict=True)))
    for (session, size, key), result in zip(runs, results, strict=True):
        if result.error:
            stop(f"{key} at {size:,} stopped in {session.name}: {result.error[:200]}", FAILURE)
        waits[size, key] += result.waits
    rows = []
    for size, key in product(windows, keys):
        own, theirs = waits[size, key], sum(waits[size, "deepagents"])
        ratio = decimal(sum(own) / theirs) if theirs else "n/a"
        rows.append([f"{size:,}", key, len(own), sum(each > seconds / 2 for each in own), f"{sum(own):.1f}", ratio])
    headings = ("Window", "Subject", "Summary calls", "Waited for", "Seconds waited", "÷ deepagents")
    note = f"The agent's model takes {seconds:g} s a call, and the summary model {SLOWER * seconds:g} s."
    _show(table(headings, rows), note)


@app.command(name="all")
def everything(paths: Paths) -> None:
    """Every part but `wait`, with its defaults."""
    overhead(paths)
    long()
    memory()
    threads()
    offload()


def _drive(work: Callable[[Driver], Result], window: int, **options: Any) -> Result:
    # Notes are taken at once, so that their work is timed and none outlives the folder.
    with TemporaryDirectory(prefix="context-compression-") as folder, using_clock(RecordedClock(())):
        return in_a_graph(lambda: work(Driver(Path(folder), window, **options)))


@contextmanager
def _tracing() -> Iterator[None]:
    gc.freeze()  # so that a collection looks only at what is made from here on
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()
        gc.unfreeze()


def _show(figures: str, note: str) -> None:
    typer.echo(f"\n{figures}\n\n{note}")


if __name__ == "__main__":
    app()
