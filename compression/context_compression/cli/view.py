"""`sessions view`: a session as one HTML file."""

from pathlib import Path
from typing import Annotated

import typer

from context_compression.cli.output import say
from context_compression.cli.sessions.common import (
    DEFAULT_WORKSPACE,
    SessionId,
    WorkspaceOption,
    reading,
    write_private,
)


def view(
    name: SessionId,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    out: Annotated[
        Path | None, typer.Option(dir_okay=False, help="The file to write.  [default: session-<id>.html]")
    ] = None,
) -> None:
    """Write a session as one HTML file that needs no network."""
    from context_compression.viewer.page import render_page

    with reading(workspace, name) as session:
        page = render_page(session).encode()
    out = out or Path(f"session-{session.log.id}.html")
    write_private(out, page)
    say(f"Wrote {out} ({len(page) / 1e6:.1f} MB). It holds the conversation's text, so share it with care.")
