"""Claude's prompt cache, for a call to `ChatAnthropic`.

Middleware inside ours may add markers after we have passed the request on, and Claude would refuse the two sets
together. So ours go in last of all, as the client builds the body, which also keeps them out of every message.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from context_compression.chat_models import change_model
from context_compression.core.breakpoints import (
    LONG_SECONDS,
    SHORT_SECONDS,
    Data,
    for_notes,
    lifetime,
    markers_in,
    with_breakpoints,
)
from context_compression.core.messages import MARK

# A streamed reply's usage does not say for how long the cache was written, so its metadata does.
_LONG_CACHE = f"{MARK}_long_cache"


class ClaudeCache:
    """The caching of one call. It leaves any other model as it is."""

    def __init__(self, model: Any, messages: Sequence[BaseMessage], *, adds_markers: bool) -> None:
        self._model, self._messages, self._adds_markers = model, messages, adds_markers
        self._sent_seconds: float | None = None

    def for_agent(self) -> Any:
        return _editing_body(self._model, self._finish)

    def for_notes(self) -> Any:
        if not self._adds_markers:
            return self._model
        return _editing_body(self._model, lambda body: for_notes(body, self._message_markers))

    def seconds(self, system: BaseMessage | None, tools: Sequence[Any], settings: Mapping[str, Any]) -> float | None:
        """The cache's lifetime, from what can be seen before the call."""
        fields = _fields_of(self._model)
        if "anthropic_api_url" not in fields or "claude" not in str(fields.get("model")).lower():
            return None
        given = [fields.get("model_kwargs"), settings, system and system.content]
        given += [getattr(tool, "extras", tool) for tool in tools]
        shown = [lifetime([*markers_in(given), *self._message_markers]), *map(_seconds_shown_by, self._messages)]
        return max(filter(None, shown), default=SHORT_SECONDS if self._adds_markers else None)

    def noted(self, replies: list[BaseMessage]) -> list[BaseMessage]:
        """The replies, saying so if the request turned out to ask for the long lifetime."""
        if self._sent_seconds != LONG_SECONDS:
            return replies
        return [
            reply.model_copy(update={"response_metadata": {**reply.response_metadata, _LONG_CACHE: True}})
            if isinstance(reply, AIMessage)
            else reply
            for reply in replies
        ]

    @cached_property
    def _message_markers(self) -> list[Data]:
        with_blocks = [m.content for m in self._messages if not isinstance(m.content, str) and m.type != "system"]
        return list(markers_in(with_blocks))

    def _finish(self, body: Data) -> Data:
        self._sent_seconds = lifetime(markers_in(body))
        return with_breakpoints(body) if self._adds_markers else body


def _fields_of(model: Any) -> dict[str, Any]:
    """A model's settings, also behind `with_config` and the like."""
    fields: dict[str, Any] = getattr(model, "__dict__", {})
    return _fields_of(fields["bound"]) if "bound" in fields else fields


def _seconds_shown_by(message: BaseMessage) -> float | None:
    if not isinstance(message, AIMessage):
        return None
    usage: Mapping[str, Any] = message.usage_metadata or {}
    written = usage.get("input_token_details") or {}
    if written.get("ephemeral_1h_input_tokens") or _LONG_CACHE in message.response_metadata:
        return LONG_SECONDS
    return SHORT_SECONDS if written.get("ephemeral_5m_input_tokens") else None


def _editing_body(model: Any, edit: Callable[[Data], Data]) -> Any:
    """A copy of a `ChatAnthropic` that passes each body through `edit`. So do the copies that are made of it."""
    claude = getattr(sys.modules.get("langchain_anthropic"), "ChatAnthropic", ())

    def change(chat: Any) -> Any:
        if not isinstance(chat, claude):
            return chat
        copy = chat.model_copy()
        copy.__dict__["_edit_body"] = edit
        if "_edit_body" not in chat.__dict__:
            object.__setattr__(copy, "__class__", _editing_class(chat.__class__))
        return copy

    return change_model(model, change) if claude else model


@cache
def _editing_class(base: Any) -> Any:
    """It has the name of `base`, by which traces and other middleware know the model."""

    def _get_request_payload(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self.__dict__.get("_edit_body", dict)(base._get_request_payload(self, *args, **kwargs))

    members = {"_get_request_payload": _get_request_payload, "__module__": base.__module__}
    return type(base)(base.__name__, (base,), members)
