"""Recognising a provider's refusal of a request as too long, and what it tells us."""

from __future__ import annotations

import re
from typing import NamedTuple

from langchain_core.exceptions import ContextOverflowError

_PHRASES = re.compile(
    r"context_length_exceeded|maximum context length|exceeds? the (?:available )?context (?:size|window|length)"
    r"|exceed_context_size|exceed context limit|(?:prompt|input) is too long|input tokens exceed"
    r"|exceeds the maximum number of tokens allowed|ContextWindowExceeded|longer than the maximum model length",
    re.IGNORECASE,
)
# A quota can be put in the same words, and Gemini's client takes any 4xx about a token limit for an overflow.
_QUOTA = re.compile(r"RESOURCE_EXHAUSTED|quota|rate.?limit|per.minute", re.IGNORECASE)
_ABOUT_CONTEXT = re.compile(r"context.?(?:length|size|window|limit)", re.IGNORECASE)
_N = r"(\d[\d,]{2,12})"
_WINDOW = re.compile(
    rf"maximum (?:context|model) length (?:is|of) {_N}|context size \({_N}|n_ctx\W+{_N}|> {_N}|limit of {_N}"
    rf"|with {_N} maximum context length|tokens allowed \(?{_N}",
    re.IGNORECASE,
)
_SENT = re.compile(
    rf"{_N} in the messages|(?:resulted in|request has|contains|too long:|context limit:) {_N}|request \({_N}"
    rf"|token count \({_N}|prompt \(length {_N}",
    re.IGNORECASE,
)
_REPLY = re.compile(rf"{_N} in the completion|\d \+ {_N} >|requested {_N} output tokens|is too large: {_N}")


class Overflow(NamedTuple):
    window: int | None = None
    sent: int | None = None
    """The request's size by the provider's count."""
    reply: int | None = None
    """The room that the provider keeps for the reply."""

    def ceiling(self, counted: int, attempt: int) -> int:
        """A size, by our count, that should be accepted where `counted` was refused."""
        room = (self.window or 0) - (self.reply or 0)
        if self.sent and 0 < room < self.sent:
            return int(counted * room / self.sent * 0.95 ** (attempt + 1))
        guess = counted * (0.75 if attempt == 0 else 0.5)
        return int(room * 0.95 if 0 < room < counted else guess)


def read_overflow(error: BaseException) -> Overflow | None:
    """What `error` says about the window, or None if it is about something else."""
    text = f"{error} {getattr(error, 'body', '')}"[:10_000]
    if not (isinstance(error, ContextOverflowError) or _PHRASES.search(text)):
        return None
    if _QUOTA.search(text) and not _ABOUT_CONTEXT.search(text):
        return None
    return Overflow(*(_number(pattern, text) for pattern in (_WINDOW, _SENT, _REPLY)))


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text)
    return int(next(filter(None, match.groups())).replace(",", "")) if match else None
