"""Events of the OpenHands SDK, which OpenHands 1.x writes."""

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from context_compression.sessions.transcripts.blocks import as_blocks
from context_compression.sessions.transcripts.fields import (
    content_at,
    count_tools,
    extend_reply,
    object_at,
    reasoned_reply,
    text_at,
    tool_call,
)
from context_compression.sessions.transcripts.openhands import observed
from context_compression.sessions.transcripts.transcript import (
    BOOKKEEPING,
    COMPACTION,
    UNKNOWN,
    Record,
    Recording,
    Warnings,
)

NAME = "OpenHands SDK"

_LEFT_OUT = {
    **dict.fromkeys(("ConversationStateUpdateEvent", "PauseEvent", "TokenEvent", "InterruptEvent"), BOOKKEEPING),
    **dict.fromkeys(("HookExecutionEvent", "LLMCompletionLogEvent", "StreamingDeltaEvent"), BOOKKEEPING),
    **dict.fromkeys(("ConversationErrorEvent", "ServerErrorEvent"), BOOKKEEPING),
    **dict.fromkeys(("Condensation", "CondensationRequest", "CondensationSummaryEvent"), COMPACTION),
}
_FAILURES = {"AgentErrorEvent": "error", "UserRejectObservation": "rejection_reason"}


def recognises(recording: Recording) -> bool:
    return any(event.get("kind") in ("MessageEvent", "ActionEvent") for event in recording.objects())


def read(recording: Recording) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    for event in recording.last_branch(lambda event: event.get("parent_id")):
        message, last = _message(event, recording.warnings), messages[-1] if messages else None
        if message is None:
            recording.warnings[_LEFT_OUT.get(text_at(event, "kind"), UNKNOWN)] += 1
        elif isinstance(message, AIMessage) and isinstance(last, AIMessage) and message.id and message.id == last.id:
            extend_reply(last, message)
        else:
            messages.append(message)
            recording.stamp(event, [message])
    return messages


def _message(event: Record, warnings: Warnings) -> BaseMessage | None:
    kind, call_id = text_at(event, "kind"), text_at(event, "tool_call_id")
    if kind == "SystemPromptEvent":
        count_tools(event.get("tools"), warnings)
        parts = (text_at(object_at(event, key), "text") for key in ("system_prompt", "dynamic_context"))
        return SystemMessage("\n\n".join(filter(None, parts)))
    added = as_blocks(content_at(event, "extended_content"))
    if kind == "MessageEvent":
        said = object_at(event, "llm_message")
        content = as_blocks(content_at(said)) + added
        return reasoned_reply(content, [], said, warnings) if said.get("role") == "assistant" else HumanMessage(content)
    if kind == "ActionEvent":
        call = tool_call(event.get("tool_name"), object_at(event, "tool_call").get("arguments"), call_id, warnings)
        reply = reasoned_reply(content_at(event, "thought"), [call], event, warnings)
        reply.id = text_at(event, "llm_response_id") or None
        return reply
    if kind == "ObservationEvent":
        seen = object_at(event, "observation")
        if "content" not in seen:
            raise ValueError("the observation has no content")
        status = "error" if seen.get("is_error") else "success"
        content = as_blocks(observed(content_at(seen), seen, warnings)) + added
        return ToolMessage(content, tool_call_id=call_id, status=status)
    if kind in _FAILURES:
        return ToolMessage(text_at(event, _FAILURES[kind]), tool_call_id=call_id, status="error")
    return None
