"""`sessions export`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from context_compression.cli.output import FAILURE, WRONG_CALL, err, say, stop, stop_on, warn
from context_compression.cli.sessions import common
from context_compression.cli.sessions.common import DEFAULT_WORKSPACE, SessionId, WorkspaceOption
from context_compression.errors import ArchiveError
from context_compression.replay.labels import counted

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

    from context_compression.sessions.reader import Session


class Form(StrEnum):
    langchain = "langchain"
    openai = "openai"
    markdown = "markdown"


def export(
    name: SessionId,
    form: Annotated[Form, typer.Option("--format", help="langchain and openai are JSON.")] = Form.langchain,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="Write here [default: print].")] = None,
    system: Annotated[bool, typer.Option("--system", help="Start with the agent's system prompt.")] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="If some of it is lost or was not recorded, export the rest.")
    ] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, which is the default.")] = False,
) -> None:
    """Write the whole original history, ready to resume an agent from."""
    if as_json and form is Form.markdown:
        stop("--json and --format markdown contradict each other", WRONG_CALL)
    with common.reading(workspace, name) as session:
        messages = _history(session, partial)
        prompt = session.system(session.log.steps[-1])
    if system:
        messages = prompt + messages
    elif prompt:
        err.print("The system prompt is left out, as an agent adds its own. --system includes it.", style="dim")
    from context_compression.sessions.export import WRITERS

    with stop_on(ValueError, code=FAILURE):  # a block that OpenAI's form has no place for
        text = WRITERS[form.value](messages)
    if out:
        common.write_private(out, f"{text}\n".encode(errors="backslashreplace"))
    elif form is Form.markdown:
        say(text)
    else:
        typer.echo(text)


def _history(session: "Session", partial: bool) -> list["BaseMessage"]:
    from context_compression.core.messages import calls_of
    from context_compression.sessions.reader import NotRecordedError
    from context_compression.sessions.restore import Losses

    try:
        messages = session.history()
    except ArchiveError as error:
        losses = Losses(allowed=True)
        messages = session.history(losses)
        is_unrecorded = isinstance(error, NotRecordedError)
        if not partial:
            offer = f"the first {counted(len(messages), 'message')}" if is_unrecorded else "the rest"
            stop(f"{error} --partial exports {offer}.", FAILURE)
        if is_unrecorded:
            warn(f"exported only the first {counted(len(messages), 'message')}. {error}")
        for cause in losses.causes:
            warn(f"the export is not whole: {cause}")
    if messages and calls_of(messages[-1]):
        warn("the history ends in tool calls whose results no step has seen; they are not in the log")
    return messages
