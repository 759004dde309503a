"""Recall on LoCoMo: the share of a question's evidence turns that search returns within 2,000 tokens.

    python -m benchmarks.locomo locomo10.json.gz [--embeddings]

It covers the questions of categories 1 to 4 that name an existing turn. Speakers' names and photo captions count.
The data set (Maharana et al., 2024) has a non-commercial licence, and is not part of this repository.
"""

import argparse
import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import tiktoken
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from benchmarks.markdown import table
from context_compression.sessions.archive import archive_file
from workspace_fs import Workspace, open_workspace
from workspace_fs.search import engine
from workspace_fs.search.query import Hit, Query

BUDGET = 2_000
CATEGORIES = (1, 2, 3, 4)
HITS = 100  # more than fit


class Outcome(NamedTuple):
    category: int
    recall: float


def read_samples(file: Path) -> list[dict[str, Any]]:
    data = file.read_bytes()
    return list(json.loads(gzip.decompress(data) if file.suffix == ".gz" else data))


def conversation(sample: dict[str, Any]) -> tuple[list[BaseMessage], list[str]]:
    """The messages, with the first speaker as the user, and each one's id."""
    talk = sample["conversation"]
    sessions = sorted((key for key in talk if re.fullmatch(r"session_\d+", key)), key=lambda key: int(key[8:]))
    turns = [turn for session in sessions for turn in talk[session]]
    messages = [(HumanMessage if turn["speaker"] == talk["speaker_a"] else AIMessage)(_said(turn)) for turn in turns]
    return list(messages), [turn["dia_id"] for turn in turns]


def questions(sample: dict[str, Any], ids: list[str]) -> Iterator[tuple[dict[str, Any], set[str]]]:
    """Each question that counts, with the ids of its evidence."""
    for item in sample["qa"]:
        evidence = set(re.findall(r"D\d+:\d+", " ".join(item["evidence"]))) & set(ids)
        if item["category"] in CATEGORIES and evidence:
            yield item, evidence


def store(sample: dict[str, Any], workspace: Workspace) -> list[str]:
    """Archive a conversation two messages at a time, as a chat would. Returns each message's id."""
    messages, ids = conversation(sample)
    previous = None
    for start in range(0, len(messages), 2):
        previous, text = archive_file(messages[start : start + 2], start, "", previous)
        workspace.write(previous, text)
    return ids


def _said(turn: dict[str, Any]) -> str:
    picture = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
    return f"{turn['speaker']}: {turn['text']}{picture}"


def within_budget(workspace: Workspace, question: str) -> Iterator[Hit]:
    """A hit costs all its tokens and one for a line break. Taking stops at the first that does not fit."""
    encoding, spent = tiktoken.get_encoding("o200k_base"), 0
    for hit in engine.search(workspace, Query(question, limit=HITS), embed_all=True):
        spent += len(encoding.encode_ordinary(hit.text)) + 1
        if spent > BUDGET:
            return
        yield hit


def outcomes(sample: dict[str, Any], workspace: Workspace, ids: list[str]) -> Iterator[Outcome]:
    for item, evidence in questions(sample, ids):
        found = {ids[hit.message or 0] for hit in within_budget(workspace, item["question"])}
        yield Outcome(item["category"], len(evidence & found) / len(evidence))


def _row(label: str, results: list[Outcome]) -> list[object]:
    groups = [results, *([result for result in results if result.category == kind] for kind in CATEGORIES)]
    return [label, len(results), *(f"{mean(r.recall for r in group):.1%}" if group else "-" for group in groups)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="locomo10.json, gzipped or not")
    parser.add_argument("--embeddings", action="store_true", help="fuse with the local model")
    arguments = parser.parse_args()
    halves: tuple[list[Outcome], list[Outcome]] = [], []
    for number, sample in enumerate(read_samples(arguments.data)):
        workspace = open_workspace("memory://", embeddings="local" if arguments.embeddings else None)
        halves[number % 2].extend(outcomes(sample, workspace, store(sample, workspace)))
    rows = [_row("1, 3, 5, ... (tuned on)", halves[0]), _row("2, 4, 6, ... (held out)", halves[1])]
    headings = ["Conversations", "Questions", "Recall", *(f"Category {kind}" for kind in CATEGORIES)]
    print(table(headings, [*rows, _row("All", [*halves[0], *halves[1]])], labels=1))


if __name__ == "__main__":
    main()
