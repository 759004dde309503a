"""Telling which API a function belongs to, with neither SDK imported."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from context_compression.model_info import address_of
from context_compression.sdk.anthropic_messages import AnthropicMessages
from context_compression.sdk.api import Api
from context_compression.sdk.content import Data
from context_compression.sdk.openai_chat import OpenAIChat
from context_compression.sdk.openai_responses import OpenAIResponses

_APIS = {
    r"openai\.resources\.(beta\.)?chat\.completions(\.\w+)?\.(Async)?Completions\.create": OpenAIChat(),
    r"openai\.resources\.(beta\.)?responses(\.\w+)?\.(Async)?Responses\.create": OpenAIResponses(),
    r"anthropic\.resources\.(beta\.)?messages(\.\w+)?\.(Async)?Messages\.create": AnthropicMessages(),
}
# Their wrappers are named after `create`, but give an HTTP response.
_RAW_RESPONSES = re.compile(r"(openai|anthropic)\._(legacy_)?response")
_WANTED = (
    "compressed takes client.chat.completions.create or client.responses.create of an openai client, or "
    "client.messages.create of an anthropic client"
)


class Endpoint(NamedTuple):
    """An SDK's `create`, perhaps behind partials and decorators."""

    api: Api
    is_async: bool
    bound: Data
    """The arguments that partials supply."""
    call: Callable[..., Any]
    """Calls it with the arguments given, and none of `bound` beside them."""
    address: str
    """Where its client sends requests."""


def recognise(create: Callable[..., Any]) -> Endpoint:
    layers = list(_layers(create)) or [create]
    inner = layers[-1]
    name = f"{getattr(inner, '__module__', '')}.{getattr(inner, '__qualname__', '')}"
    api = next((api for pattern, api in _APIS.items() if re.fullmatch(pattern, name)), None)
    if api is None:
        if not inspect.isroutine(inner):
            raise TypeError(f"{_WANTED}, not an object of type {type(inner).__name__}.")
        if name.startswith(("openai.", "anthropic.")):
            raise TypeError(f"{_WANTED}, not {name}. To stream, call create with stream=True.")
        raise TypeError(f"{_WANTED}, not {name}. Put functools.wraps(create) on a wrapper of your own.")
    if any(_RAW_RESPONSES.fullmatch(getattr(layer, "__globals__", {}).get("__name__", "")) for layer in layers):
        raise TypeError(f"{_WANTED}, not that of with_raw_response or with_streaming_response.")
    partials = [layer for layer in reversed(layers) if isinstance(layer, partial)]
    bound = {key: value for layer in partials for key, value in layer.keywords.items()}
    defaults = {key: parameter.default for key, parameter in inspect.signature(inner).parameters.items()}
    unbound = {key: defaults[key] for key in bound if key in defaults}
    address = next(filter(None, (address_of(getattr(layer, "__self__", None)) for layer in layers)), "")
    return Endpoint(api, any(map(inspect.iscoroutinefunction, layers)), bound, partial(create, **unbound), address)


def is_given(value: Any) -> bool:
    """False for the SDKs' stand-ins for an argument that was left out."""
    return type(value).__name__ not in ("Omit", "NotGiven")


def _layers(function: Any) -> Iterator[Any]:
    while function is not None:
        yield function
        function = function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None)
