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
    from context_compression.sessions.spans import Span
    from context_compression.sessions.trace import Trace

_FORMS = {"preview": "a preview or pointer", "notes": "the notes", "names": "the list of names"}


def grep(
    text: Annotated[str, typer.Argument(help="Literal text, not a pattern.")],
    name: Annotated[str | None, typer.Option("--session", help="Search only this one [default: all].")] = None,
    ignore_case: Annotated[bool, typer.Option("--ignore-case", "-i", help="Match upper and lower case alike.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Find the steps at which the model had a literal string, in what form, and where it is stored."""
    if not text:
        stop("the text to look for is empty", WRONG_CALL)
    with common.opened(workspace) as store, stop_on(LookupError, code=WRONG_CALL):
        one = find_listed(store, "latest" if name is None else name)  # refuses an empty workspace too
        sessions = listed_sessions(store) if name is None else [one]
    traces = [(listed.id, trace) for listed in sessions if (trace := _search(listed, text, ignore_case))]
    found = [(session, trace) for session, trace in traces if _has_match(trace)]
    if as_json:
        common.print_json([{"id": session, **asdict(trace)} for session, trace in found])
    else:
        for session, trace in found:
            _print(session, trace)
        if not found:
            is_near = not ignore_case and any(_matches_in_any_case(listed, text) for listed in sessions)
            say(f"Not found in {counted(len(traces), 'session')}.{' Add -i: it is there in another case.' * is_near}")
    if unsearched := sum(trace.unsearched for _, trace in traces):
        warn(f"{counted(unsearched, 'message')} could be searched only where stored. {common.RECORD_ALL}")
    if len(traces) < len(sessions) or any(trace.problems for _, trace in traces):
        raise typer.Exit(FAILURE)


def _search(listed: Listed, text: str, ignore_case: bool) -> "Trace | None":
    from context_compression.sessions.reader import Session
    from context_compression.sessions.trace import trace

    try:
        log = SessionLog(listed.workspace, listed.id)
        common.warn_of_lost_lines(log)
        found = trace(session := Session(log), text, ignore_case=ignore_case)
    except common.READ_ERRORS as error:
        complain(f"session {listed.id} was not searched: {error}")
        return None
    for problem in found.problems:
        complain(f"session {listed.id} was searched only in part: {problem}")
    for lost in dict.fromkeys(map(str, session.lost_archives)):
        warn(lost)
    return found


def _matches_in_any_case(listed: Listed, text: str) -> bool:
    from context_compression.sessions.reader import Session
    from context_compression.sessions.trace import trace

    try:
        return _has_match(trace(Session(SessionLog(listed.workspace, listed.id)), text, ignore_case=True))
    except common.READ_ERRORS:  # the first search has named it
        return False


def _has_match(trace: "Trace") -> bool:
    return bool(trace.spans or trace.stored or trace.matches)


def _print(session: str, trace: "Trace") -> None:
    say(f"Session {printable(session)}", "bold")
    for span in trace.spans:
        first, last = span.first_step, span.last_step
        steps = f"Step {first}" if first == last else f"Steps {first}-{last}"
        say(printable(f"  {steps}: {_form(span)}{_cause(span)}"), "green" if span.forms == ["whole"] else "yellow")
    if not trace.spans:
        say(f"  No {'recorded ' if trace.unsearched else ''}request had it.", "yellow")
    for file in trace.stored:
        say(printable(f"  Stored at step {file.step} by {common.layer_name(file.layer)}, in {file.path}"))
    for match in trace.matches:
        branch = "" if match.last_branch else ", on an earlier branch"
        say(printable(f"  In {match.subject}, which came in at step {match.entered}{branch}:"))
        say(f"    {match.excerpt}", "dim")
    say()


def _form(span: "Span") -> str:
    if span.forms == ["whole"]:
        return f"whole, first in {span.subject}"
    if not span.forms:
        return "not sent" if span.recorded else "not in the recorded text"
    return (
        f"only in {' and '.join(_FORMS[form] for form in span.forms)}{'' if span.recorded else ', as far as recorded'}"
    )


def _cause(span: "Span") -> str:
    if span.forked:
        return " (on another branch)"
    return f" (after {common.layer_name(span.layer)})" if span.layer else ""
