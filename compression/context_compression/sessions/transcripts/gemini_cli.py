"""Gemini CLI's session files: one JSON object, or in later releases a log of changes to one."""

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from context_compression.sessions.transcripts import gemini_contents
from context_compression.sessions.transcripts.fields import extend_reply, object_at, objects_at, text_at
from context_compression.sessions.transcripts.gemini_contents import parts_of
from context_compression.sessions.transcripts.transcript import (
    BOOKKEEPING,
    COMPACTION,
    REASONING,
    REWOUND,
    UNKNOWN,
    Record,
    Recording,
    Warnings,
)

NAME = "Gemini CLI"

_NOTICES = ("info", "error", "warning")


def recognises(recording: Recording) -> bool:
    header = recording.document or next(recording.objects(), {})
    # A list of whole sessions is not the lines of one.
    return "projectHash" in header and not all("messages" in record for record in recording.objects())


def read(recording: Recording) -> list[BaseMessage]:
    log = _Log(recording.warnings)
    for line in recording:
        if "$rewindTo" in line:
            log.rewind(text_at(line, "$rewindTo"))
        elif "messages" in (update := object_at(line, "$set")):
            log.restate(objects_at(update, "messages"))
        elif "projectHash" in line:
            recording.session_id = text_at(line, "sessionId") or recording.session_id
            log.add(objects_at(line, "messages"))
        elif "id" in line and "type" in line:
            log.add([line])
        else:
            recording.warnings[BOOKKEEPING if update else UNKNOWN] += 1
    return _messages(list(log.records.values()), recording)


class _Log:
    """Follows the changes, keeping each message as it was before the CLI shortened or summarised it."""

    def __init__(self, warnings: Warnings) -> None:
        self.records: dict[str, Record] = {}
        self._warnings = warnings
        self._copies: dict[str, Record] = {}
        """What the CLI put in the place of the history, under new ids."""
        self._copied_upto: dict[str, int] = {}

    def add(self, records: list[Record]) -> None:
        """A record is written again whenever it gains something, such as results."""
        self.records.update({text_at(r, "id"): r for r in records if text_at(r, "id") not in self._copies})

    def rewind(self, target: str) -> None:
        copy = self._copies.get(target)
        for place, (key, record) in reversed(list(enumerate(self.records.items()))):
            if key == target or (copy and parts_of(copy.get("content")) == parts_of(record.get("content"))):
                self._undo_from(place)
                return
        self._warnings["rewinds to a message that is not in the log, ignored"] += 1

    def restate(self, records: list[Record]) -> None:
        """The whole history is written again at the start, and after it was shortened, summarised or rolled back."""
        if not any(map(_is_spoken, self.records.values())):
            self.add(records)
            return
        ids, known = [text_at(record, "id") for record in records], list(self.records)
        # The CLI may first log a shortened history line by line. Such replies name no model.
        if 1 < len(ids) < len(known) and known[-len(ids) :] == ids and not any("model" in r for r in records):
            self.records = {key: self.records[key] for key in known[: -len(ids)]}
        new = {key: record for key, record in zip(ids, records, strict=True) if key not in self.records}
        self._warnings[COMPACTION] += not new.keys() <= self._copies.keys()
        self._copies |= new
        if ids and ids[-1] in new:
            self._undo_from(self._copied_upto.setdefault(ids[-1], len(self.records)))
        else:
            self._undo_from(known.index(ids[-1]) + 1 if ids else 0)

    def _undo_from(self, place: int) -> None:
        for key in list(self.records)[place:]:
            self._warnings[REWOUND if _is_spoken(self.records.pop(key)) else BOOKKEEPING] += 1


def _is_spoken(record: Record) -> bool:
    return record.get("type") in ("user", "gemini")


def _messages(records: list[Record], recording: Recording) -> list[BaseMessage]:
    answered = {_response_id(part) for record in records for part in parts_of(record.get("content"))} - {""}
    messages: list[BaseMessage] = []

    def add(source: Record, parts: list[Record]) -> None:
        found = gemini_contents.convert({"role": "user", "parts": parts}, recording.warnings)
        recording.stamp(source, found)
        messages.extend(found)

    for record in records:
        parts = parts_of(record.get("content"))
        if record.get("type") == "gemini":
            try:
                _add_reply(messages, record, parts, recording)
            except ValueError as error:
                raise ValueError(f"message {text_at(record, 'id')}: {error}") from error
            for call in objects_at(record, "toolCalls"):
                if text_at(call, "id") not in answered:  # later releases log results as a user message too
                    add(call, _result_parts(call))
        elif record.get("type") == "user" or any("inlineData" in part for part in parts):  # audio goes in a notice
            add(record, parts)
        else:
            recording.warnings[BOOKKEEPING if record.get("type") in _NOTICES else UNKNOWN] += 1
    if messages and isinstance(messages[0], HumanMessage) and messages[0].text.startswith("<session_context>"):
        messages[0] = SystemMessage(messages[0].content)  # so that the first user message is the task
    return messages


def _add_reply(messages: list[BaseMessage], record: Record, parts: list[Record], recording: Recording) -> None:
    if not any(part.get("thought") for part in parts):
        recording.warnings[REASONING] += len(objects_at(record, "thoughts"))
    calls = [] if any("functionCall" in part for part in parts) else objects_at(record, "toolCalls")
    whole = [*parts, *({"functionCall": call} for call in calls)]
    found = gemini_contents.convert({"role": "model", "parts": whole}, recording.warnings)
    match messages[-1:], found:
        # Calls are logged apart from the text of their reply if a notice or a thought comes between.
        case [AIMessage(tool_calls=[]) as last], [AIMessage() as reply] if not parts:
            extend_reply(last, reply)
        case _:
            recording.stamp(record, found)
            messages += found


def _result_parts(call: Record) -> list[Record]:
    parts, call_id = parts_of(call.get("result")), text_at(call, "id")
    responses = [part for part in parts if "functionResponse" in part]
    if len(responses) > 1:  # each call of a reply may hold the results of all
        last = _response_id(responses[-1])
        return [part for part in parts if (_response_id(part) or last) == call_id]
    return parts if responses or not parts else [{"functionResponse": {"id": call_id, "parts": parts}}]


def _response_id(part: Record) -> str:
    return text_at(object_at(part, "functionResponse"), "id")
