"""The tool schemas of a request, converted and counted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from context_compression.core.messages import as_json, digest, tool_schema
from context_compression.core.tokens import TokenCounter
from context_compression.engine.recent import Recent

_TOOL_SETS_KEPT = 32


class Schemas(NamedTuple):
    """Schemas as they are sent, with their size and their hash."""

    schemas: list[dict[str, Any]]
    tokens: int
    key: str


class SchemaCache:
    """Converting tools to schemas takes milliseconds, so each is converted once."""

    def __init__(self) -> None:
        # The tools are held so that their ids cannot be reused.
        self._sets: Recent[tuple[int, ...], tuple[Sequence[Any], Schemas]] = Recent(_TOOL_SETS_KEPT)
        # A deep agent copies one of its tools for every call, which makes a new set of mostly the same tools.
        self._latest: dict[int, tuple[Any, dict[str, Any]]] = {}

    def of(
        self,
        tools: Sequence[Any],
        counter: TokenCounter,
        output_format: Any = None,
        output_schemas: Callable[[Any], list[dict[str, Any]]] = lambda schema: [schema],
    ) -> Schemas:
        held = (*tools, output_format, counter)
        key = tuple(map(id, held))
        if (known := self._sets.get(key)) is None:
            before = self._latest
            self._latest = latest = {id(tool): before.get(id(tool)) or (tool, tool_schema(tool)) for tool in tools}
            schemas = [latest[id(tool)][1] for tool in tools]
            schemas += [] if output_format is None else output_schemas(output_format)
            texts = [as_json(schema) for schema in schemas]
            known = held, Schemas(schemas, sum(map(counter, texts)), digest(*texts))
            self._sets.put(key, known)
        return known[1]
