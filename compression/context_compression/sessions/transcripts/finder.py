"""Finds the sessions among a file's JSON values, and the format of each."""

from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any

from context_compression.sessions.transcripts import (
    atif,
    chat_history,
    claude_code,
    codex,
    gemini_cli,
    message_list,
    mini_swe_agent,
    openhands,
    openhands_sdk,
    own_archive,
    pi,
    swe_agent,
)
from context_compression.sessions.transcripts.transcript import (
    RECORDS_TRIED,
    UNKNOWN,
    Format,
    Record,
    Recording,
    TranscriptError,
    Warnings,
)

HARNESSES: tuple[Format, ...] = (
    own_archive,
    claude_code,
    codex,
    gemini_cli,
    pi,
    atif,
    swe_agent,
    mini_swe_agent,
    openhands,
    openhands_sdk,
)
_RECORD_KEYS = ("original_messages", "messages", "history", "steps", "events", "input", "contents", "clientHistory")
_ID_KEYS = ("session_id", "sessionId", "thread_id", "instance_id")


def format_of(recording: Recording) -> Format:
    """Harnesses come first, as most of them hold plain messages too."""
    return next((known for known in HARNESSES if known.recognises(recording)), message_list)


def find_sessions(path: Path, values: Iterable[Any], warnings: Warnings) -> list[Recording]:
    """`values` are the records of one session, or each holds sessions of its own."""
    rest = iter(values)
    first = list(islice(rest, RECORDS_TRIED))
    if _is_session(Recording(path, first)):
        return [Recording(path, [*first, *rest])]
    found: list[Recording] = []
    for value in chain(first, rest):
        if isinstance(value, list):
            inside = find_sessions(path, value, warnings) if value else []
        else:
            inside = _in_object(path, value, warnings) if isinstance(value, dict) else []
        warnings[UNKNOWN] += not inside and not (isinstance(value, list) and value)
        found += inside
        if not found and warnings[UNKNOWN] >= RECORDS_TRIED:
            raise TranscriptError(f"not a transcript: no message in its first {RECORDS_TRIED:,} records")
    return found


def _in_object(path: Path, document: Record, warnings: Warnings) -> list[Recording]:
    state = document.get("values")  # a LangGraph thread
    holder = state if isinstance(state, dict) and "messages" in state else document
    for key in _RECORD_KEYS:
        if not isinstance(records := holder.get(key), list):
            continue
        if _is_session(Recording(path, records[:RECORDS_TRIED], holder)) and not _holds_many_chats(holder):
            return [Recording(path, records, holder, _session_id(document))]
    return chat_history.chats(path, document, warnings)


def _is_session(recording: Recording) -> bool:
    return message_list.recognises(recording) or any(known.recognises(recording) for known in HARNESSES)


def _holds_many_chats(document: Record) -> bool:
    """A chat's id may happen to be `history` or `messages`."""
    values = document.values()
    return all(isinstance(value, list) for value in values) and sum(map(chat_history.holds_messages, values)) > 1


def _session_id(document: Record) -> str | None:
    holders = [holder for holder in (document, document.get("metadata")) if isinstance(holder, dict)]
    ids = (holder.get(key) for holder in holders for key in _ID_KEYS)
    return next((str(found) for found in ids if isinstance(found, str | int)), None)
