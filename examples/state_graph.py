"""A hand-built StateGraph with the stack in its two nodes. Needs your provider's package.

python examples/state_graph.py provider:name
"""

import sys
import sysconfig
from pathlib import Path

from langchain.chat_models import init_chat_model
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from context_compression import compression_nodes

TASK = "Read argparse, optparse and getopt, and say how each handles an option that it does not know."


def read_source(module: str) -> str:
    """Read the source of a module of the Python standard library."""
    file = Path(sysconfig.get_path("stdlib"), f"{module.replace('.', '/')}.py")
    if not all(part.isidentifier() for part in module.split(".")) or not file.is_file():
        return f"The standard library has no source file for {module!r}."
    return file.read_text("utf-8")


def main(model: str) -> None:
    # A small window, so that there is something to see. Leave it out to use the model's own.
    nodes = compression_nodes(init_chat_model(model), [read_source], max_input_tokens=24_000)
    graph = StateGraph(MessagesState)
    graph.add_node("model", nodes.model)
    graph.add_node("tools", nodes.tools)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    agent = graph.compile()

    config = {"configurable": {"thread_id": "example"}}
    for mode, part in agent.stream({"messages": [TASK]}, config, stream_mode=["custom", "values"]):
        if mode == "custom":
            print(f"{part['layer']}: {part['tokens_before']:,} -> {part['tokens_after']:,} tokens")
        else:
            last = part["messages"][-1]
    print(last.text)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
