"""A deep agent with the stack in place of its own compression. Needs deepagents and your provider's package.

python examples/deep_agent.py provider:name
"""

import sys
import sysconfig
from pathlib import Path

from deepagents import create_deep_agent
from langchain.chat_models import init_chat_model

from context_compression import deep_agent_middleware

TASK = "Read argparse, optparse and getopt, and say how each handles an option that it does not know."


def read_source(module: str) -> str:
    """Read the source of a module of the Python standard library."""
    file = Path(sysconfig.get_path("stdlib"), f"{module.replace('.', '/')}.py")
    if not all(part.isidentifier() for part in module.split(".")) or not file.is_file():
        return f"The standard library has no source file for {module!r}."
    return file.read_text("utf-8")


def main(model: str) -> None:
    # A small window, so that there is something to see. Leave it out to use the model's own.
    middleware = deep_agent_middleware(max_input_tokens=24_000)
    agent = create_deep_agent(init_chat_model(model), [read_source], middleware=middleware)

    config = {"configurable": {"thread_id": "example"}}
    for mode, part in agent.stream({"messages": [TASK]}, config, stream_mode=["custom", "values"]):
        if mode == "custom":
            print(f"{part['layer']}: {part['tokens_before']:,} -> {part['tokens_after']:,} tokens")
        else:
            last = part["messages"][-1]
    print(last.text)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
