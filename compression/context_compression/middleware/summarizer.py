"""Asking the summary model for notes, with a digest made by code whenever that fails."""

from __future__ import annotations

import asyncio
import functools
import logging
from typing import Any, NamedTuple

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks, ensure_config
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from context_compression.config import CompressionConfig
from context_compression.core.cut import Notes, Summary
from context_compression.core.messages import MARK, text_of
from context_compression.core.notes import UnusableNotesError, digest_notes, notes_prompt, read_notes
from context_compression.core.overflow import read_overflow
from context_compression.core.text import one_line
from context_compression.core.tokens import TokenCounter
from context_compression.middleware.steps import Steps, Wait, within

_ATTEMPTS = 3

logger = logging.getLogger("context_compression")


class Written(NamedTuple):
    notes: Notes
    fallback: str | None = None
    """Why the notes are a digest made by code."""
    input_tokens: int = 0
    output_tokens: int = 0


def chat_model(model: Any) -> Any:
    """`model`, or the one that it names."""
    return init_chat_model(model) if isinstance(model, str) else model


def write_notes(
    model: Any,
    messages: list[BaseMessage],
    previous: Summary | None,
    counter: TokenCounter,
    *,
    input_tokens: int,
    tokens: int,
    config: CompressionConfig,
) -> Steps[Written]:
    spent = answered = 0
    for _ in range(_ATTEMPTS):
        prompt = notes_prompt(
            messages, previous, counter, tokens=input_tokens, answer_tokens=tokens, instructions=config.summary_prompt
        )
        try:
            answer = yield from ask_quietly(model, prompt, config.summary_timeout)
            spent, answered = counter(prompt), counter(answer)
            return Written(read_notes(answer, prompt, counter, tokens), None, spent, answered)
        except GraphBubbleUp:
            raise
        except UnusableNotesError as error:
            cause = str(error)
            break
        except Exception as error:
            cause = f"the summary model raised {type(error).__name__}: {one_line(str(error), 200)}"
            if (overflow := read_overflow(error)) is None:
                break
            input_tokens = min(counter(prompt) // 2, (overflow.window or input_tokens) // 2)
    logger.warning("A digest made by code stands in for the summary: %s", cause)
    notes = digest_notes(messages, previous.notes if previous else Notes(), counter, tokens)
    return Written(notes, cause, spent, answered)


def ask_quietly(model: Any, prompt: str, timeout: float) -> Steps[str]:
    """A model's answer, kept out of the user's stream but not out of their tracing and usage callbacks."""
    config: RunnableConfig = {
        "run_name": f"{MARK}_summary",
        "tags": [*ensure_config().get("tags", []), TAG_NOSTREAM, MARK],
    }
    model, messages = _without_streaming(model), [HumanMessage(prompt)]
    reply = yield Wait(
        lambda: within(timeout, functools.partial(model.invoke, messages, config)),
        lambda: asyncio.wait_for(model.ainvoke(messages, config), timeout),
    )
    return text_of(reply) if isinstance(reply, BaseMessage) else str(reply)


def _without_streaming(model: Any) -> Any:
    """A copy, also behind `bind`, `with_retry` and `with_fallbacks`. Gemini's client rejects `stream=False`."""
    if isinstance(model, RunnableWithFallbacks):
        first, *others = map(_without_streaming, model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    if isinstance(model, RunnableBindingBase):
        return model.model_copy(update={"bound": _without_streaming(model.bound)})
    if not isinstance(model, BaseChatModel):
        return model
    flags = {"streaming": False} if getattr(model, "streaming", False) is True else {}
    return model.model_copy(update={"disable_streaming": True, **flags})
