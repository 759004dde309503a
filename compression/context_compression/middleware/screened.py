"""Layer 1 behind `PIIMiddleware`, which screens a result on its way out and so must get it whole.

Such a result is not offloaded as it arrives. It waits, and is offloaded as it stands in state at the next model call.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import ModelRequest, ToolCallRequest
from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.constants import TAG_NOSTREAM

from context_compression.chat_models import engine_model
from context_compression.core.messages import MARK, Call, calls_of
from context_compression.engine.engine import Engine
from context_compression.engine.request import ToolContext
from workspace_fs.threads import current_thread_id

_WAITS = f"{MARK}_waits"


def may_be_screened(request: ToolCallRequest) -> bool:
    """`PIIMiddleware` shows itself only by hiding the tool from the stream. A dynamic tool gives no sign either way."""
    return request.tool is None or TAG_NOSTREAM in (request.tool.tags or ())


def waiting(result: ToolMessage) -> ToolMessage:
    return result.model_copy(update={"response_metadata": {**result.response_metadata, _WAITS: True}})


def take_waiting(
    engine: Engine, request: ModelRequest[Any], state: Sequence[BaseMessage]
) -> tuple[ModelRequest[Any], list[BaseMessage]]:
    """The request after layer 1, and the results that are to replace those of the same id in state."""
    newest = list(takewhile(lambda message: message.type != "ai", reversed(state)))
    results = {m.id: m for m in newest[::-1] if isinstance(m, ToolMessage) and m.id and _WAITS in m.response_metadata}
    if not results:
        return request, []
    calls = {call.id: call for reply in state[-len(newest) - 1 :] for call in calls_of(reply)}
    # This may be a process's first model call, so there is no latest window to go by.
    window = engine.window_of(engine_model(request.model, request.model_settings).info)
    context = ToolContext(current_thread_id(), state, getattr(request.runtime, "stream_writer", None), window)
    taken: dict[str | None, Any] = {}
    for result in results.values():
        metadata = {key: value for key, value in result.response_metadata.items() if key != _WAITS}
        call = calls.get(result.tool_call_id) or Call(result.tool_call_id, result.name or "tool", {})
        taken[result.id] = engine.take_result(result.model_copy(update={"response_metadata": metadata}), call, context)
    # What outer middleware has changed for this request alone stays as it made it.
    messages = [taken[m.id] if m.id in results and m.content == results[m.id].content else m for m in request.messages]
    new_state: Any = {**request.state, "messages": [taken.get(message.id, message) for message in state]}
    return request.override(messages=messages, state=new_state), list(taken.values())
