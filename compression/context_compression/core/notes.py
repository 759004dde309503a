"""A notes job as data, and how much of the model's answer to it is believed."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from context_compression.core.cut import Note, WrittenNotes
from context_compression.core.messages import calls_of, text_of
from context_compression.core.tokens import TokenCounter

_PATH = re.compile(
    r"(?<![\w./-])(?:[\w.~-]{0,80}/){1,20}[\w.-]{0,80}\.[A-Za-z]\w{0,5}\b|\b[\w-]{2,80}\.(?:py|tsx?|rs|go|java|md|json|ya?ml|toml|txt|sh|sql|cpp)\b",
    re.ASCII,  # Chinese puts no space between a word and a path
)
_SENTENCE = re.compile(r".*?(?:[.!?;] +|[。！？；]|\n|$)")
_BULLET = re.compile(r"\s*(?:[-*•]|\d{1,3}[.)]) +|")
# Code names a file without its ending where it imports it.
_IMPORTS = ("/{}'", '/{}"', "{} import ", "import {}", "mod {};")
_PLAN = re.compile(r"\b(?:next|todo|will|should|plan(?:s|ned)?|propos\w+)\b", re.IGNORECASE)
_SECTION = re.compile(r"^(?=#{1,3} )", re.MULTILINE)
_HEADING = re.compile(r"^#{1,3} .*", re.MULTILINE)
_TITLE = re.compile(r"#{1,3} +\**(Rules|State)\W*\n", re.IGNORECASE)
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = {"length", "max_tokens", "model_context_window_exceeded", "incomplete"}
_DECLINED = {"refusal", "content_filter", "content_filtered", "guardrail_intervened", "safety", "recitation"}


class Previewed(NamedTuple):
    """A result of which the agent got only a preview, because the window was too small for it."""

    at: int
    call: str
    path: str


class NotesJob(NamedTuple):
    """Notes to take on a stretch of a conversation. It is plain data, so it can be run now or later."""

    start: int
    upto: int
    chain: str
    """The hash of the conversation before `upto`: the notes hold for no other."""
    messages: tuple[BaseMessage, ...]
    """Those from `start` to `upto`, with every result that the agent saw whole."""
    request: tuple[BaseMessage, ...] | None
    """The agent's own messages up to `upto`, if they show all that."""
    request_tokens: int
    previewed: tuple[Previewed, ...]
    earlier: WrittenNotes
    """The notes so far, with any that were taken early and are not stored in a summary yet."""
    unshown: tuple[Note, ...]
    """Those of them that the request does not show."""
    said: tuple[tuple[str, str], ...]
    """What the user said before `start`, as role and text."""
    focus: str
    tokens: int
    """The room for one note."""
    notebook_tokens: int
    """The room for all of them. If it is no more than for one, each note replaces the last."""


class Sections(NamedTuple):
    """An answer to our own prompt, taken apart."""

    text: str
    state: str = ""
    quotations: tuple[str, ...] = ()


class UnusableNotesError(ValueError):
    """The summary model's answer cannot be used. The message says why."""


class CutOffError(UnusableNotesError):
    """It stopped at the output limit, so a shorter one may do."""


def answer_in(reply: BaseMessage, counter: TokenCounter, most_tokens: int) -> str:
    """The text of a reply that is whole and is notes."""
    stops = {str(reply.response_metadata.get(key)).lower() for key in _STOP_KEYS}
    if stops & _CUT_OFF:
        raise CutOffError("the summary model stopped at its output limit")
    if stops & _DECLINED:
        raise UnusableNotesError("the summary model declined to answer")
    if calls_of(reply):
        raise UnusableNotesError("the summary model called a tool")
    answer = text_of(reply)
    if answer.lstrip().startswith("<think>") or "<think>" not in answer:  # some templates send the opening tag
        answer = answer.partition("</think>")[2] if "</think>" in answer else answer
    if counter(answer) > most_tokens:
        raise UnusableNotesError("the summary model answered with too much")
    if not any(map(str.isalnum, answer)):
        raise UnusableNotesError("the summary model answered with nothing usable")
    return answer.strip()


def read_sections(answer: str, was_shown: Callable[[str], bool]) -> Sections:
    """`answer` by its parts, less its claims about paths that the model was never shown."""

    def is_known(part: str) -> bool:
        module = part.rpartition(".")[0]
        return was_shown(part) or bool(module and any(was_shown(form.format(module)) for form in _IMPORTS))

    def is_founded(sentence: str) -> bool:
        # By parts, since a real path may have been shown as a folder and a name, or with backslashes.
        parts = (part for path in _PATH.findall(sentence) for part in path.lstrip("~").split("/") if part.strip("."))
        return all(map(is_known, parts)) or bool(_PLAN.search(sentence))

    def founded_line(line: str) -> str:
        bullet = _BULLET.findall(line)[0]
        kept = bullet + "".join(filter(is_founded, _SENTENCE.findall(line, len(bullet))))
        if kept == line:
            return line
        return "" if kept == bullet else kept.rstrip("; ；")

    def founded(text: str) -> str:
        return "\n".join(filter(None, map(founded_line, text.splitlines())))

    body, state, quotations = [], "", []
    for section in _SECTION.split(answer):
        title = _TITLE.match(section)
        if title is None:
            body.append(founded(section))
        elif title[1].lower() == "state":
            state = founded(section)
        else:
            quotations += [line.strip("-*• \t").strip("\"“”'「」") for line in section.splitlines()[1:]]
    text = "\n".join(filter(None, body))
    if not (_HEADING.sub("", f"{text}\n{state}").strip() or any(quotations)):
        raise UnusableNotesError("the summary model answered with nothing usable")
    return Sections(text, state, tuple(filter(None, quotations)))
