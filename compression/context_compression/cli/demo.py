"""`context-compression demo`: an agent that fills its window, and the layers at work."""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Annotated

import typer

from context_compression.cli.curve import print_curve
from context_compression.cli.imported_store import open_named
from context_compression.cli.output import (
    ENCODING_WAIT_SECONDS,
    ESTIMATE_NOTE,
    FAILURE,
    WRONG_CALL,
    err,
    out,
    say,
    stop,
    stop_on,
)
from context_compression.replay.results import LAYERS
from context_compression.sessions.log import listed_sessions

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from context_compression.cli.survey.run import Survey
    from workspace_fs import Workspace

_EFFECTS = {
    "offload": "a large result became a preview and a path",
    "truncate": "old writes became pointers",
    "summary": "the history became notes and an archive",
}
_NEXT_STEPS = {
    "Each step's tokens and cost:": ("show",),
    "Every request, in a page for your browser:": ("view", "--out", "session.html"),
    "The original messages, from the archive:": ("export",),
}


def demo(
    model: Annotated[str | None, typer.Option(help="A live model, as provider:name.")] = None,
    base_url: Annotated[
        str | None, typer.Option(help="The live model's endpoint. Your API key, if set, is sent to it.")
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--dir", exists=True, file_okay=False, help="Files to survey [default: Python's standard library]."
        ),
    ] = None,
    workspace: Annotated[
        str | None, typer.Option(help="Where to store the session [default: a new temporary folder].")
    ] = None,
) -> None:
    """Watch an agent read files until each layer of compression acts.

    Without --model it needs no key and no network.
    """
    if base_url and not model:
        stop("--base-url needs --model, such as openai:NAME", WRONG_CALL)

    from context_compression.cli.survey.run import WINDOW, run_survey
    from context_compression.cli.survey.scripted import ScriptedSurveyor
    from context_compression.cli.survey.sources import load_sources
    from context_compression.engine.encoding import load_counter
    from workspace_fs import WorkspaceError

    folder = folder or Path(sysconfig.get_path("stdlib"))
    chat_model = live_model(model, base_url) if model else ScriptedSurveyor()
    with stop_on(ValueError, WorkspaceError, code=WRONG_CALL):
        sources = load_sources(folder)
        store = open_named(mkdtemp(prefix="context-compression-") if workspace is None else workspace)
    counter = load_counter(wait=ENCODING_WAIT_SECONDS)

    say(f"An agent surveys {folder} in a window of {WINDOW:,} tokens.", "bold")
    if model:
        say(f"The model is live: {model}. It is sent the text of those files.\n")
    else:
        say("The model is scripted, not an LLM. The agent, tools, files and compression are real.\n")
    # Each provider has errors of its own, and none is helped by a traceback.
    with stop_on(Exception, code=FAILURE), err.status("Starting") as status:
        survey = run_survey(chat_model, sources, store, counter, lambda n: status.update(f"Step {n}"))
    print_curve(survey.curve)
    _print_layers(survey)
    if not counter.exact:
        say(ESTIMATE_NOTE, "dim")
    _print_evidence(survey, store)


def live_model(name: str, base_url: str | None) -> "BaseChatModel":
    from langchain.chat_models import init_chat_model

    provider = name.partition(":")[0]
    options = {"base_url": base_url} if base_url else {}
    if base_url and provider == "openai" and not os.environ.get("OPENAI_API_KEY"):
        options["api_key"] = "none"  # local servers want no key, but the client insists on one
    try:
        model: BaseChatModel = init_chat_model(name, **options)  # type: ignore[call-overload]
    except ImportError as error:
        extra = f"the {provider} extra. In a clone of context-compression: pip install '.[{provider}]'"
        has_extra = provider in ("openai", "anthropic")
        stop(f"{name} needs {extra}" if has_extra else str(error), FAILURE)
    except Exception as error:  # a missing key, or an unknown provider
        stop(f"cannot set up {name}: {' '.join(str(error).split())}", WRONG_CALL)
    return model


def _print_layers(survey: "Survey") -> None:
    for layer, effect in _EFFECTS.items():
        events = [edit.event for edit in survey.edits if edit.layer == layer]
        if events:
            best = max(events, key=lambda event: event["tokens_before"] - event["tokens_after"])
            change = f"{best['tokens_before']:,} -> {best['tokens_after']:,} tokens"
            say(f"Layer {LAYERS[layer]}: {effect} (largest: {change})")
        else:
            say(f"Layer {LAYERS[layer]}: not needed in this run", "yellow")
    if not survey.edits:
        say("The agent read too little to fill its window. Try a --dir with more text.", "yellow")
    if survey.cut_short:
        say(f"The demo stopped the agent after {len(survey.tokens)} steps.", "yellow")


def _print_evidence(survey: "Survey", workspace: "Workspace") -> None:
    if survey.summary and any(edit.layer == "summary" for edit in survey.edits):
        _heading("The summary that replaced the history")
        say(survey.summary)
    if survey.recalled:
        arguments, result = survey.recalled
        _heading("Read back from storage")
        say(f"recall_read({', '.join(f'{key}={value!r}' for key, value in arguments.items())})", "dim")
        say(result)
    if not workspace.location.startswith("memory://"):
        _print_next_steps(workspace, survey.thread_id)


def _print_next_steps(workspace: "Workspace", thread_id: str) -> None:
    area = workspace.for_thread(thread_id).area
    session = next((listed.id for listed in listed_sessions(workspace) if listed.workspace.area == area), None)
    if session is None:  # the log could not be written, and a warning has said so
        return
    _heading("See what the agent saw")
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    for purpose, (command, *options) in _NEXT_STEPS.items():
        say(purpose)
        words = ["context-compression", "sessions", command, session, *options, "--workspace", workspace.location]
        say(f"  {quote(words)}", "bold")


def _heading(title: str) -> None:
    say()
    out.rule(title, align="left", style="dim")
