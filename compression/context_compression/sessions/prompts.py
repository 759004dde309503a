"""The hash under which a system prompt and tool schemas are logged."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.core.messages import as_json, digest


def prompt_key(system: Sequence[BaseMessage], schemas_key: str) -> str:
    return digest(schemas_key, *(as_json(message.content) for message in system))


def matches_key(key: str, system: Sequence[BaseMessage], schemas: Sequence[dict[str, Any]]) -> bool:
    return key == prompt_key(system, digest(*map(as_json, schemas)))
