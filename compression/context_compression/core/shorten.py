"""The ways in which one message can be made smaller. Each stores what it takes out."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.core import pointers
from context_compression.core.calls import file_use, stem_for
from context_compression.core.draft import Draft
from context_compression.core.edits import is_media
from context_compression.core.media import Load, content_of, dump_blocks, media_in
from context_compression.core.messages import Call, as_json, calls_of, other_blocks, role_of, text_of
from context_compression.core.preview import preview
from context_compression.core.text import line_count

_DEEPEST_ARGUMENT = 8
_POINTER_TOKENS = 50


def shorten_result(draft: Draft, index: int, call: Call, preview_tokens: int = 0) -> None:
    """Leave a pointer and a preview or, with no room for one, a pointer and a one-line trace."""
    text, call_id = text_of(draft.history[index]), call.id or ""
    files = {}
    if path := pointers.offloaded_path(text, call_id):
        heading, _, body = text.partition("\n")
        shown = f"{heading}\n{draft.counter.head(body, preview_tokens)}" if preview_tokens else heading
    else:
        path = _result_path(draft, call, text)
        files[path] = text
        shown = pointers.cleared(path, text)
        if preview_tokens:
            heading = pointers.offloaded(path, call_id, line_count(text), draft.history.tokens(index))
            shown = f"{heading}\n{preview(text, draft.config.preview_lines, preview_tokens, draft.counter)}"
    if draft.history.tokens(index) > len(text) and len(text) <= len(shown):
        shown, files, path = text, {}, None  # the bulk is media, and its caption is shorter than a pointer
    _set_text(draft, index, shown, files, points_to=path, drops_media=not preview_tokens)


def point_to_repeat(draft: Draft, index: int, call: Call) -> None:
    text = text_of(draft.history[index])
    path = _result_path(draft, call, text)
    _set_text(draft, index, pointers.repeated(path), {path: text})


def _result_path(draft: Draft, call: Call, text: str) -> str:
    return draft.storage.text_path("tool_results", stem_for(call, file_use(call)), text)


def shorten_text(draft: Draft, index: int, tokens: int) -> None:
    """Leave the two ends of what a user or the model said, and take out media if that is the bulk."""
    message = draft.history[index]
    shown = text = text_of(message)
    files = {}
    if len(text) > tokens and len(draft.counter.head(text, tokens)) < len(text):
        path = draft.storage.text_path("messages", role_of(message), text)
        files[path] = text
        shown = pointers.head_and_tail(text, tokens, draft.counter, path)
        _set_text(draft, index, shown, files)
    fit_media(draft, index, 2 * tokens)
    if draft.size(index) > 2 * tokens and _removable_blocks(message):
        _set_text(draft, index, shown, files, drops_media=True)


def _set_text(
    draft: Draft,
    index: int,
    text: str,
    files: dict[str, str],
    *,
    points_to: str | None = None,
    drops_media: bool = False,
) -> None:
    """Once a message has lost its media, each new text of it ends with the pointer to them."""
    media = _removable_blocks(draft.history[index]) if drops_media or draft.edit(index).without_media else []
    if media:
        pointer, stored = _stored_media(draft, media)
        text, files = f"{text}\n{pointer}".lstrip(), files | stored
    draft.change(index, files, points_to=points_to, text=text, without_media=bool(media))


def _removable_blocks(message: BaseMessage) -> list[Any]:
    return [block for block in other_blocks(message) if is_media(block, message)]


def _stored_media(draft: Draft, blocks: list[Any]) -> tuple[str, dict[str, str]]:
    """The pointer to `blocks`, and the file that holds them."""
    stored = dump_blocks(blocks)
    path = draft.storage.text_path("messages", "media", stored)
    return pointers.moved_media(path, len(blocks)), {path: stored}


def shown_media(draft: Draft, index: int) -> dict[int, Load]:
    """The media that a message still shows, by position in its own content."""
    edit = draft.edit(index)
    media = {} if edit.without_media else media_in(draft.history[index])
    return {at: load for at, load in media.items() if at not in edit.moved_media}


def fit_media(draft: Draft, index: int, tokens: int) -> None:
    """Move out as few of a message's media as bring it down to `tokens`: any too large alone, then the first."""
    media, excess = shown_media(draft, index), draft.size(index) - tokens
    leaving: list[int] = []
    for at in sorted(media, key=lambda at: media[at].tokens <= tokens):
        if excess > 0:
            excess -= media[at].tokens - (0 if leaving else _POINTER_TOKENS)
            leaving.append(at)
    move_media(draft, index, leaving)


def move_media(draft: Draft, index: int, positions: list[int]) -> None:
    if not positions:
        return
    moved = tuple(sorted({*draft.edit(index).moved_media, *positions}))
    pointer, files = _stored_media(draft, [content_of(draft.history[index])[at] for at in moved])
    draft.change(index, files, moved_media=moved, media_pointer=pointer)


def shorten_arguments(draft: Draft, index: int, positions: list[int], *, whole: bool = False) -> None:
    """Move the long texts in some calls' arguments; with `whole`, also what is long for being many."""
    calls = calls_of(draft.shown(index))
    changed = dict(draft.edit(index).args)
    files: dict[str, str] = {}
    for position in positions:
        call = calls[position]
        args = _ArgumentMover(draft, call, files, whole).move(call.args)
        if args != call.args:
            changed[position] = {"arguments": args} if isinstance(call.args, dict) and isinstance(args, str) else args
    if files:
        draft.change(index, files, args=changed)


class _ArgumentMover:
    """Replaces the long values among one call's arguments by stubs, and collects their texts."""

    def __init__(self, draft: Draft, call: Call, files: dict[str, str], whole: bool) -> None:
        self.draft, self.files, self.whole = draft, files, whole
        self.use = file_use(call)
        self.stem = stem_for(call, self.use)

    def move(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, str):
            if pointers.mentions_in(value) and pointers.stubs_in(value) and "\n" not in value:
                return pointers.without_mentions(value)  # a stub is not moved again
            return self._stub(value) if self._is_long(value) and value != self.use.path else value
        if not isinstance(value, dict | list):
            return value
        known = set(self.files)
        moved: Any = value
        if depth < _DEEPEST_ARGUMENT and isinstance(value, dict):
            moved = {key: self.move(item, depth + 1) for key, item in value.items()}
        elif depth < _DEEPEST_ARGUMENT:
            moved = [self.move(item, depth + 1) for item in value]
        if self.whole and self._is_long(as_json(moved), times=3):
            for path in self.files.keys() - known:
                del self.files[path]
            return self._stub(as_json(value))
        return moved

    def _is_long(self, text: str, times: int = 1) -> bool:
        least = self.draft.config.clear_tokens * times
        # Counting is only needed between the densest and the sparsest that text can be.
        return len(text) > least and (len(text) > 6 * least or self.draft.counter(text) > least)

    def _stub(self, text: str) -> str:
        path = self.draft.storage.text_path("tool_inputs", self.stem, text)
        self.files[path] = text
        return pointers.moved(path, text, trace=self.use.in_shell)
