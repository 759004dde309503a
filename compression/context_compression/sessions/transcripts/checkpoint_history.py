"""The whole conversation of a LangGraph thread, from the states that its `messages` went through."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, SystemMessage, ToolMessage

from context_compression.core.messages import calls_of
from context_compression.core.speakers import source_of
from context_compression.sessions.opening import archive_behind
from context_compression.sessions.transcripts.transcript import COMPACTION, REWOUND, Warnings

_REMOVE_ALL = "__remove_all__"


@dataclass(eq=False)
class _Entry:
    """A message of the thread, through all its versions."""

    latest: BaseMessage
    first_sent: BaseMessage
    time: Any
    was_sent: bool = False


class ThreadHistory:
    """Keeps each message as the model was first sent it, after middleware has shortened or removed it."""

    def __init__(self, warnings: Warnings) -> None:
        self.time: Any = None
        """Given to the messages that are seen next."""
        self._warnings = warnings
        self._state: list[_Entry] = []
        self._history: list[_Entry] = []

    def messages(self) -> list[tuple[BaseMessage, Any]]:
        return [(entry.first_sent, entry.time) for entry in self._history]

    def write(self, update: list[BaseMessage]) -> None:
        """Apply an update as LangGraph's reducers do: by id, with removals."""
        state: dict[object, BaseMessage] = {entry.latest.id or entry: entry.latest for entry in self._state}
        for message in update:
            if not isinstance(message, RemoveMessage):
                state[message.id or object()] = message
            elif message.id == _REMOVE_ALL:
                state.clear()
            else:
                state.pop(message.id, None)
        self.see(list(state.values()))

    def see(self, messages: list[BaseMessage], *, after_gap: bool = False) -> None:
        """Take the next state. `after_gap` says that states before it were not saved."""
        same, shorter = 0, min(len(self._state), len(messages))
        while same < shorter and self._state[same].latest is messages[same]:
            same += 1
        before: dict[Any, list[_Entry]] = {}
        for entry in reversed(self._state[same:]):
            before.setdefault(_identity(entry.latest), []).append(entry)
        rest = [(message, _take(before, message)) for message in messages[same:]]
        removed = {entry for entries in before.values() for entry in entries}
        last_kept = max((at for at, (_, entry) in enumerate(rest) if entry), default=-1)
        del self._state[same:]
        if removed and not rest and any(not isinstance(entry.latest, SystemMessage) for entry in self._state):
            self._warnings[REWOUND] += len(removed)  # only the end went, as when a reply is asked for again
            self._history = [entry for entry in self._history if entry not in removed]
        elif removed and after_gap and last_kept < 0 and not any(_is_summary(message) for message, _ in rest):
            self._warnings["gaps between checkpoints, in which messages may have been removed"] += 1
        for at, (message, kept) in enumerate(rest):
            if kept:
                self._revise(kept, message)
                self._state.append(kept)
                continue
            entry = _Entry(message, message, self.time)
            if _is_summary(message) or (removed and at < last_kept and not isinstance(message, ToolMessage)):
                self._add_summary(entry, is_needed=at > last_kept and (after_gap or not self._history))
            else:
                self._add(entry, next((later for _, later in rest[at:] if later), None) if at < last_kept else None)
            self._state.append(entry)

    def _add(self, entry: _Entry, following: _Entry | None) -> None:
        if following and following in self._history:
            self._history.insert(self._history.index(following), entry)
            return
        if isinstance(entry.latest, AIMessage):
            for earlier in reversed(self._history):
                if earlier.was_sent:
                    break
                earlier.was_sent = True
        self._history.append(entry)

    def _add_summary(self, entry: _Entry, *, is_needed: bool) -> None:
        if is_needed:
            self._warnings["summaries of messages that no checkpoint holds, kept in their place"] += 1
            self._history.append(entry)
        else:
            self._warnings[COMPACTION] += 1

    def _revise(self, entry: _Entry, message: BaseMessage) -> None:
        if not entry.was_sent:  # such as a call that a person edited
            entry.first_sent = message
        elif message is not entry.latest and _substance(message) != _substance(entry.latest):
            self._warnings[COMPACTION] += 1
        entry.latest = message


def _take(entries: dict[Any, list[_Entry]], message: BaseMessage) -> _Entry | None:
    """The entry that `message` is a version of. It may have had no id before."""
    found = entries and (entries.get(_identity(message)) or entries.get(_substance(message)))
    return found.pop() if found else None


def _is_summary(message: BaseMessage) -> bool:
    return source_of(message) == "summarization" or archive_behind(message) is not None


def _substance(message: BaseMessage) -> str:
    return repr((message.type, message.content, calls_of(message), getattr(message, "tool_call_id", None)))


def _identity(message: BaseMessage) -> Any:
    """This package's summary takes over the id of a message that it replaces."""
    return (message.id, archive_behind(message)) if message.id else _substance(message)
