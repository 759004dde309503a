"""One model call from end to end: catch up, fit, send, recover from a refusal, record."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, cast

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.runnables import ensure_config
from langgraph.types import Command

from context_compression.core.budget import Room
from context_compression.core.messages import count_message, digest, with_mark
from context_compression.core.overflow import Overflow, read_overflow
from context_compression.core.tokens import TokenCounter
from context_compression.errors import ContextFitError
from context_compression.middleware.compressor import Compressor, Layers
from context_compression.middleware.conversation import Conversation, Conversations
from context_compression.middleware.encoding import load_counter
from context_compression.middleware.models import SchemaCache, Windows, model_name, reply_setting
from context_compression.middleware.pruning import base_mark, prune
from context_compression.middleware.rewrites import Rewrites
from context_compression.middleware.steps import Steps, Wait
from context_compression.middleware.tool_state import messages_in
from context_compression.sessions.cuts import cut_mark, marked_cut
from context_compression.sessions.opening import Opening, leading_system, read_opening, session_id
from workspace_fs import Workspace
from workspace_fs.threads import current_thread_id

Reply = ModelResponse[Any] | ExtendedModelResponse[Any]
_RETRIES = 5
_LARGEST_AHEAD = 0.4

logger = logging.getLogger("context_compression")


@dataclass
class Caches:
    """What outlives a call."""

    conversations: Conversations = field(default_factory=Conversations)
    windows: Windows = field(default_factory=Windows)
    schemas: SchemaCache = field(default_factory=SchemaCache)


class ModelCall:
    def __init__(self, request: ModelRequest[Any], layers: Layers, workspace: Workspace, caches: Caches) -> None:
        self.request, self.layers, self.caches = request, layers, caches
        self.thread = current_thread_id()
        area, counter = workspace.for_thread(self.thread), load_counter()
        messages = cast("list[BaseMessage]", request.messages)
        self.window = caches.windows.of(request.model, layers.config.max_input_tokens)
        self.schemas = caches.schemas.of(request, counter)
        self.agent = ensure_config().get("metadata", {}).get("lc_agent_name")
        rewrites = Rewrites(messages_in(request.state))
        opening = self._open(messages, rewrites.added_ahead(messages), counter)
        mark = base_mark(opening, area)
        body = messages[opening.body if mark else opening.pinned :]
        session = str(mark["session"]) if mark and mark.get("session") else session_id(self.thread, body)

        known = caches.conversations.take(self.thread, session)
        usable = known and known.history.counter is counter
        self.conversation = conversation = known if known and usable else Conversation(area, self.thread, counter)
        conversation.journal.session = session
        unchanged = mark and mark.get("path") == conversation.base.path
        base = conversation.base if unchanged else marked_cut(mark) if mark else None
        conversation.follow(body, base, rewrites.is_rewritten)
        conversation.history.added_behind = rewrites.added_behind(body)
        conversation.check_workspace()

    def _open(self, messages: list[BaseMessage], added: int, counter: TokenCounter) -> Opening:
        """Set the request's fixed part. Messages ahead of the conversation join it if they leave room."""
        opening, system = read_opening(messages, added), leading_system(messages)
        prompt = [*filter(None, [self.request.system_message]), *messages[:system]]
        self.system_tokens = sum(count_message(message, counter) for message in prompt)
        ahead = sum(count_message(message, counter) for message in messages[system : opening.pinned])
        room = Room(self.window, self.system_tokens + self.schemas.tokens, reply_setting(self.request))
        if ahead and ahead > room.budget(self.layers.config).limit * _LARGEST_AHEAD:
            opening, ahead = Opening(system, None, None, system), 0
        self.pinned = messages[: opening.pinned]
        self.system = [*prompt, *self.pinned[system:]]
        self.system_tokens += ahead
        self.fixed = self.system_tokens + self.schemas.tokens
        return opening

    def run(self, send: Callable[[ModelRequest[Any]], Wait]) -> Steps[Reply]:
        try:
            reply = yield from self._send_until_accepted(send)
        except Exception:
            self._close()
            raise
        self._close()
        return reply

    def _send_until_accepted(self, send: Callable[[ModelRequest[Any]], Wait]) -> Steps[Reply]:
        conversation = self.conversation
        refusal: Exception | None = None
        for attempt in range(_RETRIES + 1):
            messages, tokens = yield from self._fit(refusal)
            conversation.journal.flush()
            asked_at = conversation.history.end
            try:
                response = yield send(self.request.override(messages=cast("list[AnyMessage]", self.pinned + messages)))
            except Exception as error:
                self._log_call(asked_at, tokens, error=type(error).__name__)
                if (overflow := read_overflow(error)) is None:
                    raise
                refusal = error
                self._learn(overflow, tokens + self.fixed, attempt)
                continue
            if attempt or not _ran_out_of_window(response) or tokens < self.window // 2:
                return self._finish(response, asked_at, tokens)
            self._log_call(asked_at, tokens, error="model_context_window_exceeded")
            self._learn(Overflow(), tokens + self.fixed, attempt)
        conversation.ceilings.clear()
        raise ContextFitError(
            f"{model_name(self.request.model)} refused {_RETRIES + 1} ever smaller requests as too long, the last "
            f"of {tokens + self.fixed:,} tokens. Set max_input_tokens to its real window, or lower its max_tokens."
        ) from refusal

    def _room(self) -> Room:
        conversation = self.conversation
        ceiling = conversation.ceilings.get(Windows.key(self.request.model)) if conversation.ceilings else None
        return Room(self.window, self.fixed, reply_setting(self.request), conversation.usage.correction, ceiling)

    def _fit(self, refusal: Exception | None) -> Steps[tuple[list[BaseMessage], int]]:
        conversation, config = self.conversation, self.layers.config
        messages, tokens = conversation.view.render()
        conversation.usage.catch_up(tokens + self.fixed, conversation.cut.made_at, self.agent)
        room, view = self._room(), conversation.view
        if room.budget(config).limit > 0:
            model, runtime = self.request.model, self.request.runtime
            build = self.layers.compressor or Compressor
            yield from build(conversation, self.layers, room, self.caches.windows, model, runtime).fit(tokens)
            if conversation.view is not view:
                messages, tokens = conversation.view.render()
        # A guess at the provider's count is reason to compress, but only the provider may say no on its account.
        if tokens > Room(room.window, room.fixed, room.max_tokens, ceiling=room.ceiling).budget(config).limit:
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

    def _learn(self, overflow: Overflow, counted: int, attempt: int) -> None:
        model, windows = self.request.model, self.caches.windows
        logger.warning("%s refused %s tokens as too long; trying fewer.", model_name(model), f"{counted:,}")
        if overflow.window:
            windows.learn(model, overflow.window)
            self.window = windows.of(model, self.layers.config.max_input_tokens)
        self.conversation.ceilings[Windows.key(model)] = overflow.ceiling(counted, attempt)

    def _finish(self, response: ModelResponse[Any], asked_at: int, tokens: int) -> Reply:
        conversation, result = self.conversation, list(response.result)
        reply = next((message for message in result if isinstance(message, AIMessage)), None)
        newly_cut = conversation.stored.path not in (None, conversation.marked)
        if reply and newly_cut:
            result = [with_mark(m, cut_mark(conversation.stored)) if m is reply else m for m in result]
            response, conversation.marked = replace(response, result=result), conversation.stored.path
        for message in result:
            conversation.history.append(message)
        if reply:
            conversation.usage.measure(reply, tokens + self.fixed)
        self._log_call(asked_at, tokens, usage=reply.usage_metadata if reply else None)
        pruning = newly_cut and self.layers.summary and self.layers.summary.prune_state
        if pruning and (update := prune(conversation, self.request.state["messages"], result)):
            return ExtendedModelResponse(response, Command(update={"messages": update}))
        return response

    def _log_call(self, asked_at: int, tokens: int, **outcome: Any) -> None:
        conversation, history = self.conversation, self.conversation.history
        journal = conversation.journal
        journal.session = journal.session or session_id(self.thread, history.between(history.start, history.end))
        journal.call(
            self.system,
            self.schemas,
            with_text=self.layers.config.record == "all",
            agent=self.agent,
            model=model_name(self.request.model),
            window=self.window,
            tokens=tokens + self.fixed,
            system_tokens=self.system_tokens,
            schema_tokens=self.schemas.tokens,
            exact=history.counter.exact,
            length=asked_at,
            head=history.chain(asked_at),
            reply=history.chain(history.end) if history.end > asked_at else None,
            cut=conversation.stored.path,
            **outcome,
        )

    def _close(self) -> None:
        conversation = self.conversation
        journal, history = conversation.journal, conversation.history
        if journal.session:
            journal.flush()
            self.caches.conversations.put(self.thread, journal.session, conversation)
        else:  # a first call that failed, with no thread id
            journal.session = digest(history.chain(history.end) or "")[:12]
            journal.flush()


def _ran_out_of_window(response: ModelResponse[Any]) -> bool:
    """Claude may accept a request and then stop mid-reply at the edge of the window."""
    stops = (message.response_metadata.get("stop_reason") for message in response.result)
    return "model_context_window_exceeded" in stops
