"""mini-swe-agent trajectories: messages with the harness's notes under `extra`."""

import re

from langchain_core.messages import BaseMessage

from context_compression.sessions.transcripts import message_list
from context_compression.sessions.transcripts.fields import objects_at
from context_compression.sessions.transcripts.text_commands import add_command, add_message
from context_compression.sessions.transcripts.transcript import BOOKKEEPING, Record, Recording

NAME = "mini-swe-agent"

_OPENING = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\r?\n")


def recognises(recording: Recording) -> bool:
    info = recording.document.get("info")
    versioned = isinstance(info, dict) and "mini_version" in info
    return versioned or str(recording.document.get("trajectory_format")).startswith(NAME)


def read(recording: Recording) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    uses_tools = any(record.get("tool_calls") for record in recording.objects())
    for record in recording:
        if record.get("role") == "exit":
            recording.warnings[BOOKKEEPING] += 1
        elif record.get("object") == "response":
            for item in objects_at(record, "output"):
                message_list.add(messages, item, recording.warnings)
        elif not uses_tools and (parts := _thought_and_command(record)):
            add_command(messages, record, *parts, recording.warnings)
        else:
            add_message(messages, {key: record[key] for key in record if key != "extra"}, recording.warnings)
    return messages


def _thought_and_command(record: Record) -> tuple[str, str] | None:
    """The harness runs a reply only if it has exactly one command."""
    text = record.get("content")
    if record.get("role") != "assistant" or not isinstance(text, str) or len(parts := _OPENING.split(text)) != 2:
        return None
    command, closing, after = parts[1].partition("\n```")
    return (parts[0] + after, command.strip()) if closing else None
