"""The `history` of a SWE-agent trajectory."""

from langchain_core.messages import BaseMessage

from context_compression.sessions.transcripts.blocks import as_blocks
from context_compression.sessions.transcripts.fields import content_at, objects_at, text_at
from context_compression.sessions.transcripts.text_commands import add_command, add_message
from context_compression.sessions.transcripts.transcript import SUB_AGENT, Record, Recording

NAME = "SWE-agent"

_SENT = ("role", "content", "tool_calls", "tool_call_id")


def recognises(recording: Recording) -> bool:
    if "trajectory" in recording.document and "history" in recording.document:
        return True
    return any("role" in item and "agent" in item and "message_type" in item for item in recording.objects())


def read(recording: Recording) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    main_agent = ""
    for item in recording:
        agent = text_at(item, "agent")
        main_agent = main_agent or agent
        if agent and agent != main_agent:
            recording.warnings[SUB_AGENT] += 1
        elif item.get("role") == "assistant" and item.get("action") and not item.get("tool_calls"):
            add_command(messages, item, text_at(item, "thought"), text_at(item, "action"), recording.warnings)
        else:
            add_message(messages, _as_sent(item), recording.warnings)
    return messages


def _as_sent(item: Record) -> Record:
    sent = {key: item[key] for key in _SENT if key in item}
    if thinking := objects_at(item, "thinking_blocks"):
        sent["content"] = [*thinking, *as_blocks(content_at(item))]
    ids = item.get("tool_call_ids")
    return {**sent, "tool_call_id": ids[0]} if ids and isinstance(ids, list) else sent
