"""Agents that use no tool calls: a reply holds a shell command, and the next user message its output."""

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from context_compression.sessions.transcripts import message_list
from context_compression.sessions.transcripts.fields import content_at, reasoned_reply, tool_call
from context_compression.sessions.transcripts.transcript import Record, Warnings

_ID_PREFIX = "text_command_"


def add_command(messages: list[BaseMessage], record: Record, thought: str, command: str, warnings: Warnings) -> None:
    warnings["commands written as text, read as bash calls"] += 1
    call = tool_call("bash", {"command": command}, f"{_ID_PREFIX}{len(messages)}", warnings)
    messages.append(reasoned_reply(thought, [call], record, warnings))


def add_message(messages: list[BaseMessage], record: Record, warnings: Warnings) -> None:
    """Append a message, as a result if it is what came back from a command."""
    calls = messages[-1].tool_calls if messages and isinstance(messages[-1], AIMessage) else []
    if record.get("role") == "user" and calls and (call_id := calls[0]["id"] or "").startswith(_ID_PREFIX):
        messages.append(ToolMessage(content_at(record), tool_call_id=call_id))
    else:
        message_list.add(messages, record, warnings)
