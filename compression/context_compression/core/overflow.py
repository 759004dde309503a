"""Recognising a provider's refusal of a request as too long, and what it tells us."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.exceptions import ContextOverflowError, OutputParserException
from langchain_core.messages import BaseMessage
from pydantic import ValidationError

from context_compression.core.budget import LARGEST_SCALE
from context_compression.core.text import error_text, strings_in

_PHRASES = re.compile(
    r"context[_ ]length[_ ]exceeded|context.?window.?exceed|exceed_context_size|exceed context limit"
    r"|maximum (?:context (?:length|limit)|(?:prompt|input) length is)|maximum allowed input length"
    r"|(?:exceeds?|longer than|greater than) the (?:available |model\\?'?s )?context (?:size|window|length)"
    r"|(?:prompt|input) (?:is )?too long|input tokens exceed|too many input tokens|prompt exceeds max length"
    r"|exceeds the maximum number of tokens allowed|longer than the maximum model length|exceeded model token limit"
    r"|reduce the length of the messages|range of input length should be|`inputs` tokens \+ `max_new_tokens` must be"
    r"|but model only supports up to|context length of only|prompt token count of \d+ exceeds"
    r"|but the configured context size is|exceed model maximum",
    re.IGNORECASE,
)
# A quota can be put in the same words, and Gemini's client takes any 4xx about a token limit for an overflow.
_QUOTA = re.compile(r"RESOURCE_EXHAUSTED|quota|rate.?limit|per.minute|throttl", re.IGNORECASE)
_ABOUT_CONTEXT = re.compile(r"context.?(?:length|size|window|limit)", re.IGNORECASE)
_URL = re.compile(r"https?://[^\s\"']+")
_OWN_WORDS = re.compile(r"\b(?:message|error|detail|code|type)\W+$", re.IGNORECASE)
_N = r"(\d[\d,]{2,12})"
_WINDOW = re.compile(
    rf"(?:maximum (?:context|model|prompt|input|allowed input) length|context size) (?:is|of) {_N}"
    rf"|context (?:size|length) (?:\(|of only ){_N}|n_ctx\W+{_N}|> {_N}|(?:limit of|token limit:) {_N}"
    rf"|with {_N} maximum context length|tokens allowed \(?{_N}|supports up to {_N}|must be <= {_N}|be \[1, {_N}",
    re.IGNORECASE,
)
_SENT = re.compile(
    rf"{_N} in the messages|(?:resulted in|request has|prompt has|contains|too long:|context limit:|given:) {_N}"
    rf"|(?:request|input) \({_N}|(?:token count|input length|current length) (?:\(|is |of )?{_N}"
    rf"|prompt \(length {_N}|\(requested: {_N}",
    re.IGNORECASE,
)
_REPLY = re.compile(
    rf"{_N} in the (?:completion|output)|\d \+ {_N} >|requested {_N} output tokens|is too large: {_N}"
    rf"|and {_N} `max_new_tokens`"
)
_SMALLEST_WINDOW = 1_000


class Overflow(NamedTuple):
    """The sizes that a refusal names."""

    window: int | None = None
    sent: int | None = None
    """The request's size by the provider's count."""
    reply: int | None = None
    """The room that the provider keeps for the reply."""

    def plausible(self, counted: int, reply_tokens: int | None) -> Overflow:
        """Without its sizes, if no model has such a window or a request of `counted` tokens was far from filling it."""
        largest = max(self.sent or 0, counted * LARGEST_SCALE) + (self.reply or reply_tokens or 0)
        return self if self.window and _SMALLEST_WINDOW <= self.window <= largest else Overflow()

    def ceiling(self, counted: int, attempt: int) -> int:
        """A size, by our count, that should be accepted where `counted` was refused."""
        room = (self.window or 0) - (self.reply or 0)
        if self.sent and 0 < room < self.sent:
            return int(counted * room / self.sent * 0.95 ** (attempt + 1))
        guess = counted * (0.75 if attempt == 0 else 0.5)
        return int(room * 0.95 if 0 < room < counted else guess)


def read_overflow(error: BaseException, request: Sequence[BaseMessage] = ()) -> Overflow | None:
    """What `error` says about the window, or None if it is about something else or only quotes a refusal."""
    if _is_about_a_reply(error):
        return None
    whole = error_text(error)
    has_phrase = _PHRASES.search(whole)
    if not (has_phrase or isinstance(error, ContextOverflowError)):
        return None
    parts = [[message.content, getattr(message, "tool_calls", None)] for message in request]
    quotable = [text for text in strings_in(parts) if _PHRASES.search(text)]
    text = _without_quotations(whole, quotable)
    # Clients choose the error's type by these words too, wherever they stand.
    if has_phrase and not _PHRASES.search(text):
        return None
    if _QUOTA.search(text) and not _ABOUT_CONTEXT.search(text):
        return None
    # An echo of part of a message cannot be told from a refusal, so it must at least not set the window.
    if (named := _WINDOW.search(text)) and any(named[0] in said for said in quotable):
        return Overflow()
    return Overflow(*(_number(pattern, text) for pattern in (_WINDOW, _SENT, _REPLY)))


def ran_out_of_window(replies: Sequence[BaseMessage]) -> bool:
    """Claude and Bedrock may accept a request and then stop mid-reply at the edge of the window."""
    stops = (message.response_metadata.get(key) for message in replies for key in ("stop_reason", "stopReason"))
    return "model_context_window_exceeded" in stops


def _is_about_a_reply(error: BaseException) -> bool:
    """The model has answered, and the error may quote it. LangChain's structured-output errors carry the reply."""
    return isinstance(error, ValidationError | OutputParserException) or hasattr(error, "ai_message")


def _without_quotations(text: str, quotable: Sequence[str]) -> str:
    """A user may have pasted the very words of a refusal, so these stay where they are the provider's whole message."""

    def drop(quotation: re.Match[str]) -> str:
        return quotation[0] if _OWN_WORDS.search(quotation.string[: quotation.start()][-40:]) else ""

    for said in quotable:
        if said in text:
            text = re.sub(rf"[\"'`]{re.escape(said)}\\?[\"'`]", drop, text)
    return _URL.sub("", text)


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text)
    return int(next(filter(None, match.groups())).replace(",", "")) if match else None
