"""What the agent works by, and so stays word for word: loaded instructions, its to-do list, pins, attachments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.config import policy_for
from context_compression.core.calls import file_use
from context_compression.core.cut import Attachments, Kept, UserMessage
from context_compression.core.draft import Draft
from context_compression.core.messages import (
    Call,
    as_json,
    count_block,
    digest,
    is_error,
    role_of,
    text_of,
)
from context_compression.core.speakers import Spoken, attachments_of, source_of
from context_compression.core.text import one_line, strings_in, without_tags
from context_compression.core.tokens import TokenCounter

_INSTRUCTION_FILE = re.compile(
    r"(?:^|[/\\])(?:(?:SKILL|AGENTS?|CLAUDE|GEMINI|CONVENTIONS|copilot-instructions)\.md|\.(?:cursor|windsurf|cline)rules)$"
)
_SKILL_TOOL = re.compile(r"(?:(?:load|use|activate|get|read|invoke)_?)?skill", re.IGNORECASE)
_TODO_TOOL = re.compile(r"(?:write|update)_?todo(?:s|_list)?|todo_?write|update_plan", re.IGNORECASE)
_TODOS = "your to-do list"
MOST_KEPT_TOKENS = 20_000
_MOST_KEPT = 100
_ABOUT = "What was loaded, written or pinned earlier, as it was. It is the user's words only if its source says so."
_MOST_NAMED = 10
_KNOWN_ROLES = ("user", "system", "assistant", "tool")
_SOURCE_CHARS = 200
_ATTACHED_BYTES = 5_000_000
_REQUEST_MESSAGES = 3
"""A request is still open after a "yes" or a "go on"."""


def find_kept(draft: Draft, earlier: Sequence[Kept] = ()) -> list[Kept]:
    """The latest version of each, among `earlier` and the shown rounds: the to-do list, then newest first."""
    found = {item.source: item for item in reversed(earlier)}
    for source, index, text in _versions(draft):
        found.pop(source, None)
        if text:
            found[source] = Kept(source=source, at=index, text=text, tokens=draft.counter(text))
    newest_first = list(found.values())[::-1]
    return sorted(newest_first, key=lambda item: item.source != _TODOS)[:_MOST_KEPT]


def _versions(draft: Draft) -> Iterator[tuple[str, int, str]]:
    """Each source, with the message that holds its text. A file that is written has no text: ours is stale."""
    history = draft.history
    for span in draft.rounds():
        message = history[span.start]
        for at in span:
            if history[at].additional_kwargs.get("pinned") is True:
                yield _pinned_source(history[at], at), at, text_of(history[at])
        if source_of(message) == "pinned_skill":
            skill = message.additional_kwargs.get("skill")
            path = skill.get("path") if isinstance(skill, dict) else None
            yield one_line(str(path or f"skill {span.start}"), _SOURCE_CHARS), span.start, text_of(message)
        for call, index in history.pair(span):
            if index is None or is_error(history[index]):
                continue
            if policy_for(call.name, draft.config).keep:
                # Calls that differ only past the end of the label are still different calls.
                label = f"result of {call.name} {as_json(call.args)}"
                ending = f" {digest(label)[:6]}" if len(label) > _SOURCE_CHARS else ""
                yield one_line(label, _SOURCE_CHARS) + ending, index, text_of(history[index])
            elif _TODO_TOOL.fullmatch(call.name):
                yield _TODOS, span.start, _todo_lines(call.args)
            elif _SKILL_TOOL.fullmatch(call.name):
                label = " ".join(["skill", *strings_in(call.args)])
                yield one_line(label, _SOURCE_CHARS), index, text_of(history[index])
            elif file := _instruction_file(call):
                yield file[0], index, text_of(history[index]) if file[1] else ""


def _pinned_source(message: BaseMessage, index: int) -> str:
    role = role_of(message) if source_of(message) is None else ""
    return f"pinned message {index + 1}, from the {role if role in _KNOWN_ROLES else 'app'}"


def _instruction_file(call: Call) -> tuple[str, bool] | None:
    """The file that a call names, and whether it reads it."""
    if not any(_INSTRUCTION_FILE.search(text[-40:]) for text in strings_in(call.args)):
        return None
    use = file_use(call)
    if not (use.path and use.action and _INSTRUCTION_FILE.search(use.path)):
        return None
    offset = call.args.get("offset") if isinstance(call.args, dict) else None
    source = f"{use.path} from line {offset}" if offset else use.path
    return one_line(source, _SOURCE_CHARS), use.action == "read"


def _todo_lines(args: Any) -> str:
    values = args.values() if isinstance(args, dict) else ()
    items = next((value for value in values if isinstance(value, list)), None)
    return "\n".join(strings_in(args) if items is None else map(_todo_line, items))


def _todo_line(item: Any) -> str:
    text = isinstance(item, dict) and (item.get("content") or item.get("step"))
    return f"- [{item.get('status', ' ')}] {text}" if text else f"- {as_json(item)}"


def fit_kept(kept: Sequence[Kept], tokens: int) -> tuple[Kept, ...]:
    """Each is kept whole or only by name: half of an instruction misleads."""
    fitted = []
    for item in kept:
        fitted.append(item if item.tokens <= tokens else item.model_copy(update={"text": "", "tokens": 0}))
        tokens -= fitted[-1].tokens
    return tuple(fitted)


def render_kept(kept: Sequence[Kept], said: Sequence[UserMessage]) -> list[str]:
    whole = {item.text for item in said}
    lines = [
        f"<kept source={without_tags(as_json(item.source))}>\n{without_tags(item.text)}\n</kept>"
        for item in reversed(kept)
        if item.text and item.text not in whole
    ]
    if lines:
        lines.insert(0, _ABOUT)
    if names := [item.source for item in kept if not item.text][:_MOST_NAMED]:
        lines.append(without_tags(f"No room here for: {'; '.join(names)}. Open them again if you need them."))
    return ["\n".join(lines)] if lines else []


def open_attachments(draft: Draft, spoken: Sequence[Spoken], said: Sequence[UserMessage], boundary: int) -> Attachments:
    """The media that the user sent last before `boundary`, while that request is open.

    `spoken` are the messages from the first shown to the end, and `said` all that are before `boundary`.
    """
    latest = draft.summary.attachments if draft.summary else Attachments()
    leaving = [item for item in spoken if item.at < boundary]
    for item, quoted in zip(leaving, said[len(said) - len(leaving) :], strict=True):
        if item.role == "user" and not item.about and (blocks := attachments_of(draft.shown(item.at))):
            latest = Attachments(number=quoted.number, blocks=tuple(blocks))
    later = [item for item in said if item.number > latest.number] + [item for item in spoken if item.at >= boundary]
    is_open = sum(item.role == "user" and not item.about for item in later) < _REQUEST_MESSAGES
    return latest if is_open else Attachments()


def fit_attachments(attachments: Attachments, counter: TokenCounter, tokens: int) -> Attachments:
    blocks, size = [], 0
    for block in attachments.blocks:
        cost, weight = count_block(block, counter), sum(map(len, strings_in(block)))
        if cost <= tokens and size + weight <= _ATTACHED_BYTES:
            blocks.append(block)
            tokens, size = tokens - cost, size + weight
    return attachments.with_only(blocks)
