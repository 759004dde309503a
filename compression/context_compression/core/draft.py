"""The next cut, while it is being planned."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from context_compression.config import CompressionConfig
from context_compression.core.cut import Cut, Edit, EditKind, Ledger, Summary
from context_compression.core.edits import apply_edit, has_bound_thinking, signed_part
from context_compression.core.history import History
from context_compression.core.message_texts import LOST_THINKING
from context_compression.core.messages import MESSAGE_TOKENS, role_of
from context_compression.core.provider_blocks import awaits_server
from context_compression.core.view import View

_NOT_ABOUT_SIZE = {"without_thinking", "without_later_thinking", "ends_turn", "recalled"}
_UNEDITED = Edit()
_WENT_TO_SCRIPT = "[This result went to your code, not to you.]"


class Storage(NamedTuple):
    """Pure functions that say where things will be stored. The core knows no stored format."""

    text_path: Callable[[str, str, str], str]
    """From a folder, a readable stem and the text."""
    archive_file: Callable[[Sequence[BaseMessage], int, str, str | None], tuple[str, str]]
    """A path and a text, from the messages, the first one's index, their chain and the archive before."""


class Stage(NamedTuple):
    """What one layer did to a draft."""

    layer: EditKind
    before: int
    after: int
    indices: list[int]
    paths: list[str]
    details: dict[str, Any]


class Draft:
    """A cut and the texts that must be stored before it may be used."""

    def __init__(self, history: History, cut: Cut, tokens: int, config: CompressionConfig, storage: Storage) -> None:
        self.history, self.counter, self.config, self.storage = history, history.counter, config, storage
        self.base = cut
        self.summary, self.edits, self.ledger = cut.summary, dict(cut.edits), cut.ledger
        self.tokens = self._staged_tokens = tokens
        self.files: dict[str, str] = {}
        self.stages: list[Stage] = []
        self.binds_open_turn = False
        self.frozen_before = 0
        """Messages before this index should stay as they are: see `open_thinking_turn`."""
        self._touched: dict[int, None] = {}

    def copy(self) -> Draft:
        twin = copy.copy(self)
        twin.edits, twin.files = dict(self.edits), dict(self.files)
        twin.stages, twin._touched = list(self.stages), dict(self._touched)
        return twin

    @property
    def first(self) -> int:
        """The index of the first message that the request shows."""
        return self.summary.covers if self.summary else 0

    def rounds(self) -> list[range]:
        return list(self.history.rounds(self.first))

    def edit(self, index: int) -> Edit:
        return self.edits.get(index, _UNEDITED)

    def size(self, index: int) -> int:
        if index < self.history.compacted_at:
            return 0
        edit = self.edits.get(index)
        return edit.tokens if edit else self.history.tokens(index)

    def shown(self, index: int) -> BaseMessage:
        """A message as the model sees it."""
        if self.history.goes_to_script(index):
            return self.history[index].model_copy(update={"content": _WENT_TO_SCRIPT})
        edit = self.edits.get(index)
        return apply_edit(self.history[index], edit) if edit else self.history[index]

    def recent_from(self, tokens: int) -> int:
        """Where the rounds that fit in `tokens` begin. The newest is always among them."""
        start, newest = self.history.end, self.history.newest_round()
        for span in reversed(self.rounds()):
            tokens -= sum(map(self.size, span))
            if tokens < 0 and start <= newest.start:
                break
            if span.start == self.first or self.history.may_follow_summary(span.start):
                start = span.start
        return start

    def change(
        self,
        index: int,
        files: Mapping[str, str],
        *,
        points_to: str | None = None,
        may_grow: bool = False,
        **changes: Any,
    ) -> None:
        """Edit one message further, if that makes it smaller or is not about size."""
        before = self.size(index)
        old = self.edit(index)
        paths = tuple(dict.fromkeys([*old.paths, *files, *filter(None, [points_to])]))
        edit = old.model_copy(update={**changes, "paths": paths})
        tokens = self.history.tokens_as(index, apply_edit(self.history[index], edit))
        if may_grow or tokens < before or changes.keys() & _NOT_ABOUT_SIZE:
            self.edits[index] = edit.model_copy(update={"tokens": tokens})
            self.files.update(files)
            self.tokens += self.size(index) - before
            self._touched[index] = None

    def recall(self, index: int, text: str) -> None:
        """Show archived `text` with one message, or stop showing any."""
        if text != self.edit(index).recalled:
            self.change(index, {}, recalled=text)

    def set_ledger(self, ledger: Ledger) -> None:
        self.tokens += ledger.tokens - self.ledger.tokens
        self.tokens += MESSAGE_TOKENS * ((ledger.at is not None) - (self.ledger.at is not None))
        self.ledger = ledger

    def archive(self, boundary: int) -> str:
        """Add an archive of the messages shown before `boundary` to the files to be stored."""
        messages, previous = self.history.between(self.first, boundary), self.summary.archive if self.summary else None
        path, text = self.storage.archive_file(messages, self.first, self.history.chain(boundary) or "", previous)
        self.files[path] = text
        return path

    def store_note(self, text: str) -> str:
        path = self.storage.text_path("messages", "notes", text)
        self.files[path] = text
        return path

    def drop_thinking_from(self, start: int) -> None:
        """Claude signs its thinking against all that came before, so after a change it is void."""
        for index in range(start, self.history.end):
            if has_bound_thinking(self.history[index]) and not self.edit(index).without_thinking:
                self.change(index, {}, without_thinking=True)
        if self.binds_open_turn:
            self.end_turn_without_thinking()

    def end_turn_without_thinking(self) -> None:
        """With extended thinking, a tool loop that has lost its opening block cannot go on. A new turn can."""
        history, opener = self.history, _turn_opener(self)
        if opener is None or not _came_with_thinking(history[opener]) or has_bound_thinking(self.shown(opener)):
            return
        last = next(history.rounds(history.seen_upto()))
        if len(last) > 1 and not awaits_server(history[last.start]):
            self.change(last[-1], {}, ends_turn=True)
            self._recount()

    def drop_void_thinking(self) -> None:
        """Drop the thinking whose signatures the changes so far have made void, to the credit of their stage."""
        touched, is_staged = dict(self._touched), not self._touched and self.tokens == self._staged_tokens
        start = self._first_change()
        if start == self.history.end:
            return
        if self.summary is self.base.summary and self.ledger is self.base.ledger:
            was = apply_edit(self.history[start], self.base.edits.get(start, _UNEDITED))
            signed = signed_part(self.shown(start))
            if signed != signed_part(was)[: len(signed)]:
                self.change(start, {}, without_later_thinking=True)
            start += 1  # the thinking that opens a reply is not signed against the rest of it
        self.drop_thinking_from(start)
        self._touched = touched
        if is_staged and self.stages:
            self.stages[-1], self._staged_tokens = self.stages[-1]._replace(after=self.tokens), self.tokens

    def set_summary(self, summary: Summary) -> None:
        self._touched.update(dict.fromkeys(range(self.first, summary.covers)))
        self.summary, self.ledger = summary, Ledger()
        self.edits = {index: edit for index, edit in self.edits.items() if index >= summary.covers}
        self._recount()

    def _recount(self) -> None:
        self.tokens = View(self.history, self.as_cut()).render()[1]

    def end_stage(self, layer: EditKind, **details: Any) -> None:
        """Credit the changes since the last stage to `layer`."""
        if self._touched or self.tokens != self._staged_tokens:
            indices = sorted(self._touched)
            paths = [path for index in indices for path in self.edit(index).paths]
            self.stages.append(Stage(layer, self._staged_tokens, self.tokens, indices, paths, details))
        self._touched, self._staged_tokens = {}, self.tokens

    def _first_change(self) -> int:
        """The first message that is no longer sent as it was, and so where the provider's cache ends."""
        if self.summary is not self.base.summary:
            return self.first
        changed = [index for index, edit in self.edits.items() if self.base.edits.get(index) is not edit]
        if self.ledger is not self.base.ledger:
            changed += [ledger.at or 0 for ledger in (self.ledger, self.base.ledger) if ledger.text]
        return max(min(changed, default=self.history.end), self.first)

    def finish(self) -> Cut:
        """The cut, without the thinking blocks whose signatures it has made void."""
        self.drop_void_thinking()
        return self.as_cut()

    def as_cut(self) -> Cut:
        read = self.summary.read_upto if self.summary else 0
        upto = max(read, max(self.edits, default=-1) + 1, -1 if self.ledger.at is None else self.ledger.at + 1)
        return Cut.model_construct(
            serial=self.base.serial + 1,
            upto=upto,
            chain=self.history.chain(upto) or "",
            made_at=self.history.end,
            made_for=self.history.chain(self.history.end) or "",
            summary=self.summary,
            edits=self.edits,
            ledger=self.ledger,
        )


def open_thinking_turn(draft: Draft) -> int | None:
    """The reply that opened the current tool loop, if it holds Claude's thinking.

    With extended thinking a tool loop must begin with that block, and the block is void once anything before
    it changes. So either nothing up to it is edited, or the whole turn is summarised, or else the turn is ended.
    """
    opener = _turn_opener(draft)
    return opener if opener is not None and has_bound_thinking(draft.shown(opener)) else None


def _turn_opener(draft: Draft) -> int | None:
    opener = None
    for index in reversed(range(draft.first, draft.history.end)):
        if draft.edit(index).ends_turn:
            break
        role = role_of(draft.history[index])
        # Words that share a turn with results may not end the loop. They did if Claude began to think anew.
        if role == "user" and (
            not _follows_result(draft, index) or (opener is not None and _came_with_thinking(draft.history[opener]))
        ):
            break
        if role == "assistant":
            opener = index
    return opener


def _came_with_thinking(reply: BaseMessage) -> bool:
    return has_bound_thinking(reply) or LOST_THINKING in reply.response_metadata


def _follows_result(draft: Draft, index: int) -> bool:
    return index > draft.first and role_of(draft.history[index - 1]) == "tool"
