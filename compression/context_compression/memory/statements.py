"""Which messages of a request the user has just written."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import dropwhile
from typing import Any, NamedTuple

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import BaseMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from context_compression.core.messages import calls_of, digest, fingerprint, role_of, text_of
from context_compression.core.speakers import source_of
from context_compression.core.summary import archive_named_in
from workspace_fs.threads import current_thread_id

_MOST_PER_TURN = 10
_NEIGHBOURS = 4


class Statement(NamedTuple):
    """A message that the user has just written."""

    text: str
    message_id: str | None
    thread_id: str | None
    said_at: datetime
    keys: tuple[str, ...]
    """A message with any of the same keys is this one, sent again."""


def new_statements(request: ModelRequest[Any]) -> list[Statement]:
    """The user's messages that this call answers; none for the later calls of a tool loop."""
    # State, because other middleware may have put retrieved text into the request's copies.
    messages = request.state["messages"]
    start = len(messages)
    while start and role_of(messages[start - 1]) in ("user", "system", "developer"):
        start -= 1
    if _called_by_a_tool() or _in_a_tool_loop(request, messages[:start]):
        return []
    places = [at for at in range(start, len(messages)) if _is_the_users(messages[at])]
    return [_statement(messages, at) for at in places[-_MOST_PER_TURN:]]


def _is_the_users(message: BaseMessage) -> bool:
    """Summaries have the user's role too."""
    text = text_of(message)
    by_code = source_of(message) or archive_named_in(text)
    return role_of(message) == "user" and bool(text.strip()) and not by_code


def _called_by_a_tool() -> bool:
    """A subagent's "user" is the model that called it."""
    parents = ensure_config().get("configurable", {}).get("checkpoint_ns", "").split("|")
    return any(parent.startswith("tools:") for parent in parents)


def _in_a_tool_loop(request: ModelRequest[Any], earlier: Sequence[BaseMessage]) -> bool:
    """Whether the last reply left its turn open. A user-role message at that point may be a tool's."""
    reply = next((message for message in reversed(earlier) if role_of(message) == "assistant"), None)
    called = {call.name for call in calls_of(reply)} if reply else set()
    tools = {tool.name: tool for tool in request.tools if isinstance(tool, BaseTool)}
    if called - tools.keys():  # the call that carries structured output is to no tool, and ends a turn
        return request.response_format is None
    return not all(tools[name].return_direct for name in called)


def _has_an_exchange(messages: Sequence[BaseMessage]) -> bool:
    """Whether the user has been answered. A greeting is the same in every conversation, so it tells none apart."""
    return "assistant" in dropwhile(lambda role: role != "user", map(role_of, messages))


def _statement(messages: Sequence[BaseMessage], at: int) -> Statement:
    message, thread = messages[at], current_thread_id()
    keys = [digest(message.id, fingerprint(message))] if message.id else []
    # A caller that drops ids gets new ones on every turn, so a message is also known by its place.
    if thread is not None or _has_an_exchange(messages[:at]):
        keys.append(digest(thread or "", str(at), *map(fingerprint, messages[max(at - _NEIGHBOURS, 0) : at + 1])))
    return Statement(text_of(message), message.id, thread, datetime.now(UTC), tuple(keys))
