"""Making one request fit: plan with the layers in order, store what they take out, then apply."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from context_compression.config import CompressionConfig
from context_compression.core import squeeze
from context_compression.core.budget import Room
from context_compression.core.cut import Notes
from context_compression.core.draft import Draft, open_thinking_turn
from context_compression.core.ledger import expected_ledger_tokens, ledger_tokens, write_ledger
from context_compression.core.messages import digest, role_of
from context_compression.core.notes import digest_notes
from context_compression.core.summary import Shares, choose_boundary, gather, ledger_room, write_summary
from context_compression.core.truncate import batch_aim, truncate
from context_compression.errors import ArchiveError
from context_compression.middleware.conversation import Conversation
from context_compression.middleware.journal import announce
from context_compression.middleware.models import Windows, binds_open_turn
from context_compression.middleware.steps import Steps
from context_compression.middleware.summarizer import Written, write_notes
from context_compression.sessions.archive import write_archive
from context_compression.sessions.cuts import StoredCut, cut_file, find_cuts
from workspace_fs import WorkspaceError
from workspace_fs.paths import content_path

# Shares of the budget that an edit must free to be worth the cache that it breaks.
_LEAST_FOR_A_BATCH = 0.10
_LEAST_FOR_A_SUMMARY = 0.15
_SUMMARY_INPUT = 0.35
_SMALLEST_SUMMARY_INPUT = 2_000
_REFITS = 14

logger = logging.getLogger("context_compression")


@dataclass(frozen=True)
class Layers:
    """The layers that an agent has, each with its own options."""

    config: CompressionConfig
    """The options that concern them all."""
    offload: CompressionConfig | None = None
    truncate: CompressionConfig | None = None
    summary: CompressionConfig | None = None
    summary_model: Any = None
    compressor: Callable[..., Compressor] | None = None
    """Builds a subclass with another policy."""


class Compressor:
    def __init__(
        self,
        conversation: Conversation,
        layers: Layers,
        room: Room,
        windows: Windows,
        model: Any,
        runtime: Any,
    ) -> None:
        self.conversation, self.layers, self.room = conversation, layers, room
        self.windows, self.model, self.runtime = windows, model, runtime
        self.budget = room.budget(layers.truncate or layers.config)
        self.summary_budget = room.budget(layers.summary) if layers.summary else self.budget
        self.shares = Shares.of(self.summary_budget, (layers.summary or layers.config).user_tokens)

    def fit(self, tokens: int) -> Steps[None]:
        """Give the conversation a new cut if its view, of `tokens`, calls for one."""
        conversation = self.conversation
        if self._has_stale_window():
            conversation.use(conversation.base)
            tokens = conversation.view.render()[1]
        if not self._is_due(tokens):
            return
        try:
            self._adopt_stored_cut()
            tokens = conversation.view.render()[1]
            if self._is_due(tokens):
                draft = yield from self._plan(tokens)
                self._commit(draft)
        except WorkspaceError as error:
            tokens = conversation.view.render()[1]
            if tokens > self.budget.limit:
                raise WorkspaceError(
                    f"The request does not fit ({tokens:,} tokens of messages, room for {self.budget.limit:,}), "
                    f"and nothing was cut because it could not be stored. {error}"
                ) from error
            logger.warning("Nothing was cut, and the request still fits: %s", error)
            conversation.journal.log.add("fault", error=str(error))

    def _has_stale_window(self) -> bool:
        """A bare chat window sends nothing for what it hides, so it holds only under the options that made it."""
        conversation, summary = self.conversation, self.conversation.cut.summary
        if not (summary and summary.silent and summary.covers > conversation.history.start):
            return False
        return f"/{self._folder()}/" not in (conversation.stored.path or "")

    def _is_due(self, tokens: int) -> bool:
        if tokens > self.budget.limit:
            return True
        layers, history = self.layers, self.conversation.history
        if (layers.truncate or layers.summary) and tokens > min(self.budget.trigger, self.summary_budget.trigger):
            return True
        newest = history.newest_round()[1:]
        return bool(layers.offload) and sum(map(history.tokens, newest)) > self._shared_by_results()

    def _shared_by_results(self) -> int:
        return self.budget.limit // 2

    def _folder(self) -> str:
        """Cuts are filed by how their conversation starts and by what shaped them."""
        history = self.conversation.history
        return digest(history.chain(history.start + 1) or "", *self._shaped_by())

    def _shaped_by(self) -> list[str]:
        """The window, then the options."""
        layers = self.layers
        return [str(self.room.window), *map(repr, (layers.offload, layers.truncate, layers.summary))]

    def _adopt_stored_cut(self) -> None:
        """A retry, or a caller that drops metadata, must not pay for the same summary again."""
        conversation, history = self.conversation, self.conversation.history
        for found in find_cuts(conversation.workspace, self._folder(), history, conversation.cut.serial):
            if conversation.suits(found.cut) and history.chain(found.cut.made_at) == found.cut.made_for:
                conversation.use(found)
                break
            # It was made for another branch, which shares only what the summary covers.
            conversation.keep_for_later(found.cut.summary)
        if self.layers.summary and self.layers.summary.prune_state:
            try:
                conversation.check_archives()
            except ArchiveError as error:
                conversation.orphan(conversation.stored, error)

    def _draft(self, tokens: int) -> Draft:
        conversation, layers = self.conversation, self.layers
        return Draft(conversation.history, conversation.cut, tokens, layers.offload or layers.config, content_path)

    def _plan(self, tokens: int) -> Steps[Draft]:
        conversation, layers, budget = self.conversation, self.layers, self.budget
        draft = self._draft(tokens)
        if layers.summary and (paid := conversation.reusable_summary()) and not paid.silent:
            rules = tuple(rule for item in paid.said for rule in item.rules)
            yield from self._summarize(draft, paid.covers, paid.notes.model_copy(update={"user_rules": rules}))
        if layers.offload:
            squeeze.share_among_results(draft, self._shared_by_results())
            draft.end_stage("offload")
        if draft.tokens > budget.limit:
            squeeze.shorten_oversized(draft, budget)
            draft.end_stage("last_resort")
        draft = yield from self._compress_old(draft)
        if draft.tokens > budget.limit:
            yield from self._last_resort(draft)
        return draft

    def _compress_old(self, draft: Draft) -> Steps[Draft]:
        """Layer 2 if it is enough, else layer 3, else whatever layer 2 can do."""
        layers, budget = self.layers, self.budget
        if binds_open_turn(self.model) and (opener := open_thinking_turn(draft)) is not None:
            draft.frozen_before = opener + 1
        batch, ledger_at, after, enough = draft, None, draft.tokens, False
        if layers.truncate and draft.tokens > budget.trigger:
            batch = draft.copy()
            batch.config = layers.truncate
            ledger = expected_ledger_tokens(batch, self.conversation.names, budget)
            if (ledger_at := truncate(batch, budget, ledger)) is not None:
                after = min(batch.tokens + batch.room_for_ledger(ledger), draft.tokens)
                enough = after <= batch_aim(budget, layers.truncate, ledger)
        if layers.summary and not enough and draft.tokens > self.summary_budget.trigger:
            draft.config = layers.summary
            boundary, expected = choose_boundary(draft, self.summary_budget, self.shares)
            if after <= budget.limit:  # otherwise the ledger gives way
                expected += expected_ledger_tokens(draft, self.conversation.names, self.summary_budget)
            least = 1 if after > budget.limit else self.summary_budget.share(_LEAST_FOR_A_SUMMARY)
            if boundary > draft.first and after - expected >= least:
                yield from self._summarize(draft, boundary)
                return draft
        worthwhile = draft.tokens - after >= budget.share(_LEAST_FOR_A_BATCH) or draft.tokens > budget.limit
        if ledger_at is None or not worthwhile:
            return draft
        self._move_ledger(batch, ledger_at, draft.tokens)
        batch.end_stage("truncate")
        return batch

    def _most_after_edit(self, before: int) -> int:
        """The ledger's size is only estimated when an edit is chosen, and it must not take back what was freed."""
        return min(self.budget.limit, before - self.budget.share(_LEAST_FOR_A_BATCH))

    def _move_ledger(self, draft: Draft, at: int, before: int) -> None:
        """There is one ledger, at the edge of the latest batch, where the next batch breaks the cache anyway."""
        old = draft.ledger
        if not (old.text and (old.at or 0) < draft.frozen_before):
            spare = self._most_after_edit(before) - draft.tokens - draft.room_for_ledger(1)
            tokens = min(ledger_tokens(self.budget, draft.config), spare)
            write_ledger(draft, self.conversation.names, max(at, old.at or 0), tokens)

    def _archive(self, draft: Draft, boundary: int) -> str:
        history, previous = draft.history, draft.summary
        return write_archive(
            self.conversation.workspace,
            history.between(draft.first, boundary),
            start=draft.first,
            chain=history.chain(boundary) or "",
            previous=previous.archive if previous else None,
        )

    def _summarize(self, draft: Draft, boundary: int, notes: Notes | None = None) -> Steps[None]:
        before, archive = draft.tokens, self._archive(draft, boundary)
        written = Written(notes) if notes else (yield from self._ask_for_notes(draft, boundary))
        gathered = gather(draft, boundary, archive, written.notes)
        if (paid := self.conversation.reusable_summary()) and paid.covers == boundary:
            gathered = gathered.model_copy(update={"number": max(paid.number, gathered.number)})
        summary = write_summary(draft, gathered, self.shares)
        self.conversation.keep_for_later(summary)
        draft.set_summary(summary)
        room = min(ledger_room(draft, self.summary_budget, summary), self._most_after_edit(before) - draft.tokens - 8)
        write_ledger(draft, self.conversation.names, None, room)
        draft.end_stage(
            "summary",
            archive=archive,
            number=summary.number,
            fallback=written.fallback,
            summary_input_tokens=written.input_tokens,
            summary_output_tokens=written.output_tokens,
        )

    def _ask_for_notes(self, draft: Draft, boundary: int) -> Steps[Written]:
        own_model = self.layers.summary_model
        window = self.windows.of(own_model, None) if own_model else self.budget.limit + self.room.fixed
        wanted = max(self.summary_budget.share(_SUMMARY_INPUT), _SMALLEST_SUMMARY_INPUT)
        return write_notes(
            own_model or self.model,
            draft.history.between(draft.first, boundary),
            draft.summary,
            draft.counter,
            input_tokens=min(wanted, int(window * 0.7)),
            tokens=self.shares.notes,
            config=draft.config,
        )

    def _last_resort(self, draft: Draft) -> Steps[None]:
        budget, history, shares = self.budget, draft.history, self.shares
        squeeze.last_resort(draft, budget)
        draft.end_stage("last_resort")
        if self.layers.summary and draft.tokens > budget.limit and draft.first < history.end:
            # Too many calls even for bare pointers: the newest round is archived with the rest.
            boundary = history.end - (role_of(history[history.end - 1]) == "user")
            if boundary > draft.first:
                yield from self._summarize(draft, boundary, self._notes_already_paid_for(draft, boundary))
        squeeze.shorten_users_words(draft, budget)
        for _ in range(_REFITS):
            if draft.summary is None or draft.summary.silent or draft.tokens <= budget.limit:
                break
            draft.set_summary(write_summary(draft, draft.summary, shares))
            shares = shares.halved()
        draft.end_stage("last_resort")

    def _notes_already_paid_for(self, draft: Draft, boundary: int) -> Notes | None:
        if draft.summary is None or draft.summary is draft.base.summary:
            return None
        rest = draft.history.between(draft.first, boundary)
        return digest_notes(rest, draft.summary.notes, draft.counter, self.shares.notes)

    def _commit(self, draft: Draft) -> None:
        conversation, history = self.conversation, draft.history
        if not draft.stages:
            return
        cut = draft.finish()
        path, text = cut_file(cut, self._folder())
        # The cut goes last: whoever finds it can rely on what it points to.
        conversation.workspace.write_many({**draft.files, path: text})
        conversation.use(StoredCut(cut, path))
        for stage in draft.stages:
            paths = [*filter(None, [stage.details.get("archive")]), *stage.paths]
            announce(
                conversation.journal.log,
                self.runtime,
                stage.layer,
                stage.before + self.room.fixed,
                stage.after + self.room.fixed,
                message_ids=[history[index].id for index in stage.indices],
                indices=stage.indices,
                paths=paths,
                cut=path,
                **stage.details,
            )
