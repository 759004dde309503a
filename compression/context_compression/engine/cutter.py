"""Carrying out the policy: get the notes that it asks for, store what it takes out, then apply the cut."""

from __future__ import annotations

import logging
from contextvars import copy_context
from dataclasses import replace

from langchain_core.messages import BaseMessage

from context_compression.core import policy
from context_compression.core.budget import Room
from context_compression.core.compaction import LEAST_ASKED, focus_asked_for
from context_compression.core.cut import WrittenNotes
from context_compression.core.draft import Draft, open_thinking_turn
from context_compression.core.edits import has_bound_thinking
from context_compression.core.notes import NotesJob
from context_compression.core.prices import Prices
from context_compression.core.turns import unanswered
from context_compression.engine.conversation import Conversation
from context_compression.engine.cut_store import CutStore
from context_compression.engine.journal import announce
from context_compression.engine.notes import NoteTaker, OwnRequest
from context_compression.engine.request import Request
from context_compression.engine.resources import Resources
from context_compression.engine.steps import Steps, driving_loop
from context_compression.pricing import list_prices
from workspace_fs import WorkspaceError

_LONGEST_CACHE = 900

logger = logging.getLogger("context_compression")


class Cutter:
    """Gives one conversation a new cut, if one request calls for it."""

    def __init__(
        self, conversation: Conversation, request: Request, pinned: list[BaseMessage], room: Room, resources: Resources
    ) -> None:
        self.conversation, self.context = conversation, copy_context()
        self._loop = driving_loop.get()
        self._request, self._pinned, self._room = request, pinned, room
        self._system = [*filter(None, [request.system]), *pinned]
        self._resources, self._layers = resources, resources.layers
        self._config = config = self._layers.summary or self._layers.config
        self._cuts = CutStore(conversation, self._layers, request.model.info, room.window)
        self.takes_early_notes = bool(self._layers.summary and config.background_notes and not self._layers.chat)
        seconds = request.model.info.cache_seconds if config.cache_seconds is None else config.cache_seconds
        self.cache_seconds = seconds if seconds and seconds <= _LONGEST_CACHE and not self._layers.chat else None
        """The cache's lifetime, if it is known and short enough to be worth cutting for."""

    def fit(self, *, new_prompt: bool = False, thinking_refused: bool = False) -> Steps[None]:
        self._cuts.drop_stale_window()
        try:
            self._undo_smaller_models_cuts()
            if new_prompt or thinking_refused:
                self._drop_thinking(thinking_refused)
            if self._layers.config.redact and self._request.model.info.binds_open_turn:
                self._end_turn_whose_thinking_was_redacted()
            focus = focus_asked_for(self.conversation.history, self.conversation.cut.made_at)
            if focus is not None and self._layers.summary:
                yield from self.compact(focus)
            yield from self._cut()
        except WorkspaceError as error:
            situation = self._situation()
            if situation.tokens > situation.budget.limit:
                raise WorkspaceError(
                    f"The request does not fit ({situation.tokens:,} tokens of messages, room for "
                    f"{situation.budget.limit:,}), and nothing was cut because it could not be stored. {error}"
                ) from error
            logger.warning("Nothing was cut, and the request still fits: %s", error)
            self.conversation.journal.log.add("fault", error=self._resources.redactor.text(str(error)))

    def compact(self, focus: str) -> Steps[tuple[int, int]]:
        """Cut now, unless that would free too little. Returns the messages' tokens before and after."""
        self._cuts.adopt_stored_cut()
        before = self._situation().tokens
        if job := self.conversation.early.job:
            yield job.end(self._config.summary_timeout)
        situation = replace(self._situation("asked"), focus=focus)
        if focus:  # notes that were taken early did not know it
            situation = replace(situation, early=None)
        self._commit((yield from self._finish_plan(policy.plan(situation, {}), situation)), requested=True)
        return before, self._situation().tokens

    def start_notes_for_a_free_cut(self) -> None:
        """For when this call's cache is about to expire: after that a cut is free, but its notes would not be."""
        self._start_notes(policy.plan(self._situation("cold"), {}), is_finished=True)

    def _situation(self, reason: policy.Reason = "size") -> policy.Situation:
        conversation = self.conversation
        return policy.Situation(
            history=conversation.history,
            cut=conversation.cut,
            tokens=conversation.view.render()[1],
            names=conversation.names,
            layers=self._layers,
            room=self._room,
            storage=self._cuts.storage,
            binds_open_turn=self._request.model.info.binds_open_turn,
            reusable_summary=conversation.reusable_summary(),
            early=conversation.early.ready(conversation.cut),
            reason=reason,
            prices=self._prices(),
            load=conversation.view.load(),
        )

    def _prices(self) -> Prices | None:
        if self._config.preset != "economy" or "working_tokens" in self._config.model_fields_set:
            return None
        listed = list_prices(self._request.model.info.name)
        return listed.relative if listed else Prices()

    def _undo_smaller_models_cuts(self) -> None:
        """Go back to this model's last cut. That is stored as a new one, so that every process follows."""
        conversation, undone = self.conversation, self.conversation.cut
        if self._cuts.suits_this_model(undone) or conversation.stored is conversation.base or self._layers.chat:
            return
        if self._request.model.info.binds_open_turn and open_thinking_turn(self._situation().draft()) is not None:
            return
        conversation.go_back_to(self._cuts.suits_this_model)
        draft = self._situation().draft()
        draft.drop_thinking_from(max(draft.base.made_at, draft.first))
        self._cuts.store_and_use(draft, draft.as_cut().model_copy(update={"serial": undone.serial + 1}))
        conversation.keep_for_later(undone.summary)

    def _drop_thinking(self, was_refused: bool) -> None:
        """Claude's thinking is signed against the prompt and the tools too."""
        if not any(map(has_bound_thinking, self.conversation.view.render()[0])):
            return
        self._cuts.adopt_stored_cut()
        draft = self._situation().draft()
        # Not every model checks signatures, so a turn is ended only for one that does.
        if not was_refused and draft.binds_open_turn and open_thinking_turn(draft) is not None:
            return
        draft.drop_thinking_from(draft.first)
        if draft.edits != draft.base.edits:
            logger.info("Earlier thinking is left out: it was signed against another prompt, tools or history.")
            self._cuts.store_and_use(draft, draft.as_cut())

    def _end_turn_whose_thinking_was_redacted(self) -> None:
        draft = self._situation().draft()
        draft.end_turn_without_thinking()
        if draft.edits == draft.base.edits:
            return
        self._cuts.adopt_stored_cut()
        draft = self._situation().draft()
        draft.end_turn_without_thinking()
        if draft.edits != draft.base.edits:
            self._cuts.store_and_use(draft, draft.as_cut())

    def _cut(self) -> Steps[None]:
        conversation, early = self.conversation, self.conversation.early
        soon = self._situation("soon" if self.takes_early_notes else "size")
        is_cold = soon.tokens > policy.LEAST_UNFORCED and conversation.has_been_idle(self.cache_seconds)
        # `compact` leaves no trace in the messages, and may have run in any process since the last turn.
        may_be_cut = self._request.may_have_unmarked_cut or (soon.tokens > LEAST_ASKED and conversation.is_resumed())
        if not (is_cold or may_be_cut or policy.is_due(soon)):
            return
        if is_cold or may_be_cut or policy.is_due(self._situation()):
            self._cuts.adopt_stored_cut()
        if self.takes_early_notes and conversation.missed_calls:
            early.look_in_workspace(self._cuts.folder, conversation.cut)
        if not policy.is_due(situation := self._situation()):
            self._cut_unforced(is_cold)
            return
        step = policy.plan(situation, {})
        if early.job and isinstance(step, policy.NeedsNotes) and not situation.may_send(step.draft):
            yield early.job.end(self._config.summary_timeout)
            step = policy.plan(situation := self._situation(), {})
        if (
            isinstance(step, policy.NeedsNotes)
            and situation.may_send(step.draft)
            and (early.job or self._start_notes(step))
        ):
            self._commit(step.draft)  # what needs no notes, if there is any
        else:
            self._commit((yield from self._finish_plan(step, situation)))

    def _cut_unforced(self, is_cold: bool) -> None:
        """Before the trigger nothing is waited for: a free cut is made with the notes at hand, or they are started."""
        if is_cold and isinstance(step := policy.plan(self._situation("cold"), {}), Draft):
            self._commit(step)
        soon = self._situation("soon")
        if self.takes_early_notes and self._lender() and policy.is_due(soon) and policy.lacks_notes(soon):
            self._start_notes(policy.plan(soon, {}))

    def _start_notes(self, step: Draft | policy.NeedsNotes, *, is_finished: bool = False) -> bool:
        """Start a job in the background, and return whether that could be done."""
        # A turn that must go whole has no boundary that notes taken now could still reach.
        if isinstance(step, Draft) or step.draft.frozen_before or not (lender := self._lender(is_finished)):
            return False
        steps, session = lender._take_notes(step.job), self.conversation.journal.session
        if not self.conversation.early.start(steps, self._cuts.folder, session):
            return False
        if not is_finished:  # a finished call's stream has ended
            self._announce_notes(step.job, background=True)
        return True

    def _lender(self, is_finished: bool = False) -> Cutter | None:
        """The finished call in whose request a job may ask for notes now. A running call's is not safe to share."""
        early = self.conversation.early
        finished: Cutter | None = self if is_finished else self.conversation.previous_call
        is_usable = finished and not (early.failed or early.job) and finished._setting() == self._setting()
        return finished if is_usable else None

    def _setting(self) -> tuple[object, ...]:
        """How the call is driven, and all of its request but the conversation."""
        prompt = [message.content for message in self._system]
        return self._loop, self._cuts.model, self._request.agent, self._request.schemas.key, prompt

    def _finish_plan(self, step: Draft | policy.NeedsNotes, situation: policy.Situation) -> Steps[Draft]:
        written: dict[int, WrittenNotes] = {}
        while isinstance(step, policy.NeedsNotes):
            # No notes are paid for while the workspace cannot be written.
            step.draft.archive(step.boundary)
            self._cuts.write(step.draft.files)
            self._announce_notes(step.job, background=False)
            written[step.job.upto] = notes = yield from self._take_notes(step.job)
            if notes.fallback:
                logger.warning("A digest made by code stands in for the notes: %s", notes.fallback)
            self.conversation.early.failed = notes.fallback is not None
            step = policy.plan(situation, written)
        if (retrieve := self._resources.retrieve) and self._layers.chat and policy.wants_retrieval(situation, step):
            room = min(self._layers.chat.retrieve_tokens, situation.budget.trigger - step.tokens)
            asked = unanswered(step)
            self.conversation.keep_for_later(step.summary)
            self._cuts.write(step.files)  # the new archive is searched too
            others = self._resources.users.beside(self._request.thread)
            recalled = retrieve(self.conversation, step, asked, room, others)
            step.recall(asked[-1], self._resources.redactor.text(recalled))
        step.end_stage("retrieval")
        return step

    def _announce_notes(self, job: NotesJob, *, background: bool) -> None:
        if self._request.emit and self._config.progress_events:
            self._request.emit({"type": "context_notes", "messages": job.upto - job.start, "background": background})

    def _take_notes(self, job: NotesJob) -> Steps[WrittenNotes]:
        request, separate, room, pinned = self._request, self._resources.summary_model, self._room, self._pinned
        window = room.usable() if separate is None else self._resources.windows.of(separate.info, None)
        own = None
        if separate is None and (ask := request.ask_in_context):
            space = min(room.budget(self._config).limit + job.tokens, room.usable() - room.fixed)
            own = OwnRequest(lambda messages: ask([*pinned, *messages]), space, room.fixed, self._system)
        counter, reader = self.conversation.history.counter, self.conversation.message_reader()
        read, redactor = self.conversation.workspace.read, self._resources.redactor
        return NoteTaker(
            job, separate or request.model, window, counter, self._config, own, reader, read, redactor
        ).run()

    def _commit(self, draft: Draft, *, requested: bool = False) -> None:
        if not draft.stages:
            return
        self.conversation.keep_for_later(draft.summary)
        path = self._cuts.store_and_use(draft, draft.finish().model_copy(update={"requested": requested}))
        for stage in draft.stages:
            announce(
                self.conversation.journal.log,
                self._request.emit,
                stage.layer,
                stage.before + self._room.fixed,
                stage.after + self._room.fixed,
                message_ids=[draft.history[index].id for index in stage.indices],
                indices=stage.indices,
                paths=[*filter(None, [stage.details.get("archive")]), *stage.paths],
                cut=path,
                **stage.details,
            )
