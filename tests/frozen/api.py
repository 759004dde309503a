"""The public API as data."""

import functools
import importlib
import inspect
import re

from pydantic import BaseModel
from typer.main import get_command

from context_compression.cli import app
from context_compression.core.compaction import Compaction
from context_compression.engine.recall_tools import OWN_TOOLS
from context_compression.sdk.wrapper import CompressedCreate
from context_compression.sessions.erasure import Erased
from context_compression.sessions.public import SessionReader
from tests.frozen.events import stream_events

PACKAGES = ("context_compression", "context_compression.memory", "workspace_fs")
RETURNED = {"open_session": SessionReader, "compressed": CompressedCreate, "compact": Compaction, "erase": Erased}
FOR_OUR_OWN_STORES = {f"workspace_fs.Store.{member}" for member in ("aread", "index", "leftovers", "run", "stamp")}


@functools.cache
def public_api():
    """Each name with its parameters in order. `*` marks one that is keyword-only, and `!` one that is required."""
    api = {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            api |= _describe(f"{package}.{name}", getattr(module, name))
    for function, kind in RETURNED.items():
        api |= _describe(f"context_compression.{function}()", kind)
    for name, arguments in OWN_TOOLS.items():
        api |= _describe(f"tool {name}", arguments)
    return api | stream_events(progress_events=True) | _commands("context-compression", get_command(app))


def _describe(name, thing):
    if not inspect.isclass(thing):
        return {name: _parameters(thing)}
    if issubclass(thing, BaseModel):
        return {name: [f"*{field}" for field in thing.model_fields]}
    if hasattr(thing, "_fields"):
        return {name: list(thing._fields)}
    if hasattr(thing, "__dataclass_fields__"):
        return {name: [f"*{field}" for field in thing.__dataclass_fields__]}
    # A workspace and a reader come from a function; their constructors are not public.
    built_by_users = thing.__name__.endswith("Middleware")
    described = {name: _parameters(thing) if built_by_users else []}
    # What a user's subclass must define counts as required.
    described[name] += [f"*{method}!" for method in sorted(getattr(thing, "__abstractmethods__", ()))]
    for member, value in (_attributes(thing) | vars(thing)).items():
        if f"{name}.{member}" in FOR_OUR_OWN_STORES:
            continue
        if member == "__call__" or (not member.startswith("_") and "wrap_" not in member):
            described[f"{name}.{member}"] = _parameters(value)[1:] if inspect.isfunction(value) else []
    return described


def _attributes(kind):
    """Those that its body declares or its constructor sets."""
    assigned = re.findall(r"self\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(kind))
    return dict.fromkeys([*inspect.get_annotations(kind), *assigned])


def _parameters(function):
    marks = {inspect.Parameter.KEYWORD_ONLY: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return [
        marks.get(p.kind, "") + p.name + ("!" if p.default is p.empty and p.kind != p.VAR_KEYWORD else "")
        for p in inspect.signature(function).parameters.values()
    ]


def _commands(name, command):
    flags = [
        ("*" if option.startswith("-") else "") + option + ("!" if parameter.required else "")
        for parameter in command.params
        for option in parameter.opts
    ]
    described = {name: flags}
    for child, subcommand in getattr(command, "commands", {}).items():
        described |= _commands(f"{name} {child}", subcommand)
    return described
