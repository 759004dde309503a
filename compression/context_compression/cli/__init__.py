"""The `context-compression` command. Commands import LangChain only when they run."""

import io
import sys
from typing import Annotated

import typer

from context_compression.cli import sessions
from context_compression.cli.bench import bench
from context_compression.cli.copy import copy
from context_compression.cli.demo import demo
from context_compression.cli.search import search

app = typer.Typer(
    help="Keeps LangChain agents inside their context window, losing nothing.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(bench)
app.command()(copy)
app.command()(search)
app.add_typer(sessions.app, name="sessions")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version  # slow to import

        typer.echo(f"context-compression {version('context-compression')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Gives the command its own options."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal can show every name
    app(prog_name="context-compression")
