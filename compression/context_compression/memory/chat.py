"""`chat_memory`: the stack, with a policy that counts turns."""

from __future__ import annotations

from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel

from context_compression.config import given_options, make_config
from context_compression.core.turns import ChatLimits
from context_compression.engine.engine import DEFAULT_WORKSPACE, WorkspaceLike
from context_compression.memory.retrieval import recall_turns
from context_compression.middleware.base import CompressionMiddleware
from context_compression.middleware.stack import Stack

_DEFAULT_TURNS = 20
_FEWEST_USER_TOKENS, _MOST_USER_TOKENS = 300, 1_000


def chat_memory(
    workspace: WorkspaceLike = DEFAULT_WORKSPACE,
    *,
    turns: int | None = None,
    tokens: int | None = None,
    messages: int | None = None,
    summary_model: BaseChatModel | str | None = None,
    retrieve_tokens: int = 0,
    **more: Any,
) -> list[AgentMiddleware[Any, Any, Any]]:
    """Memory for a chatbot, for `create_agent(..., middleware=chat_memory(turns=10))`.

    The request keeps the latest whole turns within `turns`, `messages` and `tokens` (20 turns if none is
    given), and older ones are archived. With a `summary_model` a rolling summary stands for those. With
    `retrieve_tokens`, the ones that bear on each new user message come back with it.

    All the limits that you give apply, and count the current turn. Each user message in state starts a turn, even one
    that a tool added. The system prompt, a summary and recalled text come on top.

    The three layers are included, and `more` takes their options: the fields of `CompressionConfig`.
    """
    if turns is None and tokens is None and messages is None:
        turns = _DEFAULT_TURNS
    limits = ChatLimits(turns=turns, tokens=tokens, messages=messages, retrieve_tokens=retrieve_tokens)
    user_tokens = min(max((tokens or 2 * _MOST_USER_TOKENS) // 2, _FEWEST_USER_TOKENS), _MOST_USER_TOKENS)
    given = given_options(make_config(summary_model=summary_model, **more))
    config = make_config(None, **{"user_tokens": user_tokens, "ledger_share": 0.0} | given)
    return Stack([ChatMemory(workspace, config, chat=limits, retrieve=recall_turns)])


class ChatMemory(CompressionMiddleware):
    """The three layers and a chat's limits, as one middleware."""
