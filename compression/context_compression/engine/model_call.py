"""One model call from end to end: catch up, fit, send, recover from a refusal, record."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from context_compression.core.budget import Room
from context_compression.core.compaction import Compaction
from context_compression.core.composition import by_kind, shown_in
from context_compression.core.edits import has_bound_thinking, is_void_thinking_error
from context_compression.core.media_limits import is_too_many_bytes
from context_compression.core.messages import count_message, digest, mark_of, with_mark
from context_compression.core.overflow import Overflow, ran_out_of_window, read_overflow
from context_compression.core.policy import LEAST_UNFORCED
from context_compression.core.tokens import TokenCounter
from context_compression.engine.clock import current_clock
from context_compression.engine.conversation import Conversation
from context_compression.engine.cutter import Cutter
from context_compression.engine.idle import keep_call
from context_compression.engine.pruning import Pruned, base_mark, prune
from context_compression.engine.request import Request
from context_compression.engine.resources import Resources
from context_compression.engine.rewrites import Rewrites
from context_compression.engine.steps import Steps
from context_compression.engine.trimming import archived_opening, untrimmed
from context_compression.errors import ContextFitError
from context_compression.sessions.cuts import StoredCut, cut_mark, marked_cut, with_attachments
from context_compression.sessions.opening import Opening, leading_system, read_opening, session_id
from workspace_fs import Workspace

_RETRIES = 5
_LARGEST_AHEAD = 0.4

logger = logging.getLogger("context_compression")


class Recorded(NamedTuple):
    """What a front end is to keep of a call."""

    replies: list[BaseMessage]
    """The first reply after a new cut carries that cut's record in its metadata."""
    pruned: Pruned | None


class ModelCall:
    """One request. It has its conversation to itself until it fails or its reply is recorded."""

    response: Any
    """What the front end's `send` gave for the request that was accepted."""

    def __init__(self, request: Request, resources: Resources) -> None:
        request = resources.redactor.request(request)
        self.request, self.resources = request, resources
        self.thread, self.model, self.layers = request.thread, request.model.info, resources.layers
        self._cutter: Cutter | None = None
        self._thinking_refused = self._may_be_cut_off = False
        self._named_window: int | None = None
        self.schemas, messages = request.schemas, request.messages
        counter = resources.counter
        self.window = resources.windows.of(self.model, self.layers.config.max_input_tokens)
        rewrites = Rewrites(request.state)
        opening = self._open(messages, rewrites.added_ahead(messages), counter)
        base, session = self._pruned_base(opening)
        body = messages[opening.body if base else opening.pinned :]
        session = session or session_id(self.thread, body)
        trimmed = None if base else resources.trimmed_session(self.thread, session, body)
        session = trimmed or session

        known = resources.conversations.take(self.thread, session)
        usable = known and known.history.counter is counter
        self.conversation = conversation = (
            known if known and usable else Conversation(self._area(), self.thread, counter, resources.redactor)
        )
        conversation.journal.session = session
        if trimmed and not usable:
            whole = [*resources.redactor.messages(archived_opening(self._area(), body)), *body]
            # A summary from before the first removal may hold what that was meant to erase.
            body = body if session_id(self.thread, whole) == session else whole
            conversation.is_trimmed = True
        elif not base:
            body = untrimmed(conversation, body)
        conversation.follow(body, base, rewrites.is_rewritten)
        conversation.history.added_behind = rewrites.added_behind(body)
        conversation.check_workspace()
        if self.model.key != conversation.model_key:
            conversation.model_key = self.model.key
            conversation.largest_window = max(conversation.largest_window, self.window)

    def _area(self) -> Workspace:
        return self.resources.workspace.for_thread(self.thread)

    def _pruned_base(self, opening: Opening) -> tuple[StoredCut | None, str | None]:
        """The summary that stands for pruned messages, and its session. Its record is validated only once."""
        if opening.summary is None:
            return None, None
        mark = mark_of(opening.summary)
        conversation = self.resources.conversations.peek(self.thread, mark.get("session"))
        known = conversation.base if conversation else None
        summary = known.cut.summary if known and known.path == mark.get("path") else None
        if summary and summary.archive == opening.archive:
            return known, str(mark["session"])
        if (checked := base_mark(opening, self._area())) is None:
            return None, None
        base = self.resources.redactor.cut(marked_cut(checked))
        return with_attachments(base, opening.summary), str(checked.get("session") or "") or None

    def _open(self, messages: list[BaseMessage], added: int, counter: TokenCounter) -> Opening:
        """Set the request's fixed part. Messages ahead of the conversation join it if they leave room."""
        opening, system = read_opening(messages, added), leading_system(messages)
        prompt = [*filter(None, [self.request.system]), *messages[:system]]
        self.system_tokens = sum(count_message(message, counter) for message in prompt)
        ahead = sum(count_message(message, counter) for message in messages[system : opening.pinned])
        room = Room(self.window, self.system_tokens + self.schemas.tokens, self.model.reply_tokens)
        if ahead and ahead > room.budget(self.layers.config).limit * _LARGEST_AHEAD:
            opening, ahead = Opening(system, None, None, system), 0
        self.pinned = messages[: opening.pinned]
        self.system = [*prompt, *self.pinned[system:]]
        self.system_tokens += ahead
        self.fixed = self.system_tokens + self.schemas.tokens
        self._prompt = self.schemas.key, [message.content for message in self.system]
        return opening

    def send(self) -> Steps[None]:
        try:
            self.response = yield from self._send_until_accepted()
        except Exception:
            self._close()
            raise

    def compact(self, instructions: str) -> Steps[Compaction]:
        try:
            cutter = Cutter(self.conversation, self.request, self.pinned, self._room(), self.resources)
            before, after = yield from cutter.compact(self.resources.redactor.text(instructions))
            return Compaction(before + self.fixed, after + self.fixed)
        finally:
            self._close()

    def record(self, replies: Sequence[BaseMessage], may_prune: Callable[[], bool] | None = None) -> Recorded:
        """Add the reply to the history and the log. `may_prune` is asked before state is pruned."""
        try:
            return self._record(list(replies), may_prune)
        finally:
            self._close()

    def _send_until_accepted(self) -> Steps[Any]:
        conversation = self.conversation
        refusal: Exception | None = None
        conversation.media.begin_call(self.model, conversation.view, conversation.ceilings)
        for attempt in range(_RETRIES + 1):
            messages, self.tokens = yield from self._fit(refusal)
            conversation.journal.flush()
            self._report_usage()
            self.asked_at, self._sent_at = conversation.history.end, current_clock().now()
            try:
                response = yield self.request.send(self.pinned + messages)
            except Exception as error:
                self._log_call(error=type(error).__name__)
                if (
                    is_void_thinking_error(error)
                    and any(map(has_bound_thinking, messages))
                    and not self._thinking_refused
                ):
                    self._thinking_refused = True
                    continue
                if (overflow := read_overflow(error, [*self.system, *messages])) is not None:
                    self._learn(overflow, attempt)
                elif not self._learn_other_limit(error, attempt):
                    raise
                refusal = error
                continue
            self._may_be_cut_off = not attempt and self.tokens >= self.window // 2
            if not (self._may_be_cut_off and ran_out_of_window(self.request.replies_in(response))):
                self._share_named_window()
                return response
            self._log_call(error="model_context_window_exceeded")
            self._learn(Overflow(), attempt)
        conversation.ceilings.clear()
        raise ContextFitError(
            f"{self.model.name} refused {_RETRIES + 1} ever smaller requests as too long, the last of "
            f"{self.tokens + self.fixed:,} tokens. Set max_input_tokens to its real window, or lower its max_tokens."
        ) from refusal

    def _room(self) -> Room:
        conversation = self.conversation
        ceiling = conversation.ceilings.get(self.model.key)
        media = conversation.media.limits(self.model, self.window)
        return Room(self.window, self.fixed, self.model.reply_tokens, conversation.usage.correction, ceiling, media)

    def _fit(self, refusal: Exception | None) -> Steps[tuple[list[BaseMessage], int]]:
        conversation, config = self.conversation, self.layers.config
        conversation.usage.catch_up(
            conversation.view.render()[1] + self.fixed, conversation.cut.made_at, self.request.agent
        )
        room = self._room()
        budget = room.budget(config)
        self._trigger = (budget.trigger if "working_tokens" in config.model_fields_set else budget.due) + self.fixed
        if budget.limit > 0:
            self._cutter = Cutter(conversation, self.request, self.pinned, room, self.resources)
            new_prompt = conversation.prompt not in (None, self._prompt) and not conversation.missed_calls
            yield from self._cutter.fit(new_prompt=new_prompt, thinking_refused=self._thinking_refused)
        messages, tokens = conversation.view.render()
        # That the provider seems to count more than we do is reason to compress, but not to give up without asking it.
        if tokens > budget.limit and tokens > replace(room, correction=room.correction.relief()).budget(config).limit:
            conversation.ceilings.clear()
            raise ContextFitError(self._explain(room, tokens)) from refusal
        return messages, tokens

    def _explain(self, room: Room, tokens: int) -> str:
        reserve = room.reserve(self.layers.config)
        window = min(room.window, (room.ceiling or room.window) + reserve)
        if self.fixed + reserve < window - 200 and not self.layers.summary:
            fix = "Add StructuredSummaryMiddleware, which can archive whole messages, or use a larger model."
        else:
            fix = "Shorten the system prompt, give the agent fewer tools, lower reply_tokens, or use a larger model."
        return (
            f"The request cannot fit in a window of {window:,} tokens: the system prompt takes "
            f"{self.system_tokens:,}, tool schemas {self.schemas.tokens:,}, the reply's reserve {reserve:,} "
            f"and the messages {tokens:,}. {fix}"
        )

    def _learn(self, overflow: Overflow, attempt: int) -> None:
        model, windows, counted = self.model, self.resources.windows, self.tokens + self.fixed
        logger.warning(
            "%s refused a request as too long (%s tokens by our count); trying fewer.", model.name, f"{counted:,}"
        )
        overflow = overflow.plausible(counted, model.reply_tokens)
        if overflow.window:
            self._named_window = overflow.window
            self.window = windows.of(model, self.layers.config.max_input_tokens, overflow.window)
        if not self.conversation.media.blames_documents(overflow, counted, model, self.window, self.conversation.view):
            self.conversation.ceilings[model.key] = overflow.ceiling(counted, attempt)

    def _learn_other_limit(self, error: Exception, attempt: int) -> bool:
        """Returns whether `error` refuses the request's bytes or its media."""
        view = self.conversation.view
        if is_too_many_bytes(error) and view.load().size < self.tokens:  # it is nearly all text
            self._learn(Overflow(), attempt)
            return True
        if is_learnt := self.conversation.media.learn(error, self.model, self.window, view):
            logger.warning("%s refused the request's media; trying with fewer.", self.model.name)
        return is_learnt

    def _share_named_window(self) -> None:
        """A smaller request was accepted, which bears the refusal out."""
        if self._named_window:
            windows = self.resources.windows
            if self.conversation.largest_window == windows.of(self.model, self.layers.config.max_input_tokens):
                self.conversation.largest_window = self.window
            windows.learn(self.model, self._named_window)

    def _record(self, replies: list[BaseMessage], may_prune: Callable[[], bool] | None) -> Recorded:
        conversation = self.conversation
        reply = next((message for message in replies if isinstance(message, AIMessage)), None)
        if self._may_be_cut_off and ran_out_of_window(replies):  # a stream: too late for this call, but not the next
            self._learn(Overflow(), 0)
        newly_cut = conversation.stored.path not in (None, conversation.marked)
        if reply and newly_cut:
            replies = [with_mark(m, cut_mark(conversation.stored)) if m is reply else m for m in replies]
        for message in self.resources.redactor.messages(replies):
            conversation.history.append(message)
        if reply and newly_cut:
            conversation.marked = conversation.stored.path
        if reply:
            conversation.prompt = self._prompt
            conversation.usage.measure(reply, self.tokens + self.fixed)
        self._log_call(usage=reply.usage_metadata if reply else None)
        self._keep_for_notes()
        wanted = newly_cut and self.layers.summary and self.layers.summary.prune_state
        if wanted and conversation.largest_window > self.window:
            # A cut for a smaller fallback model must stay undoable. After a second one, the model has changed for good.
            conversation.largest_window = self.window
        elif wanted and conversation.cut.first_shown > conversation.history.start and may_prune and may_prune():
            return Recorded(replies, prune(conversation, self.request.state, replies))
        return Recorded(replies, None)

    def _report_usage(self) -> None:
        conversation, tokens = self.conversation, self.tokens + self.fixed
        if self.request.emit and self.layers.config.progress_events:
            shown = shown_in(conversation.history, conversation.cut)
            kinds = by_kind(tokens, self.system_tokens, self.schemas.tokens, conversation.cut, shown)
            figures = {"tokens": tokens, "window": self.window, "trigger": self._trigger, "by_kind": kinds}
            self.request.emit({"type": "context_usage", **figures})

    def _keep_for_notes(self) -> None:
        conversation, cutter, session = self.conversation, self._cutter, self.conversation.journal.session
        conversation.replied_at, conversation.previous_call = current_clock().now(), None
        # A call holds on to its whole run, which a short conversation has no use for.
        if cutter and session and cutter.takes_early_notes and self.tokens > min(LEAST_UNFORCED, self.window // 4):
            conversation.previous_call_bytes = self.request.other_bytes()
            keep_call(cutter, self.resources.conversations, self.thread, session, self._sent_at)

    def _log_call(self, **outcome: Any) -> None:
        conversation, history = self.conversation, self.conversation.history
        journal = conversation.journal
        journal.session = journal.session or session_id(self.thread, history.between(history.start, history.end))
        journal.call(
            self.system,
            self.schemas,
            with_text=self.layers.config.record == "all",
            with_speech=bool(self.resources.users.prefix_of(self.thread)),
            agent=self.request.agent,
            model=self.model.name,
            window=self.window,
            trigger=self._trigger,
            tokens=self.tokens + self.fixed,
            system_tokens=self.system_tokens,
            schema_tokens=self.schemas.tokens,
            exact=history.counter.exact,
            length=self.asked_at,
            head=history.chain(self.asked_at),
            reply=history.chain(history.end) if history.end > self.asked_at else None,
            cut=conversation.stored.path,
            **outcome,
        )

    def _close(self) -> None:
        conversation = self.conversation
        journal, history = conversation.journal, conversation.history
        if journal.session:
            journal.flush()
            self.resources.windows.note_use(self.thread, journal.session, self.window)
            self.resources.conversations.put(self.thread, journal.session, conversation)
        else:  # a first call that failed, with no thread id
            journal.session = digest(history.chain(history.end) or "")[:12]
            journal.flush()
