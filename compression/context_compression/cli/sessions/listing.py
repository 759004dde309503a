"""`sessions list`."""

from typing import Annotated, Any

import typer

from context_compression.cli.output import FAILURE, complain, say
from context_compression.cli.sessions import common
from context_compression.cli.sessions.common import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from context_compression.replay.labels import printable, short_number
from context_compression.sessions.log import SessionLog, listed_sessions
from context_compression.sessions.overview import overview

_ROW = "{:<12}  {:<16}  {:>5}  {:>6}  {:<12}  {}"
_GOAL_CHARS = 76


def list_sessions(
    thread: Annotated[str | None, typer.Argument(metavar="THREAD", help="List only this thread's sessions.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """List the sessions of every thread, newest first."""
    rows = []
    with common.opened(workspace) as store:
        sessions = listed_sessions(store, thread)
        for listed in sessions:
            try:
                log = SessionLog(listed.workspace, listed.id)
                common.warn_of_lost_lines(log)
                rows.append(overview(log))
            except common.READ_ERRORS as error:
                complain(str(error))
    if as_json:
        common.print_json(rows)
    elif sessions:
        _print(rows)
    else:
        of_thread = "" if thread is None else f" of thread {thread!r}"
        say(f"No sessions{of_thread} in {store.location}. Name another place with --workspace.")
    if len(rows) < len(sessions):
        raise typer.Exit(FAILURE)


def _print(rows: list[dict[str, Any]]) -> None:
    say(_ROW.format("Session", "Last step", "Steps", "Saved", "Layers 1/2/3", "Thread"), "bold")
    for row in rows:
        counts = row["compressions"]
        layers = "/".join(str(counts.get(layer, 0)) for layer in ("offload", "truncate", "summary"))
        others = counts.get("last_resort", 0) + counts.get("window", 0)
        layers += f" +{others}" if others else ""
        thread = (row["thread"] or "-") + (f" ({row['agent']})" if row["agent"] else "")
        when, saved = common.local_time(row["updated"]), short_number(row["tokens_saved"])
        say(printable(_ROW.format(row["id"], when, row["steps"], saved, layers, thread)))
        say(f"  {'(goal not recorded)' if row['goal'] is None else row['goal'][:_GOAL_CHARS]}", "dim")
    say("\nSaved: tokens not sent. Layers 1/2/3: offloaded results, batches of shortened rounds, summaries.", "dim")
    if any(row["goal"] is None for row in rows):
        say('A goal is known once something was archived, or from the start with record="all".', "dim")
