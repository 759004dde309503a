"""A conversation's messages, each hashed and counted once, and grouped into rounds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from context_compression.core.messages import Call, calls_of, count_block, count_message, fingerprint, kind_of, role_of
from context_compression.core.provider_blocks import (
    THINKING_BLOCKS,
    compacts,
    continues_server_call,
    is_server_result,
    reply_blocks,
    request_tokens,
    script_calls,
    sealed_tokens,
)
from context_compression.core.sizes import artifact_bytes, message_bytes
from context_compression.core.tokens import TokenCounter

_ALSO_HASHED = ("tool_call_id", "invalid_tool_calls", "role")

IsIgnorable = Callable[[int, BaseMessage], bool]
"""Whether a new version of the message at some index may be ignored."""


class Answered(NamedTuple):
    """A call that has its result."""

    reply: int
    position: int
    """Among the reply's calls."""
    call: Call
    result: int


class Entry:
    """One message, and what has been worked out about it."""

    __slots__ = ("calls", "chain", "content", "message", "size", "thought", "tokens")

    def __init__(self, message: BaseMessage, after: str) -> None:
        self.chain = fingerprint(message, after)
        """A hash of this message and all before it."""
        self.tokens: int | None = None
        self.thought = 0
        """The tokens of its thinking that its text does not show."""
        self.size = message_bytes(message)
        self.message = message
        self.hold(message)

    def hold(self, message: BaseMessage) -> None:
        if message is not self.message:
            self.size += artifact_bytes(message) - artifact_bytes(self.message)
        self.message = message
        self.content = message.content
        self.calls = message.__dict__.get("tool_calls")

    def says_the_same_as(self, message: BaseMessage) -> bool:
        fields = message.__dict__
        return (
            type(message) is type(self.message)
            and message.content == self.content
            and fields.get("tool_calls") == self.calls
            and all(fields.get(key) == self.message.__dict__.get(key) for key in _ALSO_HASHED)
        )

    def is_version_of(self, message: BaseMessage) -> bool:
        return message.id == self.message.id and not self.was_mutated()

    def was_mutated(self) -> bool:
        """Human approval, for one, rewrites a reply's calls in place."""
        return self.message.content is not self.content or self.message.__dict__.get("tool_calls") is not self.calls


class History:
    """Indexed from the conversation's first message, also when those before `start` have been pruned."""

    def __init__(self, counter: TokenCounter, seed: str) -> None:
        self.counter = counter
        self.start = 0
        self.size = 0
        """About how many bytes the messages at hand take, with their media and artifacts."""
        self.reloads = 0
        """How often the messages were exchanged for others, which may differ in ids and metadata."""
        self.added_behind = 0
        """How many of the last messages are only in this request, as a reminder from outer middleware is."""
        self.compacted_at = 0
        """The latest reply with a summary by the provider, which reads nothing before it."""
        self.thought = 0
        """At least the tokens of hidden thinking in any request."""
        self._has_scripts = False
        self._seed = seed
        self._entries: list[Entry] = []
        self._messages: list[BaseMessage] = []

    @property
    def end(self) -> int:
        return self.start + len(self._entries)

    @property
    def own_end(self) -> int:
        """The end, less the messages that are only in this request."""
        return self.end - self.added_behind

    def __getitem__(self, index: int) -> BaseMessage:
        return self._messages[index - self.start]

    def between(self, start: int, end: int) -> list[BaseMessage]:
        return self._messages[start - self.start : end - self.start]

    def tokens(self, index: int) -> int:
        entry = self._entries[index - self.start]
        if entry.tokens is None:
            entry.thought = self._hidden_thinking(index)
            entry.tokens = self._count(index, entry.message)
            self.thought += entry.thought
        return entry.tokens

    def tokens_as(self, index: int, edited: BaseMessage) -> int:
        """The size of the message at `index` if it is sent as `edited`."""
        self.tokens(index)
        return self._count(index, edited)

    def goes_to_script(self, index: int) -> bool:
        """Whether this is a result for code that the provider runs, which the model never sees."""
        if not (self._has_scripts and isinstance(result := self[index], ToolMessage)):
            return False
        return result.tool_call_id in script_calls(self[self.round_start(index)])

    def _count(self, index: int, message: BaseMessage) -> int:
        thought = self._entries[index - self.start].thought
        still_thinks = thought and any(kind_of(block) in THINKING_BLOCKS for block in message.content)
        return self._without_thought(index, message) + (thought if still_thinks else 0)

    def _without_thought(self, index: int, message: BaseMessage) -> int:
        if not (blocks := reply_blocks(message)):
            return 0 if self.goes_to_script(index) else count_message(message, self.counter)
        if self._has_scripts and isinstance(message, AIMessage) and (unseen := script_calls(message)):
            content = [block for block in message.content if isinstance(block, str) or block.get("id") not in unseen]
            calls = [call for call in message.tool_calls if call["id"] not in unseen]
            message = message.model_copy(update={"content": content, "tool_calls": calls})
        return count_message(message, self.counter) + sealed_tokens(list(filter(is_server_result, blocks)))

    def _hidden_thinking(self, index: int) -> int:
        """Thinking takes its full length in later requests, though its text is a summary or left out."""
        reply = self[index]
        blocks = reply_blocks(reply)
        thinking = [block for block in blocks if block.get("type") in THINKING_BLOCKS]
        if not (thinking and isinstance(reply, AIMessage)):
            return 0
        counter = self.counter
        shown = count_message(reply, counter) - count_block(list(filter(is_server_result, blocks)), counter)
        written = reply.usage_metadata["output_tokens"] if reply.usage_metadata else 0
        if written > shown // 2:
            return max(written - shown, 0)
        # The report is missing, or cannot be of this reply.
        return max(sealed_tokens(thinking) - count_block(thinking, counter), self._unexplained_growth(index, reply), 0)

    def _unexplained_growth(self, index: int, reply: AIMessage) -> int:
        """By how much more than its messages the request grew in the step before `reply`."""
        for at in reversed(range(self.start, index)):
            if isinstance(previous := self[at], AIMessage):
                if not (before := request_tokens(previous)):
                    break
                return request_tokens(reply) - before - sum(self._without_thought(i, self[i]) for i in range(at, index))
        return 0

    def chain(self, end: int) -> str | None:
        """The hash of all messages before `end`; None if that point is not at hand."""
        if not self.start <= end <= self.end:
            return None
        return self._entries[end - self.start - 1].chain if end > self.start else self._seed

    def append(self, message: BaseMessage) -> None:
        self._entries.append(Entry(message, self._entries[-1].chain if self._entries else self._seed))
        self._messages.append(message)
        self.size += self._entries[-1].size
        if not isinstance(message.content, str):
            self.compacted_at = self.end - 1 if compacts(message) else self.compacted_at
            self._has_scripts = self._has_scripts or bool(script_calls(message))

    def restart_at(self, start: int, seed: str) -> bool:
        """Forget what lies before `start`. Returns whether that point was on this history's path."""
        on_path = self.chain(start) == seed
        dropped = start - self.start if on_path else len(self._entries)
        self.size -= sum(entry.size for entry in self._entries[:dropped])
        del self._entries[:dropped], self._messages[:dropped]
        self.start, self._seed = start, seed
        self.compacted_at = self.compacted_at if on_path else 0
        return on_path

    def follow(self, messages: list[BaseMessage], watched_from: int, is_ignorable: IsIgnorable | None = None) -> int:
        """Become `messages`, but for ignorable changes. Returns the index of the first that is new or different."""
        kept = len(self._messages)
        # Lists compare by identity first, so the usual case touches no old message.
        extended = 0 < kept <= len(messages) and messages[kept - 1] is self._messages[-1]
        watched = self._entries[max(watched_from - self.start, 0) :]
        if not (extended and messages[:kept] == self._messages and not any(map(Entry.was_mutated, watched))):
            kept = self._adopt_equal_opening(messages, is_ignorable)
        for message in messages[kept:]:
            self.append(message)
        return self.start + kept

    def _adopt_equal_opening(self, messages: list[BaseMessage], is_ignorable: IsIgnorable | None) -> int:
        self.reloads += 1
        kept = 0
        for entry, message in zip(self._entries, messages, strict=False):
            if entry.says_the_same_as(message):
                entry.hold(message)
            elif not (is_ignorable and entry.is_version_of(message) and is_ignorable(self.start + kept, message)):
                break
            kept += 1
        del self._entries[kept:]
        self.size = sum(entry.size for entry in self._entries)
        self._messages = [entry.message for entry in self._entries]
        if self.compacted_at >= self.end:
            self.compacted_at = max((at for at in range(self.start, self.end) if compacts(self[at])), default=0)
        return kept

    def rounds(self, start: int, end: int | None = None) -> Iterator[range]:
        """Each message from `start` up to `end`, with the results that follow it. Cuts fall between rounds."""
        messages, first, last = self._messages, self.start, self.end
        end = last if end is None else min(end, last)
        while start < end:
            stop = start + 1
            while stop < last and isinstance(messages[stop - first], ToolMessage):
                stop += 1
            yield range(start, stop)
            start = stop

    def round_start(self, index: int) -> int:
        while index > self.start and isinstance(self[index], ToolMessage):
            index -= 1
        return index

    def may_follow_summary(self, index: int) -> bool:
        """Whether the round at `index` is valid with what came before it gone."""
        if role_of(self[index]) == "system":  # Claude takes one only straight after the user's turn
            return index == self.start or role_of(self[index - 1]) == "assistant"
        return isinstance(self[index].content, str) or not continues_server_call(self[index])

    def last_boundary(self) -> int:
        """Where a summary of everything ends. One that covered a reminder would not hold for the next request."""
        return self.own_end if self.added_behind and self.may_follow_summary(self.own_end) else self.end

    def newest_round(self) -> range:
        """The last round that is the conversation's own."""
        end = self.own_end
        return range(self.round_start(end - 1), end) if end > self.start else range(self.end, self.end)

    def seen_upto(self) -> int:
        """The agent has seen the results before this index: they were in the request that gave its latest reply."""
        replies = (at for at in reversed(range(self.start, self.own_end)) if isinstance(self[at], AIMessage))
        return next(replies, self.start)

    def answered(self, start: int, end: int) -> Iterator[Answered]:
        """The calls that have a result, in the rounds that begin from `start` up to `end`."""
        for span in self.rounds(start, end):
            for position, (call, result) in enumerate(self.pair(span) if len(span) > 1 else ()):
                if result is not None:
                    yield Answered(span.start, position, call, result)

    def pair(self, span: range) -> list[tuple[Call, int | None]]:
        """A round's calls, each with the index of its result. Ids may repeat, even within a round."""
        waiting: dict[str | None, list[int]] = {}
        for index in reversed(span[1:]):
            waiting.setdefault(getattr(self[index], "tool_call_id", None), []).append(index)
        return [(call, waiting[call.id].pop() if waiting.get(call.id) else None) for call in calls_of(self[span[0]])]
