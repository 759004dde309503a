"""Vectors from any LangChain `Embeddings`, or from a small local model."""

import atexit
import logging
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.util import find_spec
from typing import Any, Literal, Protocol

from workspace_fs.errors import WorkspaceError
from workspace_fs.search.index import Index

LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"
_INLINE_CHUNKS = 64
_BATCH = 32
_EXIT_SECONDS = 5.0
_PROBE = "Which model is this?"

_busy: dict[threading.Thread, threading.Event] = {}
"""The threads that are using a model, each with the signal to begin no further batch."""

logger = logging.getLogger("workspace_fs")


@atexit.register
def _await_busy_threads() -> None:
    until, busy = time.monotonic() + _EXIT_SECONDS, _busy.copy()
    for closing in busy.values():
        closing.set()
    for thread in busy:
        thread.join(until - time.monotonic())


class Embeddings(Protocol):
    """The part of LangChain's `Embeddings` that search uses."""

    def embed_documents(self, texts: list[str]) -> list[list[float]]: ...

    def embed_query(self, text: str) -> list[float]: ...


class LocalEmbeddings:
    """Downloaded and loaded on first use."""

    model = LOCAL_MODEL
    _loading = threading.Lock()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        with self._loading:
            model = _local_model()
        # One at a time: a batch is padded to its longest text, and quantised as a whole.
        return [vector.tolist() for vector in model.embed(texts, batch_size=1)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


@cache
def _local_model() -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    if all(known["model"] != LOCAL_MODEL for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(
            LOCAL_MODEL,
            pooling=PoolingType.MEAN,
            normalization=True,
            sources=ModelSource(hf=LOCAL_MODEL),
            dim=384,
            model_file="onnx/model_quantized.onnx",
        )
    return TextEmbedding(LOCAL_MODEL, threads=1)  # the other cores are the agent's


class Embedder:
    """Shared by all views of a workspace."""

    def __init__(self, embeddings: Embeddings | Literal["local"]) -> None:
        is_local = isinstance(embeddings, str) and embeddings == "local"
        if not is_local and not all(hasattr(embeddings, name) for name in ("embed_documents", "embed_query")):
            raise TypeError(f'embeddings is a LangChain Embeddings or "local", not {embeddings!r:.60}.')
        if find_spec(needed := "fastembed" if is_local else "numpy") is None:
            raise WorkspaceError(
                f"Search by meaning needs {needed}, from the embeddings extra. "
                "In a clone of context-compression: pip install '.[embeddings]'"
            )
        self._embeddings = LocalEmbeddings() if isinstance(embeddings, str) else embeddings
        self._workers: dict[str, threading.Thread] = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()

    @cached_property
    def model(self) -> str:
        """Names the model. Not all say what they are, so it includes traits of a vector that survive rounding."""
        probe, kind = list(self._embeddings.embed_query(_PROBE)), type(self._embeddings).__name__
        names = (getattr(self._embeddings, field, None) for field in ("model", "model_name", "model_id"))
        name = next((name for name in names if isinstance(name, str)), "")
        return f"{kind} {name[-120:]} {len(probe)} {probe.index(max(probe))} {probe.index(min(probe))}"

    @contextmanager
    def awaited_at_exit(self) -> Iterator[None]:
        """A thread that is inside a native runtime when Python exits can abort the process."""
        _busy[threading.current_thread()] = self._closing
        try:
            yield
        finally:
            del _busy[threading.current_thread()]

    def query_vector(self, query: str) -> list[float]:
        return _unit(self._embeddings.embed_query(query))

    def catch_up(self, index: Index, area: str) -> None:
        """Embed a small backlog now, and a large one in the background."""
        if self._is_working(area):
            return
        backlog = index.unembedded(self.model, _INLINE_CHUNKS + 1)
        if len(backlog) <= _INLINE_CHUNKS:
            self._embed(index, backlog)
            return
        with self._lock:
            if not self._is_working(area):
                self._workers[area] = threading.Thread(target=self._work, args=(index, area), daemon=True)
                self._workers[area].start()

    def embed_all(self, index: Index) -> None:
        while not self._closing.is_set() and (backlog := index.unembedded(self.model, _BATCH * 8)):
            items = list(backlog.items())
            for start in range(0, len(items), _BATCH):
                if not self._closing.is_set():
                    self._embed(index, dict(items[start : start + _BATCH]))

    def _is_working(self, area: str) -> bool:
        worker = self._workers.get(area)
        return worker is not None and worker.is_alive()  # none outlives a fork

    def _work(self, index: Index, area: str) -> None:
        try:
            with self.awaited_at_exit():
                self.embed_all(index)
        except Exception as error:  # the model's client may raise anything
            logger.warning("Embedding stopped, and resumes at the next search: %s", error)
        finally:
            with self._lock:
                del self._workers[area]

    def _embed(self, index: Index, texts: dict[str, str]) -> None:
        if texts:
            vectors = self._embeddings.embed_documents(list(texts.values()))
            index.put_vectors(self.model, dict(zip(texts, map(_unit, vectors), strict=True)))


def _unit(vector: Sequence[float]) -> list[float]:
    length = math.hypot(*vector)
    if not math.isfinite(length):
        raise ValueError("the model returned a vector that is not finite")
    return [value / (length or 1) for value in vector]
