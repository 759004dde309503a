"""Harbor's Agent Trajectory Interchange Format, which terminal-bench writes."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from context_compression.sessions.transcripts.blocks import as_blocks
from context_compression.sessions.transcripts.fields import (
    content_at,
    count_tools,
    object_at,
    objects_at,
    reasoned_reply,
    text_at,
    tool_call,
)
from context_compression.sessions.transcripts.transcript import (
    ELSEWHERE,
    SUB_AGENT,
    UNKNOWN,
    Record,
    Recording,
    Warnings,
)

NAME = "Harbor ATIF"


def recognises(recording: Recording) -> bool:
    return any("step_id" in step and "source" in step for step in recording.objects())


def read(recording: Recording) -> list[BaseMessage]:
    warnings = recording.warnings
    warnings[ELSEWHERE] += bool(recording.document.get("continued_trajectory_ref"))
    if isinstance(agent := recording.document.get("agent"), dict):
        count_tools(agent.get("tool_definitions"), warnings)
    messages: list[BaseMessage] = []
    for step in recording:
        source = text_at(step, "source").strip().lower()
        if source not in ("system", "user", "agent"):
            warnings[UNKNOWN] += 1
        elif object_at(step, "extra").get("is_sidechain"):
            warnings[SUB_AGENT] += 1
        else:
            message = _message(source, step, warnings)
            recording.stamp(step, [message])
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            messages += [message, *_observations(step, calls, warnings)]
    return messages


def _message(source: str, step: Record, warnings: Warnings) -> BaseMessage:
    content = content_at(step, "message")
    if source != "agent":
        return HumanMessage(content) if source == "user" else SystemMessage(content)
    calls = [
        tool_call(call.get("function_name"), call.get("arguments"), text_at(call, "tool_call_id"), warnings)
        for call in objects_at(step, "tool_calls")
    ]
    return reasoned_reply(content, calls, step, warnings)


def _observations(step: Record, calls: list[ToolCall], warnings: Warnings) -> Iterator[BaseMessage]:
    named: dict[str, str | list[Any]] = {}
    unnamed = []
    for result in objects_at(object_at(step, "observation"), "results"):
        warnings[SUB_AGENT] += len(objects_at(result, "subagent_trajectory_ref"))
        content, call_id = content_at(result), text_at(result, "source_call_id")
        if call_id:
            named[call_id] = as_blocks(named[call_id]) + as_blocks(content) if call_id in named else content
        elif result.get("content") is not None:
            unnamed.append(content)
    # Terminus sends several keystroke calls and sees one screen, which is the result of the last.
    waiting = [call["id"] or "" for call in calls if call["id"] not in named]
    answered = waiting[max(len(waiting) - len(unnamed), 0) :]
    for call_id, content in [*named.items(), *zip(answered, unnamed, strict=False)]:
        yield ToolMessage(content, tool_call_id=call_id)
    for content in unnamed[len(answered) :]:
        warnings["observations with no call, read as user messages"] += 1
        yield HumanMessage(content)
