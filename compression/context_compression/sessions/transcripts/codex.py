"""Codex rollouts: Responses API items, among the events that the interface shows."""

from langchain_core.messages import BaseMessage, SystemMessage

from context_compression.sessions.transcripts import message_list
from context_compression.sessions.transcripts.fields import count_tools, object_at, text_at
from context_compression.sessions.transcripts.transcript import BOOKKEEPING, COMPACTION, ELSEWHERE, UNKNOWN, Recording

NAME = "Codex"

_LEFT_OUT = {
    **dict.fromkeys(("session_meta", "turn_context", "event_msg", "ghost_snapshot", "world_state"), BOOKKEEPING),
    **dict.fromkeys(("token_usage_record", "inter_agent_communication_metadata", "security_risk_score"), BOOKKEEPING),
    "compacted": COMPACTION,
}


def recognises(recording: Recording) -> bool:
    return any(line.get("type") in ("session_meta", "response_item") for line in recording.objects())


def read(recording: Recording) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    for line in recording:
        kind, payload = text_at(line, "type"), object_at(line, "payload")
        if kind == "inter_agent_communication":  # the model is sent it as this item
            kind, payload = "response_item", {**payload, "type": "agent_message"}
        if kind == "session_meta" and not messages:
            count_tools(payload.get("dynamic_tools"), recording.warnings)
            recording.warnings[ELSEWHERE] += bool(payload.get("history_base"))
            recording.session_id = text_at(payload, "id") or None
            if prompt := text_at(object_at(payload, "base_instructions"), "text"):
                messages.append(SystemMessage(prompt))
        elif kind == "response_item" and message_list.is_message(payload):
            recording.stamp(line, message_list.add(messages, payload, recording.warnings))
        elif payload.get("type") == "thread_rolled_back":
            recording.warnings["rollbacks, ignored (the undone turns are kept)"] += 1
        else:
            kind = text_at(payload, "type") if kind == "response_item" else kind
            recording.warnings[_LEFT_OUT.get(kind, UNKNOWN)] += 1
    return messages
