"""A LangChain chat model as the engine sees it: its name, its limits, and a quiet way to ask it something."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import Runtime

from context_compression.config import CompressionConfig
from context_compression.core import breakpoints
from context_compression.core.layers import Layers
from context_compression.core.messages import MARK
from context_compression.engine.engine import Engine, WorkspaceLike
from context_compression.engine.request import Model
from context_compression.engine.steps import Interruption, Wait
from context_compression.model_info import chat_model_info
from workspace_fs.workspace import open_whole


def chat_model(model: Any) -> Any:
    """`model`, or the one that it names."""
    return init_chat_model(model) if isinstance(model, str) else model


def engine_model(model: Any, settings: Mapping[str, Any] | None = None, cache_seconds: float | None = None) -> Model:
    """`settings` are those of one request, which go before the model's own."""
    info = chat_model_info(model, settings or {})._replace(cache_seconds=cache_seconds)
    return Model(info, partial(ask_quietly, model))


def summary_model_of(config: CompressionConfig) -> Model | None:
    return None if config.summary_model is None else engine_model(chat_model(config.summary_model))


def open_engine(workspace: WorkspaceLike, config: CompressionConfig) -> Engine:
    """An engine with all three layers."""
    return Engine(open_whole(workspace), Layers.all_three(config), summary_model_of(config))


def ask_quietly(model: Any, prompt: str) -> Wait:
    model, messages = change_model(without_streaming(model), _without_caching), [HumanMessage(prompt)]
    return quietly(Wait(lambda: model.invoke(messages), lambda: model.ainvoke(messages)), _as_message)


def quietly(wait: Wait, reply_in: Callable[[Any], BaseMessage]) -> Wait:
    """The model calls of `wait`, kept out of the user's stream but not out of their tracing and usage callbacks."""

    def ask() -> BaseMessage:
        with _tagged_as_ours():
            return reply_in(wait.blocking())

    async def aask() -> BaseMessage:
        with _tagged_as_ours():
            return reply_in(await wait.awaitable())

    return Wait(ask, aask)


def is_quiet() -> bool:
    """Whether this is within `quietly`."""
    return MARK in (var_child_runnable_config.get() or {}).get("tags", ())


def muted(runtime: Any) -> Any:
    """A graph's runtime that writes to no stream, since inner middleware may pass on what the model says."""
    return runtime.override(stream_writer=lambda event: None) if isinstance(runtime, Runtime) else runtime


class _LastError(BaseCallbackHandler):
    """What the latest model call raised. Inner middleware may hide it behind a reply of its own, as a retry does."""

    run_inline = True
    error: BaseException | None = None

    def on_llm_end(self, *args: Any, **kwargs: Any) -> None:
        self.error = None

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        self.error = error


@contextmanager
def _tagged_as_ours() -> Iterator[None]:
    """Through the ambient config, which also reaches a model that inner middleware calls."""
    last = _LastError()
    ours: RunnableConfig = {"tags": [TAG_NOSTREAM, MARK], "run_name": f"{MARK}_summary", "callbacks": [last]}
    config = merge_configs(var_child_runnable_config.get(), ours)
    config["configurable"] = {key: muted(value) for key, value in config.get("configurable", {}).items()}
    token = var_child_runnable_config.set(config)
    try:
        yield
    except GraphBubbleUp as signal:
        raise Interruption(signal) from None
    finally:
        var_child_runnable_config.reset(token)
    if last.error:
        raise last.error


def _as_message(reply: Any) -> BaseMessage:
    return reply if isinstance(reply, BaseMessage) else AIMessage(str(reply))


def without_streaming(model: Any) -> Any:
    """A copy. Gemini's client rejects `stream=False`."""

    def change(chat: BaseChatModel) -> BaseChatModel:
        flags = {"streaming": False} if getattr(chat, "streaming", False) is True else {}
        return chat.model_copy(update={"disable_streaming": True, **flags})

    return change_model(model, change)


def _without_caching(chat: BaseChatModel) -> BaseChatModel:
    """Claude charges extra to cache a prompt, and one of ours is never sent again."""
    arguments = chat.__dict__.get("model_kwargs") or {}
    if breakpoints.KEY not in arguments:
        return chat
    return chat.model_copy(update={"model_kwargs": {k: v for k, v in arguments.items() if k != breakpoints.KEY}})


def change_model(model: Any, change: Callable[[BaseChatModel], BaseChatModel]) -> Any:
    """`model` with each chat model in it changed, also behind `bind`, `with_retry` and `with_fallbacks`."""
    if isinstance(model, RunnableWithFallbacks):
        first, *others = (change_model(each, change) for each in model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    if isinstance(model, RunnableBindingBase):
        return model.model_copy(update={"bound": change_model(model.bound, change)})
    return change(model) if isinstance(model, BaseChatModel) else model
