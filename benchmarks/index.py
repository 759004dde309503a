"""Time and size of the embedded index, and a query's speed next to `grep -r` on the same files.

    python -m benchmarks.index [--chunks 1000 10000 100000] [--local-up-to 1000]

The text is this Python's own library source, standard and installed, in files of 10 chunks. Needs Linux and grep.
"""

import argparse
import random
import re
import resource
import subprocess
import sysconfig
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from workspace_fs import Workspace, open_workspace
from workspace_fs.paths import content_path
from workspace_fs.search import engine
from workspace_fs.search.chunks import CHUNK_CHARS, pieces
from workspace_fs.search.query import Query

MEMORY_CAP = 2 << 30
CHUNKS_PER_FILE = 10
QUERIES = 15
KINDS = {
    "word": re.compile(r"(?<= )[a-z]{6,12}(?= )"),
    "identifier": re.compile(r"\b[a-z]{3,}(?:_[a-z]{3,})+\b"),
    "three words": re.compile(r"(?<= )[a-z]{4,} [a-z]{4,} [a-z]{4,}(?= )"),
}


class StandIn:
    """Random vectors of the local model's size: the same storage and arithmetic, and no meaning."""

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(map(self.embed_query, texts))

    def embed_query(self, text: str) -> list[float]:
        import numpy as np

        return list(np.random.default_rng(zlib.crc32(text.encode())).standard_normal(384).tolist())


def corpus(chunks: int) -> Iterator[str]:
    """Files made of distinct chunks, so that deduplication flatters nothing."""
    roots = {sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")}
    files = sorted({file for root in roots for file in Path(root).rglob("*.py")})
    random.Random(0).shuffle(files)
    seen: set[int] = set()
    held: list[str] = []
    for file in files:
        for *_, piece in pieces(file.read_text("utf-8", "replace"), 0):
            if len(piece) > CHUNK_CHARS * 0.8 and hash(piece) not in seen:
                seen.add(hash(piece))
                held.append(piece)
            if len(held) == CHUNKS_PER_FILE:
                yield "".join(held)
                held = []
                if len(seen) >= chunks:
                    return
    raise SystemExit(f"This Python's libraries hold only {len(seen):,} chunks. Install the dev extra.")


def fill(workspace: Workspace, chunks: int) -> dict[str, list[str]]:
    """Store the corpus. Returns queries, drawn from its text as often as they occur there."""
    files = {content_path("tool_results", "source", text): text for text in corpus(chunks)}
    paths = list(files)
    for start in range(0, len(paths), 200):
        workspace.write_many({path: files[path] for path in paths[start : start + 200]})
    draw = random.Random(0)
    sample = "\n".join(draw.sample(list(files.values()), min(len(files), 300)))
    return {kind: draw.sample(pattern.findall(sample), QUERIES) for kind, pattern in KINDS.items()}


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def race(workspace: Workspace, folder: Path, queries: list[str]) -> str:
    """Each query by both, in turn, with warm caches: the best of three for each, then the median."""
    ours, theirs = [], []
    for query in queries:
        if not workspace.search(query):
            raise SystemExit(f"Search missed {query!r}.")
        # A pipe, since GNU grep stops at the first match when it writes to /dev/null.
        grep = partial(subprocess.run, ["grep", "-r", query, str(folder)], stdout=subprocess.PIPE, check=True)
        ours.append(min(seconds(partial(workspace.search, query)) for _ in range(3)))
        theirs.append(min(seconds(grep) for _ in range(3)))
    ratio = median(slow / fast for slow, fast in zip(theirs, ours, strict=True))
    return f"{median(ours) * 1e3:.1f} / {median(theirs) * 1e3:.0f} ms, {ratio:.1f}x"


def measure(chunks: int, local: bool) -> dict[str, str]:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    with tempfile.TemporaryDirectory() as root:
        workspace = open_workspace(root)
        queries = fill(workspace, chunks)
        area = Path(root, ".cache", "shared")
        index = area / ".index.sqlite"
        row = {"Text": f"{sum(file.size for file in workspace.list('.cache')) / 1e6:.0f} MB"}
        row["Indexing"] = f"{seconds(partial(workspace.search, 'first')):.1f} s"
        row["Index"] = f"{index.stat().st_size / 1e6:.0f} MB"
        time.sleep(2)  # a folder changed within this time is listed again on each search
        for kind, drawn in queries.items():
            row[f"Search / grep: {kind}"] = race(workspace, area / "tool_results", drawn)
        fused = open_workspace(workspace, embeddings="local" if local else StandIn())
        row["Vectors"] = "local model" if local else "stand-in"
        row["Embedding"] = f"{seconds(partial(engine.search, fused, Query('first'), embed_all=True)):.1f} s"
        row["Index with vectors"] = f"{index.stat().st_size / 1e6:.0f} MB"
        row["Fused query"] = f"{median(seconds(partial(fused.search, q)) for q in queries['three words']) * 1e3:.0f} ms"
    return row | {"Peak memory": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB"}


def main() -> None:
    from benchmarks.markdown import table

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chunks", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--local-up-to", type=int, default=10_000, help="larger sizes get stand-in vectors")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # a process each, for its peak memory
        columns = list(
            pool.map(measure, arguments.chunks, [size <= arguments.local_up_to for size in arguments.chunks])
        )
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print(table(["Chunks", *(f"{size:,}" for size in arguments.chunks)], rows, labels=1))


if __name__ == "__main__":
    main()
