"""The types that every format shares."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Protocol

from langchain_core.messages import BaseMessage

from context_compression.errors import CompressionError

Warnings = Counter[str]
"""How often each oddity was met."""


class TranscriptError(CompressionError):
    """A file cannot be read as a session. The message is one line that names the cause."""


@dataclass(frozen=True)
class Transcript:
    """A recorded session. Message ids are unique, and each call's result directly follows it."""

    name: str
    messages: list[BaseMessage]
    warnings: tuple[str, ...] = ()


class Format(Protocol):
    """What a format's module provides."""

    NAME: str

    def recognises(self, record: dict[str, Any]) -> bool: ...

    def convert(self, record: dict[str, Any], warnings: Warnings) -> list[BaseMessage]:
        """The messages in a recognised record. Raises `ValueError` if it is malformed."""
