"""`context-compression copy`."""

from dataclasses import asdict
from typing import Annotated

import typer

from context_compression.cli.output import WRONG_CALL, say, stop, warn
from context_compression.cli.sessions.common import JsonOption, opened, print_json
from context_compression.replay.labels import counted


def copy(
    source: Annotated[str, typer.Argument(metavar="SRC", help="A workspace's folder or URL.")],
    target: Annotated[str, typer.Argument(metavar="DST", help="Where to copy it.")],
    files: Annotated[bool, typer.Option("--files", help="If SRC is a folder, copy its project files too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Copy a workspace to another store, and verify the copy."""
    from workspace_fs.copy import copy_workspace

    with opened(source) as origin, opened(target) as destination:
        if origin.location == destination.location:
            stop(f"SRC and DST are both {origin.location}.", WRONG_CALL)
        if target == "memory://":
            stop("A copy in memory:// would be gone when this command ends.", WRONG_CALL)
        report = copy_workspace(origin, destination, folder_files=files)
    if not report.copied + report.already_there:
        stop(f"{origin.location} holds nothing to copy. A folder's project files need --files.", WRONG_CALL)
    for key in report.damaged:
        warn(f"{key} does not match the hash in its name; it was copied as it is")
    if as_json:
        print_json({"source": origin.location, "target": destination.location, **asdict(report)})
        return
    say(
        f"Copied {counted(report.copied, 'file')} ({counted(report.copied_bytes, 'byte')}) "
        f"to {destination.location}; {report.already_there:,} already there."
    )
    say("Every file was read back and equals its source.")
