"""`UserMemoryMiddleware`: facts about a user that carry across their threads."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Annotated, Any
from uuid import UUID

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    TracePolicy,
    omit_payload,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.runnables import Runnable, ensure_config
from langgraph.store.base import BaseStore
from pydantic import BaseModel, ConfigDict, Field

from context_compression.chat_models import ask_quietly, chat_model
from context_compression.core.messages import text_of
from context_compression.core.text import one_line
from context_compression.engine.encoding import load_counter
from context_compression.engine.steps import Steps, T, Wait, arun, run
from context_compression.memory.backlog import Backlog
from context_compression.memory.extraction import extraction_prompt, read_changes, seeded_fact
from context_compression.memory.fact_store import FactStore, refuse_to_block
from context_compression.memory.facts import Fact, fitting, render_facts
from context_compression.memory.pleasantries import may_hold_a_fact
from context_compression.memory.statements import Statement, new_statements
from context_compression.middleware.team import passage_of

UserId = str | int | UUID

_KNOWN_TOKENS = 2_000
# One for the process, so that agents which share a namespace also share each user's order.
_backlog = Backlog(workers=8, per_owner=100, total=2_000)

logger = logging.getLogger("context_compression")


class _Options(BaseModel):
    """The middleware's checked arguments."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, title="UserMemoryMiddleware")

    store: BaseStore | None
    namespace: tuple[Annotated[str, Field(pattern=r"^[^.\x00]+$")], ...] = Field(min_length=1)
    user_key: str = Field(min_length=1)
    tokens: int = Field(strict=True, ge=200)
    timeout: float = Field(strict=True, gt=0, le=86_400)


class UserMemoryMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Learns durable facts from a user's messages, in the background, and shows them in all that user's threads.

    List it before `chat_memory` or `compression_middleware`, so that they count what it adds.
    """

    trace_policy = TracePolicy(process_inputs=omit_payload)

    def __init__(
        self,
        model: BaseChatModel | str | None = None,
        *,
        store: BaseStore | None = None,
        namespace: str | tuple[str, ...] = "user_memory",
        user_key: str = "user_id",
        tokens: int = 1_000,
        timeout: float = 60.0,
    ) -> None:
        """`model` extracts the facts (default: the request's) and has `timeout` seconds for each message.

        Facts are kept in `store` (default: the agent's) under `namespace`, and shown in at most `tokens`.
        The user's id is the field `user_key` of the run's context, or else of its `configurable`. It is a str,
        an int or a UUID, compared as text. A run with none stores and shows nothing, and the first such run warns.

        With no `store`, the methods use that of the latest run, so make one middleware for each store. Extraction
        calls get none of the run's callbacks and are not retried: give `model` its own callbacks or `with_retry()`.
        """
        labels = (namespace,) if isinstance(namespace, str) else namespace
        self._options = _Options(store=store, namespace=labels, user_key=user_key, tokens=tokens, timeout=timeout)
        if self._options.namespace[0] == "langgraph":
            raise ValueError('namespace cannot begin with "langgraph", which LangGraph reserves.')
        self._model = chat_model(model)
        if not isinstance(self._model, Runnable | None):
            raise TypeError(f'model must be a chat model or "provider:name", not a {type(model).__name__}.')
        self._latest_store = store
        self._warned: set[str] = set()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return run(self._call(request, handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await arun(self._call(request, handler))

    def facts(self, user_id: UserId) -> list[Fact]:
        """All that is stored about a user, oldest first."""
        return self._block_on(self._part_of(user_id).load())

    async def afacts(self, user_id: UserId) -> list[Fact]:
        """`facts`, for async code."""
        return await arun(self._part_of(user_id).load())

    def remember(self, user_id: UserId, text: str, *, essential: bool = False) -> Fact:
        """Store a fact that the app knows, with no model call. One with the same text is replaced.

        `text` has up to 200 characters. What the user says later can replace it. An `essential` fact is among the
        last to be left out when not all fit.
        """
        return self._block_on(self._remember(user_id, text, essential))

    async def aremember(self, user_id: UserId, text: str, *, essential: bool = False) -> Fact:
        """`remember`, for async code."""
        return await arun(self._remember(user_id, text, essential))

    def forget(self, user_id: UserId, fact_id: str) -> bool:
        """Delete one fact, once the user's pending messages have been read. False if they have no such fact."""
        return bool(self._block_on(self._forget(user_id, lambda stored: stored == fact_id)))

    async def aforget(self, user_id: UserId, fact_id: str) -> bool:
        """`forget`, for async code."""
        return bool(await arun(self._forget(user_id, lambda stored: stored == fact_id)))

    def forget_all(self, user_id: UserId) -> int:
        """Delete all of a user's facts, once their pending messages have been read. Returns how many."""
        return self._block_on(self._forget(user_id, lambda _: True))

    async def aforget_all(self, user_id: UserId) -> int:
        """`forget_all`, for async code."""
        return await arun(self._forget(user_id, lambda _: True))

    def flush(self, timeout: float | None = None) -> bool:
        """Wait for the extractions now pending in this namespace. False if `timeout` seconds pass first.

        A failed extraction counts as ended. With an async store, await `aflush` before its event loop closes.
        """
        refuse_to_block(self._latest_store)
        return _backlog.wait(self._options.namespace, timeout)

    async def aflush(self, timeout: float | None = None) -> bool:
        """`flush`, for async code."""
        return await asyncio.to_thread(self.flush, timeout)

    def _block_on(self, steps: Steps[T]) -> T:
        refuse_to_block(self._latest_store)
        return run(steps)

    def _call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
    ) -> Steps[ModelResponse[Any]]:
        part = self._part_for(request)
        informed = (yield from self._inform(request, part)) if part else request
        response: ModelResponse[Any] = yield Wait(lambda: handler(informed), lambda: handler(informed))
        if part:
            self._learn_later(request, part)
        return response

    def _learn_later(self, request: ModelRequest[Any], part: FactStore) -> None:
        model = request.model if self._model is None else self._model
        for statement in new_statements(request):
            if not may_hold_a_fact(statement.text):
                continue
            if not _backlog.submit(part.place, partial(self._try_to_learn, model, part, statement)):
                logger.warning("Long-term memory skips message %r: too many are waiting.", statement.message_id)

    def _part_for(self, request: ModelRequest[Any]) -> FactStore | None:
        options, key = self._options, self._options.user_key
        store = request.runtime.store if options.store is None else options.store
        if store is None:
            raise ValueError("UserMemoryMiddleware needs a LangGraph Store: pass store= to it or to create_agent.")
        if self._latest_store is not None and self._latest_store is not store:
            self._warn_once("UserMemoryMiddleware has met another store: facts and forget use only the latest run's.")
        self._latest_store = store
        if passage_of(request).fitted:
            self._warn_once("The tokens of UserMemoryMiddleware are not counted: list it before the compression.")
        context = request.runtime.context
        in_context = context.get(key) if isinstance(context, Mapping) else getattr(context, key, None)
        user = _user(in_context) or _user(ensure_config().get("configurable", {}).get(key))
        if not user:
            self._warn_once(f"Long-term memory is off for runs with no {key!r} in their context or configurable.")
            return None
        return FactStore(store, options.namespace, user)

    def _part_of(self, user_id: UserId) -> FactStore:
        if self._latest_store is None:
            raise ValueError("No agent has run yet, so the store is unknown: pass store= to UserMemoryMiddleware.")
        if not (user := _user(user_id)):
            raise ValueError("The user id is empty.")
        return FactStore(self._latest_store, self._options.namespace, user)

    def _inform(self, request: ModelRequest[Any], part: FactStore) -> Steps[ModelRequest[Any]]:
        try:
            facts = yield from part.load()
        except Exception as error:
            logger.warning("Long-term memory could not be read, so this call goes without: %s", _cause(error))
            return request
        block = render_facts(facts, load_counter(), self._options.tokens)
        return request.override(system_message=_followed_by(request.system_message, block)) if block else request

    def _try_to_learn(self, model: Any, part: FactStore, statement: Statement) -> bool:
        try:
            run(self._learn(model, part, statement))
        except BaseException as error:  # also a cancellation: a worker that died would block this user for good
            logger.warning("Long-term memory failed on message %r: %s", statement.message_id, _cause(error))
            return False
        return True

    def _learn(self, model: Any, part: FactStore, statement: Statement) -> Steps[None]:
        if (yield from part.has_read(statement.keys)):
            return
        counter = load_counter()
        known = fitting((yield from part.load()), counter, max(_KNOWN_TOKENS, self._options.tokens))
        reply = yield ask_quietly(model, extraction_prompt(statement, known, counter)).within(self._options.timeout)
        changes = read_changes(text_of(reply), statement, known)
        if changes.unfounded:
            logger.warning(
                "Facts dropped as malformed or misquoting message %r: %d", statement.message_id, changes.unfounded
            )
        yield from part.add(changes.added)
        yield from part.remove(changes.removed)
        yield from part.mark_read(statement.keys)

    def _remember(self, user_id: UserId, text: str, essential: bool) -> Steps[Fact]:
        fact = seeded_fact(text, essential=essential)
        yield from self._part_of(user_id).add([fact])
        return fact

    def _forget(self, user_id: UserId, chosen: Callable[[str], bool]) -> Steps[int]:
        part = self._part_of(user_id)
        _backlog.wait(part.place)
        ids = list(filter(chosen, (yield from part.ids())))
        yield from part.remove(ids)
        return len(ids)

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            logger.warning(warning)


def _user(value: object) -> str:
    """An id as text; "" for none. Other types are refused, since two users' objects might print alike."""
    if isinstance(value, bool) or not isinstance(value, UserId | None):
        raise TypeError(f"A user id must be a str, an int or a UUID, not a {type(value).__name__}.")
    return "" if value is None or not str(value).strip() else str(value)


def _followed_by(system: SystemMessage | None, block: str) -> SystemMessage:
    """At the end, so that tools and prompt stay a prefix that all users share."""
    if system is None:
        return SystemMessage(block)
    content = system.content
    longer = f"{content}\n\n{block}" if isinstance(content, str) else [*content, {"type": "text", "text": block}]
    return system.model_copy(update={"content": longer})


def _cause(error: BaseException) -> str:
    return one_line(f"{type(error).__name__}: {error}", 300).removesuffix(":")
