"""Token counters: tiktoken's, got without making a model call wait for the network, and an engine's own."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import tempfile
import threading
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from context_compression.core.tokens import ESTIMATE, TokenCounter

_ENCODING = "o200k_base"
# tiktoken names its cached copy after this address, and has no call that asks whether the copy is there.
_SOURCE = "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken"
_LOAD_SECONDS = 20.0
_COUNTS_KEPT = 10_000
# No token of this encoding spans a line break and a visible character other than "/", so the counts on either side
# add up exactly. Short lines stay together, since each part costs a call.
_LONG_LINE_END = re.compile(r"\n(?<=[^\n]{40}\n)(?=[^\s/])|\n\n(?=[^\s/])")

logger = logging.getLogger("context_compression")


class _Loader:
    """Loads the encoding once, in a thread, and gives the estimate until it is there."""

    def __init__(self) -> None:
        self.counter = ESTIMATE
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._started = False

    def get(self, wait: float) -> TokenCounter:
        with self._lock:
            if not self._started:
                self._started = True
                self._start()
        if wait and self._thread:
            self._thread.join(wait)
        return self.counter

    def _start(self) -> None:
        cached = _is_cached()
        if cached or os.environ.get("CONTEXT_COMPRESSION_OFFLINE", "0") in ("", "0"):
            # A thread even for a cached copy: if it is damaged tiktoken downloads, with no timeout.
            self._thread = threading.Thread(target=self._load, name="tiktoken-loader", daemon=True)
            self._thread.start()
            self._thread.join(_LOAD_SECONDS if cached else 0)

    def _load(self) -> None:
        try:
            import tiktoken

            encode = tiktoken.get_encoding(_ENCODING).encode_ordinary
        except Exception as error:
            logger.info("tiktoken's %s is not at hand, so tokens are estimated: %s", _ENCODING, error)
        else:
            self.counter = TokenCounter(lambda text: len(encode(text)), exact=True)


def _is_cached() -> bool:
    default = os.environ.get("DATA_GYM_CACHE_DIR", os.path.join(tempfile.gettempdir(), "data-gym-cache"))
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", default)
    return bool(folder) and Path(folder, hashlib.sha1(_SOURCE.encode(), usedforsecurity=False).hexdigest()).is_file()


_loader = _Loader()


def load_counter(wait: float = 0.0) -> TokenCounter:
    """The exact counter if its encoding is at hand, or arrives within `wait` seconds; else the estimate."""
    return _loader.get(wait)


class RememberedCounts:
    """One engine's counts, by the hash of their text. Prompts recur, and a summary is mostly lines that were seen."""

    def __init__(self, own: Callable[[str], int] | None) -> None:
        self._own = own and TokenCounter(own, exact=True)
        self._counters: dict[bool, TokenCounter] = {}

    def counter(self) -> TokenCounter:
        """The same object until the exact counter takes over from the estimate."""
        plain = self._own or load_counter()
        if plain.exact not in self._counters:
            count = _remembering(plain.count_slice)
            count = _by_lines(count) if plain.exact and not self._own else count
            self._counters.setdefault(plain.exact, TokenCounter(count, plain.exact))
        return self._counters[plain.exact]


def _remembering(count: Callable[[str], int]) -> Callable[[str], int]:
    counts: dict[tuple[int, int], int] = {}

    def remembered(text: str) -> int:
        key = hash(text), len(text)  # the hash is of the bytes, which a text shares with its misreading as UTF-16
        if (tokens := counts.get(key)) is None:
            if len(counts) >= _COUNTS_KEPT:
                counts.clear()
            tokens = counts[key] = count(text)
        return tokens

    return remembered


def _by_lines(count: Callable[[str], int]) -> Callable[[str], int]:
    def in_parts(text: str) -> int:
        ends = [match.end() for match in _LONG_LINE_END.finditer(text)]
        return sum(count(text[start:end]) for start, end in pairwise([0, *ends, len(text)])) if ends else count(text)

    return in_parts
