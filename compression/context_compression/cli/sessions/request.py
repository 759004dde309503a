"""`sessions request`."""

import difflib
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from context_compression.cli.output import WRONG_CALL, say, stop, stop_on
from context_compression.cli.sessions import common
from context_compression.cli.sessions.common import DEFAULT_WORKSPACE, JsonOption, SessionId, WorkspaceOption
from context_compression.replay.labels import counted, printable
from context_compression.sessions.log import Step

if TYPE_CHECKING:
    from context_compression.sessions.changes import Change
    from context_compression.sessions.reader import Session

_DIFF_LINES = 12
_LINE_CHARS = 200
_COLOURS = {"-": "red", "+": "green"}


def request(
    name: SessionId,
    number: Annotated[str, typer.Argument(metavar="STEP", help="A model call: its number, from 1, or 'latest'.")],
    diff: Annotated[bool, typer.Option("--diff", help="Show what compression changed just before it.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Print exactly what the model was sent at a step."""
    if number != "latest" and not number.isdecimal():
        stop(f"STEP is a number from 1, or 'latest', not {number!r}", WRONG_CALL)
    with common.reading(workspace, name) as session:
        with stop_on(LookupError, ValueError, code=WRONG_CALL):
            step = session.step(len(session.log.steps) if number == "latest" else int(number))
        (_print_changes if diff else _print_request)(session, step, as_json)


def _print_request(session: "Session", step: Step, as_json: bool) -> None:
    from context_compression.core.messages import role_of
    from context_compression.sessions.codec import encode_message
    from context_compression.sessions.plain import plain_text

    messages, tools = session.request(step), session.tools(step)
    if as_json:
        facts = {"id": session.log.id, "step": step.number, "model": step.model, "tokens": step.tokens}
        common.print_json(
            {**facts, "error": step.error, "messages": list(map(encode_message, messages)), "tools": tools}
        )
        return
    _print_heading(step)
    say(f"{counted(len(tools), 'tool schema')} of {step.schema_tokens:,} tokens; --json has them.", "dim")
    for message in messages:
        say(f"\n--- {printable(' '.join(filter(None, [role_of(message), message.name])))} ---", "bold")
        say(plain_text(message))


def _print_changes(session: "Session", step: Step, as_json: bool) -> None:
    from context_compression.sessions.changes import changes

    found = changes(session, step)
    if as_json:
        common.print_json(list(map(asdict, found)))
        return
    _print_heading(step)
    for edit in step.edits:
        say(printable(common.describe_edit(edit)), "yellow")
    for change in found:
        _print_change(change)
    if not found:
        steps = ", ".join(str(other.number) for other in session.log.steps if other.edits)
        say(f"Nothing was compressed for this step. Steps with a compression: {steps or 'none'}.")
    if any(None in (change.before, change.after) for change in found):
        say(f"\nSome of this text was not recorded. {common.RECORD_ALL}", "yellow")


def _print_heading(step: Step) -> None:
    outcome = f"; the call failed with {step.error}" if step.error else ""
    say(printable(f"Step {step.number}: {step.tokens:,} of {step.window:,} tokens to {step.model}{outcome}"), "bold")


def _print_change(change: "Change") -> None:
    place = f" to {', '.join(change.paths)}" if change.paths else ""
    say("\n" + printable(f"{change.subject}: {change.action}{place}"), "bold")
    before, after = (text.split("\n") if text else [] for text in (change.before, change.after))
    lines = list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]
    for sign, colour in _COLOURS.items():
        signed = [line for line in lines if line.startswith(sign)]
        # What came in is short and new. What went out can be any length, and is stored.
        shown = signed if sign == "+" else [line[:_LINE_CHARS] for line in signed[:_DIFF_LINES]]
        for line in shown:
            say(line, colour)
        if shown != signed:
            say(f"  ... of {counted(len(signed), 'line')} in all; --json has every character", "dim")
