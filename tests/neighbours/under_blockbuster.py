"""Run by test_event_loop.py in a new process, where the tokenizer and lazy imports are still to be loaded."""

import asyncio
import logging
import sys

from blockbuster import blockbuster_ctx
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from context_compression import compression_middleware, compression_nodes, deep_agent_middleware
from tests.neighbours.support import WINDOW, long_job, on, with_a_copied_stub
from tests.support import STORED, Provider, call, fetch, summarizer, whole, write_file

TOOLS = [fetch, write_file]


class Lazy(Provider):
    def bind_tools(self, tools, **kwargs):
        """The scripted provider would count the schemas here, on the loop."""
        return self


def recall(request):
    path = STORED.search(whole(request))[0]
    return AIMessage("", tool_calls=[call("recall_read", path=path, limit=2), call("recall_search", query="build")])


def model():
    return Lazy([*with_a_copied_stub(long_job()), recall], window=WINDOW)


def hand_built(**options):
    nodes = compression_nodes(model(), TOOLS, **options)
    graph = StateGraph(MessagesState).add_node("model", nodes.model).add_node("tools", nodes.tools)
    return graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


async def report(agent, thread):
    with blockbuster_ctx():
        parts = [p async for p in agent.astream({"messages": ["Go."]}, on(thread), stream_mode=["custom", "updates"])]
    print(sorted({part["layer"] for mode, part in parts if mode == "custom"}), "Nothing was done" in str(parts))


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    options = {"workspace": sys.argv[1], "summary_model": summarizer(), "prune_state": True, "record": "all"}
    asyncio.run(report(create_agent(model(), TOOLS, middleware=compression_middleware(**options)), "t"))
    asyncio.run(report(hand_built(**options).compile(), None))
    asyncio.run(report(create_agent(model(), TOOLS, middleware=deep_agent_middleware(**options)), "deep"))
    assert "deepagents" not in sys.modules
