"""The public API as data."""

import importlib
import inspect

from pydantic import BaseModel
from typer.main import get_command

from context_compression.cli import app
from context_compression.sessions.public import SessionReader

PACKAGES = ("context_compression", "context_compression.memory", "workspace_fs")


def public_api():
    """Each name with its parameters in order. `*` marks one that is keyword-only, and `!` one that is required."""
    api = {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            api |= _describe(f"{package}.{name}", getattr(module, name))
    return (
        api
        | _describe("context_compression.open_session()", SessionReader)
        | _commands("context-compression", get_command(app))
    )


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
    for member, value in vars(thing).items():
        if not member.startswith("_") and "wrap_" not in member:
            described[f"{name}.{member}"] = _parameters(value)[1:] if inspect.isfunction(value) else []
    return described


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
