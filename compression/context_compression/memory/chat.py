"""`chat_memory`: the stack, with a policy that counts turns."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.language_models import BaseChatModel

from context_compression.memory.policy import ChatCompressor, ChatLimits
from context_compression.middleware.compressor import Layers
from context_compression.middleware.layer import DEFAULT_WORKSPACE, Layer, WorkspaceLike
from context_compression.middleware.stack import WholeStack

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

    The three layers are included, and `more` takes their options: the fields of `CompressionConfig`.
    """
    if turns is None and tokens is None and messages is None:
        turns = _DEFAULT_TURNS
    limits = ChatLimits(turns=turns, tokens=tokens, messages=messages, retrieve_tokens=retrieve_tokens)
    user_tokens = min(max((tokens or 2 * _MOST_USER_TOKENS) // 2, _FEWEST_USER_TOKENS), _MOST_USER_TOKENS)
    options = {"user_tokens": user_tokens, "ledger_share": 0.0, **more}
    return [ChatMemory(workspace, limits, summary_model=summary_model, **options)]


class ChatMemory(WholeStack):
    def __init__(self, workspace: WorkspaceLike, limits: ChatLimits, **options: Any) -> None:
        super().__init__(workspace, **options)
        self._compressor = partial(ChatCompressor, limits)

    def _layers(self, team: tuple[Layer, ...]) -> Layers:
        return replace(super()._layers(team), compressor=self._compressor)

    def _pass_on(self, request: ModelRequest[Any]) -> None:
        if super()._pass_on(request) is not None:
            raise ValueError("chat_memory includes the three layers: take the others out of the middleware list.")
