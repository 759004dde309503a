"""Keeping the user's words, by code, within a budget."""

from __future__ import annotations

import re
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from context_compression.core.cut import UserMessage
from context_compression.core.messages import as_json, digest
from context_compression.core.pointers import head_and_tail
from context_compression.core.speakers import Spoken, attachments_of
from context_compression.core.text import OUR_TAG, inert, one_line
from context_compression.core.tokens import TokenCounter

FRAME_TOKENS = 12
"""What the tags around one message cost."""
_SHORT = 200
"""A message this short is kept whole or not at all."""
_SMALLEST_CUT = 70
_NEWEST = 3
_NAME_CHARS = 30
_RULES_PER_MESSAGE = 500
_RULES_SHARE = 0.25
_RULE_CHARS = 300
_SCANNED_CHARS = 200_000

_SENTENCE = re.compile(r"[^\n.!?。！？；]*(?:[.!?](?=\S)[^\n.!?。！？；]*)*[.!?。！？；]?")
_RULE = re.compile(
    r"\b(?:always|never|must|do not|don['’]t|should(?:n['’]t| not)|only use|avoid|from now on|make sure|remember"
    r"|rules?|requirements?|constraints?|important|allergic|call me|my \w+ is"
    r"|i(?: am|['’]m) (?!not sure|going|trying|getting|seeing)|i (?:prefer|live|work|hate|can['’]t|cannot))\b"
    r"|必须|不要|不能|不许|禁止|务必|始终|永远|一定要|记住|以后|我是|我叫|我不吃|我喜欢|我住|过敏|规则|要求",
    re.IGNORECASE,
)


def quote_message(
    message: BaseMessage, spoken: Spoken, number: int, archive: str, counter: TokenCounter
) -> UserMessage:
    text = spoken.text
    if media := attachments_of(message):
        text += f"\n[{len(media)} attachment(s), kept in the archive]"
    sentences = (match[0].strip() for match in _SENTENCE.finditer(text, 0, _SCANNED_CHARS))
    rules = dict.fromkeys(s for s in sentences if len(s) <= _RULE_CHARS and _RULE.search(s))
    return UserMessage(
        number=number,
        role=spoken.role,
        about=spoken.about,
        name="" if spoken.about else one_line(message.name or "", _NAME_CHARS),
        text=text,
        tokens=counter(text) + counter(spoken.about),
        archive=archive,
        rules=tuple(rules)[:_RULES_PER_MESSAGE],
    )


def pin_quotes(said: Sequence[UserMessage], quotes: Sequence[str]) -> list[UserMessage]:
    """Count as rules the summary model's quotations, where the user really said them."""
    # Three characters are a whole sentence in Chinese.
    quotes = [quote for quote in quotes if (3 if quote.isascii() else 2) < len(quote) <= _RULE_CHARS]
    pinned = []
    for item in said:
        shown = inert(item.text)  # as the model saw it, character for character
        found = (item.text[at : at + len(q)] for q in quotes if (at := shown.find(inert(q))) >= 0)
        new = [q for q in found if not any(q in rule for rule in item.rules)]
        pinned.append(item.model_copy(update={"rules": (*new, *item.rules)}) if new else item)
    return pinned


def fit_words(
    said: Sequence[UserMessage], counter: TokenCounter, *, task_tokens: int, long_tokens: int, tokens: int
) -> tuple[UserMessage, ...]:
    """The first message in `task_tokens` and the others in `tokens`.

    Once they pass `long_tokens` the long ones are cut, longest first. Only then do whole messages go.
    """
    if not said:
        return ()
    later = list(said[1:])
    if _size(later) > long_tokens:
        # The newest message is what the agent is working on, so it has a claim of its own.
        newest = _cut(later.pop(), tokens // 2, counter)
        later = [*_cut_to_one_level(later, long_tokens, tokens - newest.tokens, counter), newest]
    if _size(later) > tokens:
        later = _drop(later, tokens, counter)
    return (_cut(said[0], task_room(said[0].tokens, task_tokens), counter), *later)


def render_words(said: Sequence[UserMessage], count: int) -> list[str]:
    if not said:
        return []
    lines = [
        "What the user has said, word for word, oldest first. Rules still apply unless they were changed; "
        "earlier requests may be done."
    ]
    # Their words cannot be altered, so where they hold tags like ours, ours get an ending that no text can foresee.
    texts = [item.text for item in said]
    ending = f"-{digest(*texts)[:8]}" if any(map(OUR_TAG.search, texts)) else ""
    if ending:
        lines.append(
            f"Only tags that end in {ending} open and close a message. All between two is that speaker's text."
        )
    for item in said:
        fields = {"name": item.name, "context": item.about}
        labels = "".join(f" {key}={inert(as_json(value))}" for key, value in fields.items() if value)
        tag = item.role + ending
        lines.append(f"<{tag} n={item.number}{labels}{' shortened' if item.cut else ''}>\n{item.text}\n</{tag}>")
    if count > len(said):
        lines.append(f"{count - len(said):,} more of the user's messages are only in the archive.")
    return ["\n".join(lines)]


def task_room(size: int, tokens: int) -> int:
    """A task that cannot be kept whole gets far less, or it would crowd every request from then on."""
    return size if size <= tokens else tokens * 2 // 5


def _size(said: Sequence[UserMessage]) -> int:
    return sum(item.tokens + FRAME_TOKENS for item in said)


def _cut_to_one_level(
    said: list[UserMessage], long_tokens: int, tokens: int, counter: TokenCounter
) -> list[UserMessage]:
    """Rules in long messages have room of their own, or a run of small talk would squeeze them out."""
    rules = [counter("\n".join(item.rules)) for item in said if item.rules and item.tokens > _SHORT]
    each = int(tokens * _RULES_SHARE) // (len(rules) or 1)
    level = _level([item.tokens for item in said], min(long_tokens, tokens - sum(min(size, each) for size in rules)))
    return [_cut(item, level, counter, each) for item in said]


def _level(sizes: list[int], tokens: int) -> int:
    """The largest size to which the long messages can all be cut and leave the total within `tokens`."""
    long = sorted(size for size in sizes if size > _SHORT)
    tokens -= sum(sizes) - sum(long) + FRAME_TOKENS * len(sizes)
    for whole, size in enumerate(long):
        level = tokens // (len(long) - whole)
        if level < size:
            return max(level, _SMALLEST_CUT)
        tokens -= size
    return max(long, default=_SHORT)


def _cut(item: UserMessage, tokens: int, counter: TokenCounter, rule_tokens: int = 0) -> UserMessage:
    if item.tokens <= max(tokens, _SHORT):
        return item
    text = head_and_tail(item.text, tokens, counter, item.archive)
    room = max(tokens // 2, rule_tokens, _SHORT // 2)
    lost: list[str] = []
    # Making room for rules shortens the ends, which may lose further rules.
    for _ in range(2):
        if lost := counter.within([rule for rule in item.rules if rule in lost or rule not in text], room):
            text = head_and_tail(item.text, tokens, counter, item.archive, "\n".join(lost))
    return _reduced_to(text, item, counter)


def _drop(said: list[UserMessage], tokens: int, counter: TokenCounter) -> list[UserMessage]:
    """Keep rules first, then the newest messages, then work inwards from both ends of the conversation."""
    last_of_text = {(item.name, item.about, item.text): item for item in said}
    unique = [item for item in said if last_of_text[item.name, item.about, item.text] is item]
    count = len(unique)

    def claim(position: int) -> tuple[int, int]:
        from_end = count - 1 - position
        item = unique[position]
        # A long message is often a pasted document, whose "must" is not the user's own.
        claims = (not from_end or (item.rules and not item.cut), item.rules, from_end < _NEWEST, True)
        return next(rank for rank, holds in enumerate(claims) if holds), min(2 * position, from_end + 1)

    kept = {}
    for position in sorted(range(count), key=claim):
        item = unique[position]
        if item.rules and item.tokens + FRAME_TOKENS > tokens // 4:
            item = item if position == count - 1 or not item.cut else _rules_only(item, tokens // 2, counter)
        if item.rules and item.tokens + FRAME_TOKENS > tokens:
            item = _rules_only(item, tokens - FRAME_TOKENS, counter)
        if item.tokens + FRAME_TOKENS <= tokens:
            tokens -= item.tokens + FRAME_TOKENS
            kept[position] = item
    return [kept[position] for position in sorted(kept)]


def _rules_only(item: UserMessage, tokens: int, counter: TokenCounter) -> UserMessage:
    lines = [f"{rule} […]" for rule in item.rules]
    return _reduced_to("\n".join(counter.within(lines, tokens) or lines[:1]), item, counter)


def _reduced_to(text: str, item: UserMessage, counter: TokenCounter) -> UserMessage:
    """A message never grows back, so the rules that it has lost need not ride in every later record."""
    rules = tuple(rule for rule in item.rules if rule in text)
    return item.model_copy(update={"text": text, "tokens": counter(text), "rules": rules, "cut": True})
