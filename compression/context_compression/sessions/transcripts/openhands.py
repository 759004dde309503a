"""OpenHands 0.x events: actions, and the observations that they cause."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from context_compression.sessions.transcripts import message_list
from context_compression.sessions.transcripts.blocks import as_blocks, image_blocks
from context_compression.sessions.transcripts.fields import content_at, count_tools, object_at, objects_at, text_at
from context_compression.sessions.transcripts.transcript import (
    BOOKKEEPING,
    COMPACTION,
    UNKNOWN,
    Record,
    Recording,
    Warnings,
)

NAME = "OpenHands"

_LEFT_OUT = {
    **dict.fromkeys(("change_agent_state", "agent_state_changed", "null"), BOOKKEEPING),
    **dict.fromkeys(("condensation", "condensation_request", "condense"), COMPACTION),
}
_SHELL_STATE = ("working_dir", "py_interpreter_path", "exit_code")


def recognises(recording: Recording) -> bool:
    return any("source" in event and "action" in event and "args" in event for event in recording.objects())


def read(recording: Recording) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    pending: set[str] = set()
    for event in recording:
        action, observation = text_at(event, "action"), text_at(event, "observation")
        call = object_at(event, "tool_call_metadata")
        known = len(messages)
        if call and observation:
            content = observed(content_at(event), object_at(event, "extras"), recording.warnings)
            messages.append(ToolMessage(content, tool_call_id=text_at(call, "tool_call_id")))
        elif call and action:
            call_id = text_at(call, "tool_call_id")
            if call_id not in pending:  # parallel calls each repeat the whole response
                reply = _reply(call)
                message_list.add(messages, reply, recording.warnings)
                pending = {text_at(asked, "id") for asked in objects_at(reply, "tool_calls")}
            pending.discard(call_id)
        elif action in ("system", "message"):
            count_tools(object_at(event, "args").get("tools"), recording.warnings)
            messages.append(_spoken(event))
        elif kind := action or observation:
            recording.warnings[_LEFT_OUT.get(kind, "events outside a tool call, left out")] += 1
        else:
            recording.warnings[UNKNOWN] += 1
        recording.stamp(event, messages[known:])
    return messages


def observed(content: str | list[Any], details: Record, warnings: Warnings) -> str | list[Any]:
    """A result with what OpenHands adds to it for the model: images, and the state of the shell."""
    screenshots = ("screenshot", "set_of_marks", "screenshot_data")
    warnings["browser screenshots, left out"] += any(details.get(key) for key in screenshots)
    shell = details.get("metadata")
    if isinstance(shell, dict) and "exit_code" in shell:
        state = "".join(f"\n[{key}: {shell[key]}]" for key in _SHELL_STATE if shell.get(key) not in (None, "", -1))
        before, after = text_at(shell, "prefix"), text_at(shell, "suffix") + state
        if isinstance(content, str):
            content = before + content + after
        else:
            content = [*as_blocks(before), *content, *as_blocks(after)]
    return _with_images(content, details)


def _with_images(content: str | list[Any], holder: Record) -> str | list[Any]:
    images = image_blocks(holder.get("image_urls"))
    return as_blocks(content) + images if images else content


def _reply(call: Record) -> Record:
    choices = objects_at(object_at(call, "model_response"), "choices")
    if not choices:
        raise ValueError("tool_call_metadata holds no model response")
    return object_at(choices[0], "message")


def _spoken(event: Record) -> BaseMessage:
    args = object_at(event, "args")
    content = _with_images(content_at(args), args)
    if event["action"] == "system":
        return SystemMessage(content)
    return AIMessage(content) if text_at(event, "source").strip().lower() == "agent" else HumanMessage(content)
