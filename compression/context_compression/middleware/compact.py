"""`compact`: compacting a checkpointed thread now.

The agent's model node is run by itself, outside the thread, so that other middleware shapes the request as it always
does. Our layer makes the cut in the place of sending it. The cut goes to the workspace, and state is not touched.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode

from context_compression.core.compaction import Compaction
from context_compression.engine.steps import Steps, Wait, arun, run
from context_compression.middleware.model_call import compacting
from context_compression.middleware.recall_tools import RecallTool

_OF_ONE_CHECKPOINT = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")


def compact(agent: Any, config: RunnableConfig, instructions: str | None = None, *, context: Any = None) -> Compaction:
    """Summarise a thread now, so that its next request is short. Returns that request's tokens before and after.

        before, after = compact(agent, {"configurable": {"thread_id": "build-1"}}, "Keep the failing test names.")

    `agent` has a checkpointer and our layers or nodes. `instructions` say what the notes should dwell on, and
    `context` is the run's, if middleware needs one. Only the summary model is called. A paused thread stays paused.

    The cut is stored in the workspace, where any process finds it at the next turn; `prune_state` acts then. The
    two figures are equal, and nothing is paid, if a cut would free under 2,000 tokens (fewer in a small window), or
    while a turn with Claude's extended thinking waits for a result. Raises `ValueError` if the thread has no
    messages or the agent lacks layer 3.
    """
    return run(_compact(agent, config, instructions, context))


async def acompact(
    agent: Any, config: RunnableConfig, instructions: str | None = None, *, context: Any = None
) -> Compaction:
    """`compact`, for async code."""
    return await arun(_compact(agent, config, instructions, context))


def _compact(agent: Any, config: RunnableConfig, instructions: str | None, context: Any) -> Steps[Compaction]:
    if not isinstance(config, Mapping) or "thread_id" not in config.get("configurable", {}):
        raise ValueError(
            f'config is that of a run, as in {{"configurable": {{"thread_id": "t"}}}}, not {config!r:.80}.'
        )
    tool = _our_tool(agent)
    model_node: Runnable[Any, Any] = tool.model_node or agent.nodes["model"].bound
    state = (yield Wait(lambda: agent.get_state(config), lambda: agent.aget_state(config))).values
    if not state.get("messages"):
        raise ValueError(f"Thread {config.get('configurable', {}).get('thread_id')!r} has no messages to compact.")
    results: list[Compaction] = []

    def node(state: Any) -> None:
        with compacting(tool.engine, instructions or "", results):
            model_node.invoke(state)

    async def anode(state: Any) -> None:
        with compacting(tool.engine, instructions or "", results):
            await model_node.ainvoke(state)

    graph = _graph_of_one_node(agent, node, anode)
    configurable = {k: v for k, v in config.get("configurable", {}).items() if k not in _OF_ONE_CHECKPOINT}
    apart: RunnableConfig = {**config, "configurable": configurable}
    yield Wait(
        lambda: graph.invoke(state, apart, context=context), lambda: graph.ainvoke(state, apart, context=context)
    )
    if not results:
        raise ValueError("Nothing was compacted: other middleware answered before the request reached our layers.")
    return results[0]


def _graph_of_one_node(agent: Any, node: Callable[[Any], None], anode: Callable[[Any], Any]) -> Any:
    builder = StateGraph(agent.builder.state_schema, agent.builder.context_schema)
    builder.add_node("model", RunnableLambda(node, anode)).add_edge(START, "model")
    graph = builder.compile(checkpointer=False, store=agent.store, name=agent.name)
    return graph.with_config(agent.config)


def _our_tool(agent: Any) -> RecallTool:
    nodes = (node.bound for node in getattr(agent, "nodes", {}).values() if hasattr(node, "bound"))
    tools = (tool for node in nodes if isinstance(node, ToolNode) for tool in node.tools_by_name.values())
    ours = {id(tool.engine): tool for tool in tools if isinstance(tool, RecallTool)}
    if len(ours) != 1:
        raise ValueError(
            "compact takes a compiled agent with compression_middleware, deep_agent_middleware or chat_memory, or a "
            f"graph with the two nodes of one compression_nodes. This {type(agent).__name__} has {len(ours) or 'none'}."
        )
    return next(iter(ours.values()))
