"""`context-compression sessions`. `list` and `--help` run without LangChain."""

import typer

from context_compression.cli.sessions.export import export
from context_compression.cli.sessions.grep import grep
from context_compression.cli.sessions.listing import list_sessions
from context_compression.cli.sessions.request import request
from context_compression.cli.sessions.show import show
from context_compression.cli.sessions.upkeep import prune, verify
from context_compression.cli.view import view

app = typer.Typer(help="See what an agent saw, and look after what it stored.", no_args_is_help=True)
app.command("list")(list_sessions)
for command in (show, request, grep, export, view, verify, prune):
    app.command()(command)
