"""What a tool or a tool hook can tell about its conversation from graph state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.types import Command

from context_compression.middleware.pruning import base_mark
from context_compression.sessions.opening import read_opening, session_id
from workspace_fs import Workspace

ToolResult = ToolMessage | Command[Any]


def messages_in(state: Any) -> list[BaseMessage]:
    if isinstance(state, list):
        return state
    return list(state.get("messages", []) if isinstance(state, Mapping) else getattr(state, "messages", []))


def session_of(state: Any, thread: str | None, area: Workspace) -> str | None:
    messages = messages_in(state)
    opening = read_opening(messages)
    return (base_mark(opening, area) or {}).get("session") or session_id(thread, messages[opening.pinned :])
