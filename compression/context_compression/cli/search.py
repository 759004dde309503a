"""`context-compression search`: ranked search over every thread of a workspace."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any, cast

import typer

from context_compression.cli import ages
from context_compression.cli.output import WRONG_CALL, say, stop, stop_on
from context_compression.cli.sessions.common import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption, opened, print_json
from context_compression.replay.labels import printable
from workspace_fs import Hit, Workspace, WorkspaceError, open_workspace
from workspace_fs.search.query import Action, Moment, Query

_TIME_HELP = f"An ISO date or time, or an age such as {ages.EXAMPLES}."


def _option(help: str) -> Any:
    return typer.Option(help=help, show_default=False)


def search(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="Words or exact text. Without it, tool calls are listed.")
    ] = "",
    path: Annotated[str | None, _option("Only tool calls that named this project file or folder.")] = None,
    tool: Annotated[str | None, _option("Only this tool's calls and results.")] = None,
    action: Annotated[str | None, _option("Only calls that did this to a file: read, created or changed.")] = None,
    role: Annotated[str | None, _option("Only text from this role: user, assistant or tool.")] = None,
    since: Annotated[str | None, _option(_TIME_HELP)] = None,
    until: Annotated[str | None, _option(_TIME_HELP)] = None,
    related_to: Annotated[str | None, _option("Only what is linked to this stored file or project file.")] = None,
    thread: Annotated[str | None, _option("Only this thread.")] = None,
    limit: Annotated[int, typer.Option(help="The most hits to show.")] = 10,
    embeddings: Annotated[
        bool, typer.Option("--embeddings", help="Also search by meaning, with a local model.")
    ] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Search stored text and tool calls, in every thread."""
    from workspace_fs.search.excerpts import narrowed

    with stop_on(ValueError, code=WRONG_CALL):
        times = _moment("--since", since), _moment("--until", until)
        asked = Query(query, path, tool, cast(Action | None, action), role, *times, related_to, limit=limit)
        asked.scope()
    with opened(workspace) as store:
        with stop_on(WorkspaceError, code=WRONG_CALL):
            store = open_workspace(store, embeddings="local" if embeddings else None)
        areas = store.areas()
        if not areas:
            stop(f"{store.location} holds nothing. Give the agent's workspace with --workspace.", WRONG_CALL)
        hits = _best(areas if thread is None else [store.for_thread(thread)], asked)
    if as_json:
        print_json([{**asdict(hit), "time": hit.time.isoformat(), "area": area} for area, hit in hits])
        return
    for _, hit in hits:
        _show(narrowed(hit, query))
    if not hits:
        say("Nothing matches.")


def _moment(option: str, text: str | None) -> Moment | None:
    if text is None:
        return None
    if (then := ages.time_ago(text)) is not None:
        return datetime.fromtimestamp(then, UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{option} cannot be {text!r}. {_TIME_HELP}") from None


def _best(areas: list[Workspace], query: Query) -> list[tuple[str, Hit]]:
    """Scores are relative to an area's best hit, so areas are merged by how much of the query a hit holds."""
    from workspace_fs.search import engine
    from workspace_fs.search.terms import query_terms, terms_of

    terms = set(query_terms(query.text))

    def merit(hit: Hit) -> tuple[int, float, datetime]:
        held = len(terms.intersection(terms_of(hit.text))) if len(areas) > 1 else 0
        return held, hit.score, hit.time

    hits = [(area.area, hit) for area in areas for hit in engine.search(area, query, embed_all=True)]
    return sorted(hits, key=lambda pair: merit(pair[1]), reverse=True)[: query.limit]


def _show(hit: Hit) -> None:
    from workspace_fs.search.excerpts import origin

    whose = f"thread {hit.thread}" if hit.thread else hit.session and f"session {hit.session}"
    say(printable(", ".join(filter(None, (f"{hit.time.astimezone():%Y-%m-%d %H:%M}", whose, origin(hit))))), "bold")
    if hit.path:
        say(f"{hit.path} offset={hit.offset} start_char={hit.start_char}", "dim")
        say("".join(f"    {line}\n" for line in hit.text.strip().splitlines()))
