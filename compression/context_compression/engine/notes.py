"""Running a notes job. Whatever the model does, earlier notes survive and what it has not read is remembered."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from context_compression.config import CompressionConfig
from context_compression.core import notes_prompts as prompts
from context_compression.core.cut import Note, WrittenNotes
from context_compression.core.messages import calls_of, other_blocks, role_of, text_of
from context_compression.core.notebook import digest_note, shown_texts, whole_text
from context_compression.core.notes import (
    CutOffError,
    NotesJob,
    Sections,
    UnusableNotesError,
    answer_in,
    read_sections,
)
from context_compression.core.overflow import read_overflow
from context_compression.core.speakers import source_of
from context_compression.core.text import one_line, strings_in
from context_compression.core.tokens import TokenCounter
from context_compression.engine.redaction import Redactor
from context_compression.engine.request import Model
from context_compression.engine.steps import Interruption, Steps, Wait
from context_compression.errors import ArchiveError
from workspace_fs import WorkspaceError

_ATTEMPTS = 4
_MOST_OVERRUN = 3  # times the length that was asked for
_SMALLEST_PART = 200
_TASK_TOKENS = 1_000
_INSTRUCTION_TOKENS = 350
_READ_PER_NOTED = 8
_MOST_NOTES = 40
# Counts differ by model, and the part that we leave unused costs nothing.
_USABLE_WINDOW = 0.9

logger = logging.getLogger("context_compression")


class OwnRequest(NamedTuple):
    """The agent's request as a way to ask for notes: it shows everything whole, and is in the provider's cache."""

    ask: Callable[[list[BaseMessage]], Wait]
    room: int
    """The tokens that its messages and the reply may take together."""
    fixed: int
    system: Sequence[BaseMessage]


class _NoAnswerError(Exception):
    """The model gave nothing usable. The message says why, and `__cause__` is what was raised."""


class NoteTaker:
    """Runs one job. It touches no conversation, so it may run in the background."""

    def __init__(
        self,
        job: NotesJob,
        model: Model,
        window: int,
        counter: TokenCounter,
        config: CompressionConfig,
        own_request: OwnRequest | None,
        read_messages: Callable[[int, int], Sequence[BaseMessage]],
        read_text: Callable[[str], str],
        redactor: Redactor,
    ) -> None:
        self._redactor = redactor
        self._job, self._model, self._counter, self._config = job, model, counter, config
        self._own_request, self._read_messages, self._read_text = own_request, read_messages, read_text
        # Many servers count all of `max_tokens` against the window, however short the notes will be.
        self._window = min(int(window * _USABLE_WINDOW), max(window - (model.info.reply_tokens or 0), window // 2))
        self._longest_reply = min(int((model.info.reply_tokens or window) * 0.7), self._window // 6)
        self._rewrites = job.notebook_tokens <= job.tokens
        self._notes = [note for note in job.earlier.notebook.notes if not note.by_code]
        self._originals = list(job.earlier.originals)
        self._quotations = list(job.earlier.quotations)
        self._fallback: str | None = None
        self._may_merge = True
        self._input_tokens, self._output_tokens = job.earlier.input_tokens, job.earlier.output_tokens
        self._cached_tokens = job.earlier.cached_tokens

    def run(self) -> Steps[WrittenNotes]:
        job = self._job
        reached = job.upto if (yield from self._ask_in_context()) else job.start
        if reached < job.upto and self._fallback is None:
            reached = yield from self._read_as_text(job.messages, job.start)
        unread = list(job.earlier.notebook.unread)
        if reached < job.upto:
            start = unread.pop()[0] if unread and unread[-1][1] >= reached else reached
            unread.append((start, job.upto))
            # Not as they are shown: a pointer would say nothing of what was written, and may outlive its file.
            originals = self._read_messages(job.start, job.upto)
            self._notes.append(digest_note(originals, start, job.upto, self._counter, job.tokens // 2))
        else:
            unread = yield from self._catch_up(unread)
            yield from self._read_previewed()
        self._join_oldest()
        fields = {"notes": tuple(self._notes[-_MOST_NOTES:]), "unread": tuple(unread)}
        return WrittenNotes(
            notebook=job.earlier.notebook.model_copy(update={**fields, "read_upto": job.upto, "read_chain": job.chain}),
            after=job.earlier.after,
            originals=tuple(self._originals),
            quotations=tuple(self._quotations),
            fallback=self._fallback if reached < job.upto else None,
            input_tokens=self._input_tokens,
            output_tokens=self._output_tokens,
            cached_tokens=self._cached_tokens,
        )

    def _ask_in_context(self) -> Steps[bool]:
        job, own = self._job, self._own_request
        if own is None or job.request is None or self._config.summary_prompt or self._rewrites:
            return False
        tokens = min(job.tokens, self._longest_reply)
        prompt = prompts.in_context_prompt(tokens, "\n\n".join(shown_texts(job.unshown)))
        prompt = prompts.with_focus(prompt, job.focus)
        size = job.request_tokens + self._counter(prompt)
        if size + tokens > own.room:
            return False
        request = [*job.request, HumanMessage(prompt)]
        try:
            answer = yield from self._ask(own.ask(request), size + own.fixed, tokens)
            shown = cache(lambda: _all_text([*own.system, *request]))
            self._add(self._sections(answer, lambda part: part in shown()), job.start, job.upto)
        except (_NoAnswerError, UnusableNotesError) as error:
            logger.info("Notes could not be taken in the agent's own request: %s", error)
            # A second wait as long as the first would help nobody.
            self._fallback = str(error) if isinstance(error.__cause__, TimeoutError) else None
            return False
        yield from self._merge()
        return True

    def _read_as_text(self, messages: Sequence[BaseMessage], start: int) -> Steps[int]:
        """Take notes on as many parts as the model's window needs. Returns the index of the first message unread."""
        waiting, end = prompts.passages(messages, start), start + len(messages)
        tokens, failures = min(self._job.tokens, self._longest_reply), 0
        while waiting:
            prompt, rest = self._prompt_for(waiting, tokens)
            try:
                answer = yield from self._ask(self._model.ask(prompt), self._counter(prompt), tokens)
                sections = self._sections(answer, prompt.__contains__)
            except (_NoAnswerError, UnusableNotesError) as error:
                failures, cause = failures + 1, error.__cause__ or error
                overflow = read_overflow(cause)
                if failures == _ATTEMPTS or not (overflow or (isinstance(cause, CutOffError) and failures == 1)):
                    self._fallback = str(error)
                    return waiting[0].at
                if overflow:
                    self._window = min(self._counter(prompt) // 2, int((overflow.window or self._window) * 0.8))
                tokens = min(tokens, self._window // 6) if overflow else tokens // 2
                continue
            self._add(sections, waiting[0].at, max(rest[0].at, waiting[0].at + 1) if rest else end)
            yield from self._merge()
            waiting, failures = rest, 0
        return end

    def _prompt_for(self, waiting: list[prompts.Passage], tokens: int) -> tuple[str, list[prompts.Passage]]:
        counter, window = self._counter, self._window
        out_of_order = any(note.start > waiting[0].at for note in self._notes)
        own = prompts.text_instructions(tokens, rewrites=self._rewrites, out_of_order=out_of_order)
        notes = counter.tail("\n\n".join(shown_texts(self._notes)), window // 4)
        parts = (
            prompts.with_focus(self._redactor.text(self._config.summary_prompt or "") or own, self._job.focus),
            self._users_words(window // 6),
            notes,
        )
        room = max(window - tokens - sum(map(counter, parts)) - 40, _SMALLEST_PART)
        conversation, rest = prompts.next_part(waiting, counter, room)
        return prompts.text_prompt(*parts, conversation), rest

    def _users_words(self, tokens: int) -> str:
        said = "\n".join(prompts.Passage(0, role, text).render() for role, text in self._job.said)
        head, tail = self._counter.head(said, tokens // 2), self._counter.tail(said, tokens // 2)
        return said if len(head) + len(tail) >= len(said) else f"{head}\n[…]\n{tail}"

    def _read_previewed(self) -> Steps[None]:
        """The agent never saw these whole, so a failure loses nothing that it knew, and is not tried again."""
        if self._config.summary_prompt or self._rewrites or not self._job.previewed:
            return
        counter, state = self._counter, self._notes[-1].state if self._notes else ""
        said = self._users_words(min(self._window // 6, _TASK_TOKENS)) + self._users_latest()
        try:
            texts = {item.path: (item, self._redactor.text(self._read_text(item.path))) for item in self._job.previewed}
            waiting = [prompts.Passage(item.at, f"tool: {item.call}", text) for item, text in texts.values()]
            while waiting:
                most = min(self._job.tokens, self._longest_reply)
                room = max(self._window - most - counter(said + state) - _INSTRUCTION_TOKENS, _SMALLEST_PART)
                results, rest = prompts.next_part(waiting, counter, room)
                tokens = min(most, counter(results) // _READ_PER_NOTED)
                prompt = prompts.text_prompt(prompts.previewed_instructions(tokens), said, state, results)
                answer = yield from self._ask(self._model.ask(prompt), counter(prompt), tokens)
                last = waiting[max(len(waiting) - len(rest), 1) - 1]
                self._add(Sections(read_sections(answer, prompt.__contains__).text), waiting[0].at, last.at + 1)
                yield from self._merge()
                waiting = rest
        except (_NoAnswerError, UnusableNotesError, WorkspaceError) as error:
            logger.warning("No notes were taken on a result that was offloaded: %s", error)

    def _users_latest(self) -> str:
        asked = [message for message in self._job.messages if role_of(message) == "user" and not source_of(message)]
        texts = (self._counter.head(text_of(message), _TASK_TOKENS // 2) for message in asked[-2:])
        return "".join(f"\n{prompts.Passage(0, 'user', text).render()}" for text in texts)

    def _catch_up(self, unread: list[tuple[int, int]]) -> Steps[list[tuple[int, int]]]:
        """Take the notes that earlier jobs could not. Returns what is still unread."""
        left = []
        for start, end in unread:
            try:
                reached = yield from self._read_as_text(self._read_messages(start, end), start)
            except (ArchiveError, WorkspaceError) as error:
                logger.warning("No notes can be taken on messages %d to %d: %s", start + 1, end, error)
                continue
            left += [(reached, end)] if reached < end else []
        return left

    def _merge(self) -> Steps[None]:
        """Past their room, have all but the newest note rewritten as one. A failure changes nothing."""
        texts, room = shown_texts(self._notes), self._job.notebook_tokens
        if not self._may_merge or len(texts) < 2 or sum(map(self._counter, texts)) <= room:
            return
        tokens = min(room // 2, self._longest_reply)
        old = self._counter.within(texts[:-1], self._window - 3 * tokens)
        if sum(map(self._counter, old)) <= tokens:
            return
        newer = self._counter.head("\n\n".join(texts[len(old) :]), tokens)
        prompt = prompts.merge_prompt("\n\n".join(old), newer, tokens)
        try:
            answer = yield from self._ask(self._model.ask(prompt), self._counter(prompt), tokens)
            text = read_sections(answer, prompt.__contains__).text
            if not 0 < self._counter(text) < sum(map(self._counter, old)):
                raise UnusableNotesError("the merged notes were no shorter")
        except (_NoAnswerError, UnusableNotesError) as error:
            logger.warning("The oldest notes could not be merged, so some are shown only as a path: %s", error)
            self._may_merge = False
            return
        merged = self._notes[: len(old)]
        self._notes[: len(old)] = [Note(start=merged[0].start, end=max(note.end for note in merged), text=text)]
        self._originals.append(whole_text(self._notes[0]))

    def _join_oldest(self) -> None:
        """Many short notes are never merged, since they fit, so their number alone must not cost the oldest."""
        extra = len(self._notes) - _MOST_NOTES
        if extra > 0 and sum(map(self._counter, shown_texts(self._notes))) <= self._job.notebook_tokens:
            old = self._notes[: extra + 1]
            text = "\n".join(note.text for note in old if note.text)
            self._notes[: extra + 1] = [Note(start=old[0].start, end=old[-1].end, text=text)]

    def _ask(self, wait: Wait, prompt_tokens: int, tokens: int) -> Steps[str]:
        try:
            reply = yield wait.within(self._config.summary_timeout)
        except Interruption as interruption:
            raise interruption.signal from None
        except Exception as error:
            cause = f"the summary model raised {type(error).__name__}: {one_line(self._redactor.text(str(error)), 200)}"
            raise _NoAnswerError(cause) from error
        reply = self._redactor.message(reply)  # the agent's own model has seen the system prompt as it is
        self._input_tokens += prompt_tokens
        details = (getattr(reply, "usage_metadata", None) or {}).get("input_token_details") or {}
        self._cached_tokens += min(details.get("cache_read") or 0, prompt_tokens)
        self._output_tokens += self._counter(text_of(reply))
        return answer_in(reply, self._counter, max(_MOST_OVERRUN * max(tokens, 500), self._job.notebook_tokens))

    def _sections(self, answer: str, was_shown: Callable[[str], bool]) -> Sections:
        """What the user's own prompt gives is theirs to shape, so it is not taken apart."""
        return Sections(answer) if self._config.summary_prompt else read_sections(answer, was_shown)

    def _add(self, sections: Sections, start: int, end: int) -> None:
        if self._rewrites and self._notes:
            start, end = min(start, self._notes[0].start), max(end, self._notes[-1].end)
            self._notes = []
        note = Note(start=start, end=end, text=sections.text, state=sections.state)
        self._notes = sorted([*self._notes, note], key=lambda note: note.end)
        self._originals.append(whole_text(note))
        self._quotations += sections.quotations


def _all_text(messages: Sequence[BaseMessage]) -> str:
    parts = ([text_of(m), *strings_in([[call.args for call in calls_of(m)], other_blocks(m)])] for m in messages)
    return "\n".join(text for texts in parts for text in texts)
