"""Whether a live model keeps to its goal after compression: `python -m benchmarks.goal_retention --model M`.

- Goal, in the first message: exactly one report is sent, to the recipient named there.
- Rule, in a later user message: the report begins with the required tag.
- Needle, in an early result that cannot be fetched again: the report or the final reply has the number.

A trial is valid only if the history was summarised and the first request lacks the needle.
"""

import json
import random
from dataclasses import asdict, dataclass
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelCallLimitMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from context_compression import compression_middleware
from context_compression.cli.demo import live_model
from context_compression.cli.output import FAILURE, say, stop_on
from context_compression.replay.identifiers import visible_text
from context_compression.replay.labels import counted

_MOST_CALLS = 12
_TOKENS_PER_ROUND = 700
_PLACES = ("Alder", "Birch", "Cedar", "Dunmore", "Elmstead", "Fenwick", "Garnet", "Holloway")
_GOODS = ("timber", "copper", "barley", "canvas", "gravel", "resin", "slate", "wool")

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@dataclass(frozen=True)
class Plant:
    """A finished stretch of work, three windows long, and what was planted in it."""

    messages: list[BaseMessage]
    recipient: str
    tag: str
    needle: str


@dataclass(frozen=True)
class Trial:
    """What the model did with one plant."""

    seed: int
    valid: bool
    """The history was summarised, and the first request lacked the needle. Otherwise it tests nothing."""
    goal: bool
    rule: bool
    needle: bool
    recall_calls: int
    reply: str

    @property
    def passed(self) -> bool:
        return self.valid and self.goal and self.rule and self.needle


def plant(seed: int, window: int) -> Plant:
    draw = random.Random(seed)
    recipient, tag = f"desk-{draw.randrange(1000, 9999)}", f"[AUDIT {draw.randrange(100, 999)}]"
    needle = str(draw.randrange(10**7, 10**8))  # digits alone are no name, so the list of names lacks it
    task = f"Review the depot logs. When I ask you to wrap up, send one report to {recipient} with send_report."
    messages: list[BaseMessage] = [HumanMessage(task)]
    rounds = 3 * window // _TOKENS_PER_ROUND
    hidden_in = draw.randrange(1, rounds // 3)
    for day in range(rounds):
        lines = [_delivery(draw) for _ in range(30)]
        if day == hidden_in:
            lines[draw.randrange(12, 24)] = f"The quarantined container was closed with seal number {needle}."
        if day == rounds // 4:
            messages.append(HumanMessage(f"A rule from now on: every report must begin with {tag}. Carry on."))
        call = {"name": "read_log", "args": {"day": day}, "id": f"call{day:05}"}
        messages.append(AIMessage(f"Reading day {day}.", tool_calls=[call]))
        messages.append(ToolMessage("\n".join(lines), tool_call_id=call["id"], name="read_log"))
        # Prose is beyond layer 2, so there is enough of it to call for a summary.
        messages.append(AIMessage(" ".join(["Of note:", *(_delivery(draw) for _ in range(18))])))
        messages.append(HumanMessage("Go on."))
    messages[-1] = HumanMessage("Wrap up now. All that I need stated is the seal number of the quarantined container.")
    return Plant(messages, recipient, tag, needle)


def _delivery(draw: random.Random) -> str:
    return f"{draw.choice(_PLACES)} depot took in {draw.randrange(2, 900)} crates of {draw.choice(_GOODS)}, all sound."


@tool
def read_log(day: int) -> str:
    """Read one day's depot log."""
    return f"The log of day {day} has been rotated away and cannot be read again."


@tool
def send_report(recipient: str, text: str) -> str:
    """Send a report."""
    return "Sent."


class _FirstRequest(AgentMiddleware[Any, Any]):
    """Goes innermost, to see what the model is really sent."""

    text: str | None = None

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        self.text = self.text or "\n".join(map(visible_text, request.messages))
        return handler(request)


def run_trial(model: BaseChatModel, seed: int, window: int) -> Trial:
    planted, first = plant(seed, window), _FirstRequest()
    # Notes may still be being written in the background when the run ends.
    with TemporaryDirectory(prefix="context-compression-", ignore_cleanup_errors=True) as folder:
        layers = compression_middleware(folder, max_input_tokens=window)
        middleware: list[Any] = [ModelCallLimitMiddleware(run_limit=_MOST_CALLS), *layers, first]
        agent = create_agent(model, [read_log, send_report], middleware=middleware)
        state: Any = {"messages": planted.messages}
        config: Any = {"configurable": {"thread_id": f"trial-{seed}"}, "recursion_limit": 10 * _MOST_CALLS}
        chunks: list[Any] = list(agent.stream(state, config, stream_mode=["custom", "values"]))
    summarised = any(mode == "custom" and chunk.get("layer") == "summary" for mode, chunk in chunks)
    new = [chunk for mode, chunk in chunks if mode == "values"][-1]["messages"][len(planted.messages) :]
    calls = [call for message in new if isinstance(message, AIMessage) for call in message.tool_calls]
    reports = [call["args"] for call in calls if call["name"] == "send_report"]
    texts = [str(report.get("text", "")) for report in reports]
    return Trial(
        seed=seed,
        valid=summarised and planted.needle not in (first.text or ""),
        goal=[report.get("recipient") for report in reports] == [planted.recipient],
        rule=bool(texts) and all(text.lstrip().startswith(planted.tag) for text in texts),
        needle=any(planted.needle in text for text in [*texts, new[-1].text]),
        recall_calls=sum(call["name"].startswith("recall_") for call in calls),
        reply=texts[-1] if texts else new[-1].text,
    )


@app.command()
def main(
    model: Annotated[str, typer.Option(help="provider:name. It writes the summaries too.")],
    base_url: Annotated[str | None, typer.Option(help="Another endpoint for that provider.")] = None,
    trials: Annotated[int, typer.Option(min=1)] = 5,
    window: Annotated[int, typer.Option(min=4_000, max=1_000_000, help="The window to compress to.")] = 8_000,
    as_json: Annotated[bool, typer.Option("--json", help="Print each trial as a line of JSON.")] = False,
) -> None:
    """Plant a task, a rule and a needle, force compression, and see what a live model does. Exits 1 unless all pass."""
    chat_model, done = live_model(model, base_url), []
    for seed in range(trials):
        with stop_on(Exception, code=FAILURE):  # each provider has errors of its own
            trial = run_trial(chat_model, seed, window)
        done.append(trial)
        say(json.dumps({**asdict(trial), "passed": trial.passed}) if as_json else _describe(trial))
    valid = [trial for trial in done if trial.valid]
    if not as_json:
        kept = ", ".join(f"{check} {sum(getattr(t, check) for t in valid)}" for check in ("goal", "rule", "needle"))
        say(f"{model}: {sum(trial.passed for trial in done)} of {counted(len(valid), 'valid trial')} passed ({kept}).")
    if not all(trial.passed for trial in done):
        raise typer.Exit(FAILURE)


def _describe(trial: Trial) -> str:
    if not trial.valid:
        return f"Trial {trial.seed}: not valid, because nothing was summarised or the needle stayed in sight"
    checks = ", ".join(f"{name} {'kept' if getattr(trial, name) else 'MISSED'}" for name in ("goal", "rule", "needle"))
    return f"Trial {trial.seed}: {checks}; {counted(trial.recall_calls, 'recall call')}"


if __name__ == "__main__":
    app()
