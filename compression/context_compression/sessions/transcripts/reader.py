"""Finds the sessions in a file and hands their records to the format that knows them."""

from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import ValidationError

from context_compression.sessions.transcripts import langchain_dump, openai_chat
from context_compression.sessions.transcripts.documents import read_documents
from context_compression.sessions.transcripts.repair import repair
from context_compression.sessions.transcripts.transcript import Format, Transcript, TranscriptError, Warnings

FORMATS: tuple[Format, ...] = (openai_chat, langchain_dump)


def read_transcripts(path: Path) -> list[Transcript]:
    """The session in a file, or several if it is JSON Lines with a whole session on each line."""
    warnings = Warnings()
    sessions = _sessions(read_documents(path, warnings))
    name = Path(path.name.removesuffix(".gz")).stem
    if len(sessions) == 1:
        return [_transcript(name, sessions[0], warnings)]
    transcripts = []
    for number, records in enumerate(sessions, 1):
        try:
            own_warnings = warnings if number == len(sessions) else Warnings()
            transcripts.append(_transcript(f"{name}#{number}", records, own_warnings))
        except TranscriptError as error:
            raise TranscriptError(f"session {number}: {error}") from error
    return transcripts


def _sessions(documents: list[Any]) -> list[list[Any]]:
    lists = [item.get("messages") if isinstance(item, dict) else item for item in documents]
    sessions = [records for records in lists if isinstance(records, list)]
    return sessions if sessions and len(sessions) == len(documents) else [documents]


def _transcript(name: str, records: list[Any], warnings: Warnings) -> Transcript:
    messages: list[BaseMessage] = []
    for number, record in enumerate(records, 1):
        known = next((f for f in FORMATS if isinstance(record, dict) and f.recognises(record)), None)
        if known is None:
            warnings["unknown records, left out"] += 1
            continue
        try:
            messages += known.convert(record, warnings)
        except ValueError as error:
            raise TranscriptError(f"message {number}: {_cause(error)}") from error
    if not messages:
        names = " or ".join(known.NAME for known in FORMATS)
        raise TranscriptError(f'no {names} messages found; expected a list of them or {{"messages": [...]}}')
    if not any(isinstance(message, AIMessage) for message in messages):
        raise TranscriptError("no assistant message, so there is nothing to replay")
    history = repair(messages, warnings)
    return Transcript(name, history, tuple(f"{what}: {count}" for what, count in warnings.items()))


def _cause(error: ValueError) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return str(error)
