"""The steps at which the model had a string, and in what form. The viewer's search.js answers by the same rules."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import groupby
from typing import get_args

from context_compression.sessions.items import Form
from context_compression.sessions.request_tree import ROOT, RequestTree, Sent

_FORMS: tuple[Form, ...] = get_args(Form)
_ARCHIVING = ("summary", "window")
_UNRECORDED = "unrecorded"


@dataclass(frozen=True)
class Span:
    """Steps in a row whose requests had the string in the same forms."""

    first_step: int
    last_step: int
    forms: list[Form]
    """Only "whole" if they had it word for word anywhere, and none if they did not have it."""
    subject: str | None
    """The first part of the first request that has it so."""
    layer: str | None
    """The layer that ended the span before."""
    forked: bool
    """Whether the first step is on another branch than the step before it."""
    recorded: bool
    """Whether all the text of those requests could be searched."""


def find_spans(tree: RequestTree, pattern: re.Pattern[str]) -> list[Span]:
    """From the first request that had the string to the last of the session."""
    in_text = [bool(pattern.search(text)) for text in tree.texts.values]
    in_item: list[set[str]] = [
        {part.form for part in item.parts if in_text[part.text]} | (set() if item.recorded else {_UNRECORDED})
        for item in tree.items.values
    ]
    # A link comes after the one that it extends, so one pass settles every request.
    in_link: dict[int, set[str]] = {ROOT: set()}
    for number, (before, item) in enumerate(tree.links.values):
        in_link[number] = in_link[before] | in_item[item]

    def forms_in(sent: Sent) -> list[Form]:
        found = in_link[sent.link].union(*(in_item[item] for item in sent.prompt))
        return ["whole"] if "whole" in found else [form for form in _FORMS if form in found]

    def holders(sent: Sent, forms: list[Form]) -> list[int]:
        request = [*sent.prompt, *reversed(list(tree.items_before(sent.link)))]
        return [item for item in request if in_item[item].intersection(forms)]

    spans: list[Span] = []
    for forms, group in groupby(tree.requests, forms_in):
        if not (forms or spans):
            continue
        run = list(group)
        first, number = run[0], run[0].step.number
        forked = bool(spans) and first.earlier != number - 1
        layer = None
        if spans and not forked and (lost := [form for form in spans[-1].forms if form not in forms]):
            last_holder = tree.items.values[holders(tree.requests[number - 2], lost)[-1]]
            layer = None if "whole" in forms else _layer_that_took(last_holder.position, first)
        subject = tree.items.values[holders(first, forms)[0]].name if forms else None
        recorded = not any(sent.problem or _UNRECORDED in in_link[sent.link] for sent in run)
        spans.append(Span(number, run[-1].step.number, forms, subject, layer, forked, recorded))
    return spans


def _layer_that_took(position: int | None, sent: Sent) -> str | None:
    """The step's last edit of that message. What is no message, such as a summary, goes with an archive."""
    if sent.problem:  # it may well have had the string
        return None
    edits = [edit for edit in sent.step.edits if edit["layer"] != "offload"]
    own = [edit for edit in edits if position and position - 1 in edit["indices"]]
    likeliest = own or [edit for edit in edits if edit["layer"] in _ARCHIVING] or edits
    return likeliest[-1]["layer"] if likeliest else None
