"""`sessions verify` and `sessions prune`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from context_compression.cli import ages
from context_compression.cli.output import FAILURE, WRONG_CALL, say, stop, stop_on, warn
from context_compression.cli.sessions import common
from context_compression.cli.sessions.common import DEFAULT_WORKSPACE, JsonOption, WorkspaceOption
from context_compression.replay.labels import counted, printable, short_number
from context_compression.sessions.overview import timestamp
from workspace_fs.paths import CACHE

if TYPE_CHECKING:
    from context_compression.sessions.erasure import Erased
    from context_compression.sessions.retention import Plan


def verify(workspace: WorkspaceOption = DEFAULT_WORKSPACE, as_json: JsonOption = False) -> None:
    """Check that no stored file is damaged or missing.

    Exits with 1 if any is.
    """
    from context_compression.sessions.verify import verify as check

    with common.opened(workspace) as store:
        verdict = check(store)
    if not verdict.sessions and not verdict.files:
        stop(f"{store.location} holds nothing to verify. Name another place with --workspace.", WRONG_CALL)
    if as_json:
        common.print_json({"ok": not verdict.damage, **asdict(verdict)})
    else:
        for finding in verdict.warnings:
            warn(f"{finding.area}: {finding.path}: {finding.problem}")
        for finding in verdict.damage:
            say(printable(f"{finding.area}: {finding.path}: {finding.problem}"), "red")
        totals = (
            counted(verdict.sessions, "session"),
            counted(verdict.files, "file"),
            counted(verdict.pointers, "pointer"),
        )
        say(f"{', '.join(totals)}: {counted(len(verdict.damage), 'problem') if verdict.damage else 'no damage'}.")
    if verdict.damage:
        raise typer.Exit(FAILURE)


def prune(
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help=f"Sessions idle for this long, such as {ages.EXAMPLES}.")
    ] = None,
    thread: Annotated[str | None, typer.Option(help="The sessions of this thread.")] = None,
    thread_prefix: Annotated[
        str | None, typer.Option(help="Erase every trace of the threads whose ids start with this.")
    ] = None,
    erase: Annotated[
        bool, typer.Option("--erase", help="With --thread: also erase its private files and its id.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Delete without asking.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Delete sessions by age or thread.

    Stored files that only they refer to go with them. It shows what would go, and deletes only on confirmation or
    with --yes.

    Checkpoints are not deleted. To delete those too, see "Deleting sessions" in docs/sessions.md.
    """
    if erase or thread_prefix is not None:
        if older_than is not None:
            stop("--thread-prefix and --erase remove whole threads, so they take no --older-than", WRONG_CALL)
        _erase(workspace, thread, thread_prefix, yes=yes, as_json=as_json)
        return
    if older_than is None and thread is None:
        stop("say what to delete, with --older-than, --thread or both, or with --thread-prefix", WRONG_CALL)
    before = None if older_than is None else _cutoff(older_than)
    from context_compression.sessions.retention import plan_prune
    from context_compression.sessions.thread_ids import thread_of

    with common.opened(workspace) as store:
        plan = plan_prune(store, before=before, thread=thread)
        if not plan.files and not store.areas():
            warn(f"{store.location} holds nothing. Name another place with --workspace.")
        elif thread is not None and not store.for_thread(thread).list(CACHE):
            warn(f"{store.location} has no thread with that id")
        threads = {listed.workspace.area: thread_of(listed.workspace) for listed in plan.sessions}
        if not as_json:
            _print(plan, threads)
        if plan.files and not yes and not as_json and _confirmed():
            # A session may have woken up while the question stood.
            plan, yes = plan_prune(store, before=before, thread=thread, approved=plan), True
        if yes:
            plan.carry_out()
    if as_json:
        sessions = [{"id": s.id, "thread": threads[s.workspace.area], "area": s.workspace.area} for s in plan.sessions]
        files = [{"area": area.area, "path": file.path, "bytes": file.size} for area, file in plan.files]
        common.print_json({"deleted": yes, "sessions": sessions, "files": files, "spared": plan.spared})
    elif plan.files:
        say(f"Deleted {_totals(plan)}." if yes else "Nothing was deleted. Add --yes to delete.")


def _erase(workspace: str, thread: str | None, prefix: str | None, *, yes: bool, as_json: bool) -> None:
    from context_compression.sessions.erasure import Erasure

    with common.opened(workspace) as store:
        with stop_on(ValueError, code=WRONG_CALL):
            erasure = Erasure(store, thread, prefix)
        if not yes:
            erased = erasure.preview()
            if erased and not as_json:
                say("\n".join(printable(name) for name in erased.threads))
                say(f"To erase: {_erased_totals(erased)}.", "bold")
                yes = _confirmed()
        if yes:
            erased = erasure.carry_out()
    for warning in erasure.warnings(erased):
        warn(warning)
    if as_json:
        common.print_json({"deleted": yes, **asdict(erased)})
    else:
        for name in erased.unidentified:
            say(f"Staying: {name}", "red")
        if erased:
            say(f"Erased {_erased_totals(erased)}." if yes else "Nothing was erased. Add --yes to erase.")
    if erased.unidentified:
        raise typer.Exit(FAILURE)


def _erased_totals(erased: "Erased") -> str:
    return f"{counted(len(erased.threads), 'thread')}, {counted(erased.files, 'file')}, {short_number(erased.bytes)}B"


def _cutoff(age: str) -> float:
    if (then := ages.time_ago(age)) is None:
        stop(f"--older-than takes a number and a unit, such as {ages.EXAMPLES}, not {age!r}", WRONG_CALL)
    return then


def _confirmed() -> bool:
    return sys.stdin.isatty() and typer.confirm("Delete them?")


def _print(plan: "Plan", threads: dict[str, str | None]) -> None:
    for listed in plan.sessions:
        thread = threads[listed.workspace.area] or "-"
        say(printable(f"{listed.id}  {common.local_time(timestamp(listed.modified))}  thread {thread}"))
    say(f"To delete: {_totals(plan)}." if plan.files else "Nothing to delete.", "bold")
    if plan.spared:
        say(f"Staying: {counted(plan.spared, 'stored file')} that a kept or running session may need.", "dim")


def _totals(plan: "Plan") -> str:
    size = short_number(sum(file.size for _, file in plan.files))
    return f"{counted(len(plan.sessions), 'session')}, {counted(len(plan.files), 'file')}, {size}B"
