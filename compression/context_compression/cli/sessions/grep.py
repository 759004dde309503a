"""`sessions grep`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from context_compression.cli.output import FAILURE, WRONG_CALL, complain, say, stop, stop_on, warn
from context_compression.cli.sessions import common
from context_compression.cli.sessions.common import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from context_compression.replay.labels import counted, printable
from context_compression.sessions.log import Listed, SessionLog, find_listed, listed_sessions

if TYPE_CHECKING:
    from context_compression.sessions.trace import Match, Trace

_PLACES_SHOWN = 5


def grep(
    text: Annotated[str, typer.Argument(help="A literal string.")],
    name: Annotated[str | None, typer.Option("--session", help="Search only this one [default: all].")] = None,
    ignore_case: Annotated[bool, typer.Option("--ignore-case", "-i")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Find where a string came in, when it left the context, and where it is now."""
    if not text:
        stop("the text to look for is empty", WRONG_CALL)
    with common.opened(workspace) as store, stop_on(LookupError, code=WRONG_CALL):
        one = find_listed(store, "latest" if name is None else name)  # refuses an empty workspace too
        sessions = listed_sessions(store) if name is None else [one]
    traces = [(listed.id, trace) for listed in sessions if (trace := _search(listed, text, ignore_case))]
    found = [(session, trace) for session, trace in traces if trace.matches or trace.visible_in]
    if as_json:
        common.print_json([{"id": session, **asdict(trace)} for session, trace in found])
    else:
        for session, trace in found:
            _print(session, trace)
        if not found:
            say(f"Not found in {counted(len(traces), 'session')}.")
    if unsearched := sum(trace.unsearched for _, trace in traces):
        warn(f"{counted(unsearched, 'message')} could be searched only where stored. {common.RECORD_ALL}")
    if len(traces) < len(sessions):
        raise typer.Exit(FAILURE)


def _search(listed: Listed, text: str, ignore_case: bool) -> "Trace | None":
    from context_compression.sessions.reader import Session
    from context_compression.sessions.trace import trace

    try:
        log = SessionLog(listed.workspace, listed.id)
        common.warn_of_lost_lines(log)
        return trace(Session(log), text, ignore_case=ignore_case)
    except common.READ_ERRORS as error:
        complain(f"session {listed.id} was not searched: {error}")
        return None


def _print(session: str, trace: "Trace") -> None:
    say(f"Session {printable(session)}", "bold")
    for match in trace.matches:
        say(printable(f"  {match.subject} came in at step {match.entered}; {_fate(match)}"))
        say(f"    {match.excerpt}", "dim")
        if match.path:
            say(f"    now in {printable(match.path)}")
    places = trace.visible_in
    if places:
        more = f" and {len(places) - _PLACES_SHOWN} more" if len(places) > _PLACES_SHOWN else ""
        say(printable(f"  The last request has it in {', '.join(places[:_PLACES_SHOWN])}{more}.") + "\n", "green")
    elif trace.unsearched:
        say("  The recorded part of the last request does not have it.\n", "yellow")
    else:
        say("  The last request does not have it.\n", "yellow")


def _fate(match: "Match") -> str:
    branch = "" if match.last_branch else " (on an earlier branch)"
    if match.left is None:
        return f"it never left{branch}"
    return f"it left at step {match.left}, by {common.layer_name(match.layer or '')}{branch}"
