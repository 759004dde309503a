"""A LangChain model call, translated to the engine and back."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AnyMessage, BaseMessage, RemoveMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command

from context_compression.chat_models import engine_model, is_quiet, muted, quietly, without_streaming
from context_compression.core.compaction import Compaction
from context_compression.core.sizes import bytes_held
from context_compression.engine.engine import Engine
from context_compression.engine.request import Request
from context_compression.engine.steps import Steps, Wait
from context_compression.middleware.claude_cache import ClaudeCache
from context_compression.middleware.screened import take_waiting
from workspace_fs.threads import current_thread_id

Reply = ModelResponse[Any] | ExtendedModelResponse[Any]

logger = logging.getLogger("context_compression")


class Answer(NamedTuple):
    """A model's response, and the messages that must go into graph state ahead of it."""

    response: ModelResponse[Any]
    pruning: list[BaseMessage]


class _Compacted(BaseException):
    """Ends a model node that was run only to compact. It is no `Exception`, so that no retry takes it for a failure."""

    def __init__(self, result: Compaction) -> None:
        self.result = result


_compacting: ContextVar[tuple[Callable[[], Engine], str] | None] = ContextVar("compacting", default=None)


@contextmanager
def compacting(engine: Callable[[], Engine], instructions: str, results: list[Compaction]) -> Iterator[None]:
    """Within this, a request that reaches `engine` is compacted and not sent. The outcome is added to `results`."""
    token = _compacting.set((engine, instructions))
    try:
        yield
    except _Compacted as done:
        results.append(done.result)
    finally:
        _compacting.reset(token)


def messages_in(state: Any) -> list[BaseMessage]:
    if isinstance(state, list):
        return state
    return list(state.get("messages", []) if isinstance(state, Mapping) else getattr(state, "messages", []))


def _bytes_beside_messages(state: Any, runtime: Any) -> int:
    """Such as a deep agent's files. Of the run's context only plain data counts: its clients are shared."""
    values = [value for key, value in state.items() if key != "messages"] if isinstance(state, Mapping) else []
    context = getattr(runtime, "context", None)
    fields = context if isinstance(context, dict) else getattr(context, "__dict__", {})
    return bytes_held(values + [value for value in fields.values() if isinstance(value, str | bytes)])


def wrap_model_call(
    engine: Engine, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
) -> Steps[Reply]:
    """The body of a middleware's hook. `handler` is sync or async, as the driver of these steps is."""
    request, taken = take_waiting(engine, request, messages_in(request.state))

    def send(model: Any, messages: list[BaseMessage]) -> Wait:
        fitted = request.override(model=model, messages=cast("list[AnyMessage]", messages))

        def call() -> Any:
            return handler(replace(fitted, runtime=muted(fitted.runtime)) if is_quiet() else fitted)

        return Wait(call, call)

    response, pruning = yield from call_model(
        engine,
        request.model,
        cast("list[BaseMessage]", request.messages),
        send,
        state=messages_in(request.state),
        system=request.system_message,
        tools=request.tools,
        settings=request.model_settings,
        response_format=request.response_format,
        tool_choice=request.tool_choice,
        runtime=request.runtime,
        whole_state=request.state,
    )
    update = [*taken, *pruning]
    return ExtendedModelResponse(response, Command(update={"messages": update})) if update else response


def call_model(
    engine: Engine,
    model: Any,
    messages: list[BaseMessage],
    send: Callable[[Any, list[BaseMessage]], Wait],
    *,
    state: Sequence[BaseMessage],
    system: BaseMessage | None,
    tools: Sequence[Any],
    settings: Mapping[str, Any],
    runtime: Any,
    response_format: Any = None,
    tool_choice: Any = None,
    whole_state: Any = None,
) -> Steps[Answer]:
    """One compressed call inside a running graph. `send` takes a model and messages, and gives a `ModelResponse`."""
    metadata = (var_child_runnable_config.get() or {}).get("metadata", {})
    cache = ClaudeCache(model, messages, adds_markers=engine.layers.config.cache_control)

    def ask_in_context(messages: list[BaseMessage]) -> Wait:
        return quietly(send(without_streaming(cache.for_notes()), messages), lambda response: response.result[0])

    # A request that forces a tool call or a schema cannot be answered with notes.
    is_free = response_format is None and settings.get("tool_choice", tool_choice) in (None, "auto", "none")
    request = Request(
        thread=current_thread_id(),
        model=engine_model(model, settings, cache.seconds(system, tools, settings)),
        messages=messages,
        schemas=engine.schemas.of(tools, engine.counter, response_format, _output_schemas),
        send=partial(send, cache.for_agent()),
        ask_in_context=ask_in_context if is_free else None,
        replies_in=lambda response: response.result,
        system=system,
        state=state,
        agent=metadata.get("lc_agent_name"),
        emit=getattr(runtime, "stream_writer", None),
        other_bytes=partial(_bytes_beside_messages, whole_state, runtime),
    )
    if (asked := _compacting.get()) and asked[0]() is engine:
        raise _Compacted((yield from engine.compact(request, asked[1])))
    call = yield from engine.send(request)
    replies, pruned = call.record(cache.noted(call.response.result), may_prune=lambda: _may_prune(metadata))
    pruning = [pruned.summary, *(RemoveMessage(id=removed) for removed in pruned.removed)] if pruned else []
    return Answer(replace(call.response, result=replies), pruning)


def _may_prune(metadata: Mapping[str, Any]) -> bool:
    """A parent merges its nodes' messages by id, so one node's summary could overwrite another's.

    An agent that a tool runs has messages of its own.
    """
    *parents, _ = metadata.get("langgraph_checkpoint_ns", "").split("|")
    nodes = [part.partition(":")[0] for part in parents if ":" in part]
    if nodes and nodes[-1] != "tools":
        logger.warning("State is not pruned: the agent is a node of another graph, which could then lose messages.")
        return False
    return True


def _output_schemas(response_format: Any) -> list[dict[str, Any]]:
    if isinstance(response_format, ProviderStrategy):
        return [response_format.schema_spec.json_schema]
    if not isinstance(response_format, ToolStrategy):
        response_format = ToolStrategy(getattr(response_format, "schema", response_format))
    return [spec.json_schema for spec in response_format.schema_specs]
