"""Chat memory strategies on LoCoMo: what a question's request costs, and how much of its evidence it holds.

    python -m benchmarks.chat_strategies locomo10.json.gz [--embeddings] [--every N]

It measures what a model is shown, not whether it answers well.
The data set (Maharana et al., 2024) has a non-commercial licence, and is not part of this repository.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langsmith import tracing_context

from benchmarks.locomo import conversation, questions, read_samples
from benchmarks.markdown import table
from context_compression.core.messages import count_message, count_tools, text_of
from context_compression.engine.encoding import load_counter
from context_compression.memory import chat_memory
from context_compression.replay.models import OfflineModel
from workspace_fs import Workspace, open_workspace
from workspace_fs.search import engine
from workspace_fs.search.query import Query


class _Listener(OfflineModel):
    """Keeps the last request. As a summary model it says nothing of use, so only what code keeps is measured."""

    text: str = ""
    tokens: int = 0

    def reply(self, messages: list[BaseMessage], tools: Sequence[Any]) -> AIMessage:
        counter = load_counter()
        self.text = " ".join(" ".join(map(text_of, messages)).split())
        self.tokens = sum(count_message(message, counter) for message in messages) + count_tools(tools, counter)
        return AIMessage("Two friends have been catching up.")


def strategies() -> dict[str, dict[str, Any] | None]:
    summary = {"summary_model": _Listener(profile={"max_input_tokens": 128_000})}
    return {
        "Whole history": None,
        "Window": {"tokens": 3_000},
        "Summary buffer": {"tokens": 2_000, **summary},
        "Window and retrieval": {"tokens": 1_000, "retrieve_tokens": 2_000},
        "Summary and retrieval": {"tokens": 1_000, "retrieve_tokens": 2_000, **summary},
    }


def ask(
    sample: dict[str, Any], options: dict[str, Any] | None, workspace: Workspace, every: int
) -> Iterator[tuple[int, float]]:
    """Each question follows the whole conversation. Yields its request's tokens and share of the evidence."""
    messages, ids = conversation(sample)
    said = {name: " ".join(text_of(message).split()) for name, message in zip(ids, messages, strict=True)}
    model = _Listener(profile={"max_input_tokens": 128_000})
    agent = create_agent(model, middleware=[] if options is None else chat_memory(workspace, **options))
    agent.invoke({"messages": [*messages, HumanMessage("Hello again.")]})  # type: ignore[list-item]
    engine.search(workspace, Query("hello"), embed_all=True)  # a real chat would have been embedded turn by turn
    for item, evidence in list(questions(sample, ids))[::every]:
        agent.invoke({"messages": [*messages, HumanMessage(item["question"])]})  # type: ignore[list-item]
        yield model.tokens, mean(said[name] in model.text for name in evidence)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="locomo10.json, gzipped or not")
    parser.add_argument("--embeddings", action="store_true", help="add retrieval with the local model")
    parser.add_argument("--every", type=int, default=1, help="ask only every Nth question")
    arguments = parser.parse_args()
    runs = [(name, options, None) for name, options in strategies().items()]
    with_vectors = [("Window and retrieval, embeddings", strategies()["Window and retrieval"], "local")]
    samples, rows = read_samples(arguments.data), []
    for name, options, embeddings in [*runs, *(with_vectors if arguments.embeddings else [])]:
        with tracing_context(enabled=False):
            results = [
                result
                for sample in samples
                for result in ask(sample, options, open_workspace("memory://", embeddings=embeddings), arguments.every)
            ]
        tokens, evidence = zip(*results, strict=True)
        rows.append([name, len(results), f"{mean(tokens):,.0f}", f"{mean(evidence):.1%}"])
    print(table(["Strategy", "Questions", "Tokens a turn", "Evidence in the request"], rows, labels=1))


if __name__ == "__main__":
    main()
