"""The stack for a hand-built `StateGraph`, which has nodes but no middleware."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from langchain.agents.middleware import AgentState, ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.runtime import get_runtime

from context_compression.middleware.layer import DEFAULT_WORKSPACE, WorkspaceLike
from context_compression.middleware.model_call import Reply
from context_compression.middleware.stack import WholeStack
from context_compression.middleware.summarizer import chat_model
from context_compression.middleware.tool_state import messages_in

Update = dict[str, list[BaseMessage]]


class Nodes(NamedTuple):
    model: Runnable[Any, Update]
    tools: ToolNode


def compression_nodes(
    model: BaseChatModel | str,
    tools: Sequence[BaseTool | Callable[..., Any] | dict[str, Any]] = (),
    workspace: WorkspaceLike = DEFAULT_WORKSPACE,
    *,
    system_prompt: str | SystemMessage | None = None,
    model_settings: Mapping[str, Any] | None = None,
    handle_tool_errors: Any = None,
    **options: Any,
) -> Nodes:
    """A model node and a `ToolNode` that share the three layers, for a state with `messages` under `add_messages`.

    The model node can also be invoked from a node of your own; it returns a state update that ends with the reply.
    `model_settings` go to `bind_tools` and `handle_tool_errors` to `ToolNode`. `workspace` and `options` are
    those of `compression_middleware`.
    """
    chat = chat_model(model)
    if not isinstance(chat, BaseChatModel):
        raise TypeError(
            f"Pass the chat model itself, not a {type(chat).__name__}: the node binds the tools, with model_settings."
        )
    stack = WholeStack(workspace, **options)
    tool_node = ToolNode(
        [*stack.tools, *(tool for tool in tools if not isinstance(tool, dict))],
        wrap_tool_call=stack.wrap_tool_call,
        awrap_tool_call=stack.awrap_tool_call,
        **({} if handle_tool_errors is None else {"handle_tool_errors": handle_tool_errors}),
    )
    offered: list[BaseTool | dict[str, Any]] = [
        *tool_node.tools_by_name.values(),
        *(tool for tool in tools if isinstance(tool, dict)),
    ]
    system = SystemMessage(system_prompt) if isinstance(system_prompt, str) else system_prompt

    def request(state: Any) -> ModelRequest[Any]:
        messages = convert_to_messages(messages_in(state))
        if not messages:
            raise ValueError('The model node found no messages: it reads them from "messages" in graph state.')
        given = cast("AgentState[Any]", {"messages": messages})
        return ModelRequest(
            model=chat,
            messages=given["messages"],
            system_message=system,
            tools=[*offered],
            state=given,
            runtime=get_runtime(),
            model_settings=dict(model_settings or {}),
        )

    def call_model(state: Any) -> Update:
        return _as_update(stack.wrap_model_call(request(state), _send))

    async def acall_model(state: Any) -> Update:
        return _as_update(await stack.awrap_model_call(request(state), _asend))

    return Nodes(RunnableLambda(call_model, acall_model, name="model"), tool_node)


def _send(request: ModelRequest[Any]) -> ModelResponse[Any]:
    return ModelResponse([_bound(request).invoke(_prompt(request))])


async def _asend(request: ModelRequest[Any]) -> ModelResponse[Any]:
    return ModelResponse([await _bound(request).ainvoke(_prompt(request))])


def _bound(request: ModelRequest[Any]) -> Runnable[Any, Any]:
    return request.model.bind_tools(request.tools, **request.model_settings)


def _prompt(request: ModelRequest[Any]) -> list[BaseMessage]:
    return [*filter(None, [request.system_message]), *request.messages]


def _as_update(reply: Reply) -> Update:
    if not isinstance(reply, ExtendedModelResponse):
        return {"messages": reply.result}
    pruning = reply.command.update["messages"] if reply.command and reply.command.update else []
    return {"messages": [*pruning, *reply.model_response.result]}
