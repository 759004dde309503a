"""Whose words a message holds. Its role alone does not say: code sends user messages, and users answer tools."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from context_compression.core.history import History
from context_compression.core.messages import Call, is_error, other_blocks, role_of, text_of
from context_compression.core.text import one_line, strings_in

# Whole names only: a tool such as `validate_user_input` must not get to speak for the user.
_ASKS_THE_USER = re.compile(
    r"(?:mcp__\w+__)?(?:ask_?(?:the_?)?(?:user|human)(?:_?question)?|ask_followup_question"
    r"|(?:get|request)_?(?:user|human)_?input|human(?:_assistance|_input)?)",
    re.IGNORECASE,
)
_HUMAN_DECISION = "hitl_interrupt_decision"
_REJECTION = re.compile(r"User rejected the tool call for `[^`]*` with reason: ")
_ROLES = {"user": "user", "human": "user", "system": "system", "developer": "system"}
_ABOUT_CHARS = 300


class Spoken(NamedTuple):
    """What the user, or the app as the system, said in one message."""

    at: int
    role: str
    text: str
    about: str = ""
    """The tool call that it answers or rejects."""


def source_of(message: BaseMessage) -> str | None:
    """The feature that made a message. LangChain marks what nobody typed in this way."""
    source = message.additional_kwargs.get("lc_source")
    return source if isinstance(source, str) else None


def asks_the_user(tool: str, user_tools: Collection[str]) -> bool:
    return tool in user_tools or bool(_ASKS_THE_USER.fullmatch(tool))


def attachments_of(message: BaseMessage) -> list[Any]:
    return [block for block in other_blocks(message) if not _is_bare_text(block)]


def _is_bare_text(block: dict[str, Any]) -> bool:
    """Bedrock's own form. `text_of` cannot take it in, since stored hashes are made from that."""
    return block.keys() == {"text"} and isinstance(block["text"], str)


def spoken_in(history: History, start: int, end: int, user_tools: Collection[str]) -> Iterator[Spoken]:
    for span in history.rounds(start, end):
        message = history[span.start]
        if (role := _ROLES.get(role_of(message))) and source_of(message) is None:
            bare = [block["text"] for block in other_blocks(message) if _is_bare_text(block)]
            yield Spoken(span.start, role, "\n".join(filter(None, [text_of(message), *bare])))
        for call, index in history.pair(span):
            if index is not None and (answer := _answer(call, history[index], index, user_tools)):
                yield answer


def _answer(call: Call, result: BaseMessage, index: int, user_tools: Collection[str]) -> Spoken | None:
    source, failed = source_of(result), is_error(result)
    if not (source == _HUMAN_DECISION or (source is None and not failed and asks_the_user(call.name, user_tools))):
        return None
    text, about = text_of(result), one_line(f"{call.name}: {' | '.join(strings_in(call.args))}", _ABOUT_CHARS)
    if not failed:
        return Spoken(index, "user", text, f"answering {about}")
    reason = _REJECTION.match(text)
    return Spoken(index, "user", text[reason.end() :], f"rejecting {about}") if reason else None
