"""Consoles, messages and exit codes. Markup is off everywhere, and users' text goes through `printable`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer
from rich.console import Console

from context_compression.replay.labels import printable

FAILURE = 1
WRONG_CALL = 2
ENCODING_WAIT_SECONDS = 4.0
ESTIMATE_NOTE = "Token figures are estimates: tiktoken's o200k_base encoding could not be loaded."

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str = "", style: str | None = None) -> None:
    """Print lines unwrapped, so that paths and commands can be copied."""
    for line in text.replace("\r\n", "\n").expandtabs(4).split("\n"):
        out.print(printable(line), style=style, soft_wrap=True)


def warn(text: str) -> None:
    err.print(f"warning: {printable(text)}", style="yellow", soft_wrap=True)


def complain(text: str) -> None:
    err.print(f"error: {printable(text)}", style="red", soft_wrap=True)


def stop(text: str, code: int) -> NoReturn:
    complain(text)
    raise typer.Exit(code)


@contextmanager
def stop_on(*errors: type[Exception], code: int) -> Iterator[None]:
    """Turn these errors into one line and an exit code."""
    try:
        yield
    except errors as error:
        stop(str(error), code)
