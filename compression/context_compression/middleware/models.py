"""What we can find out about a request's model and the fixed part of its prompt."""

from __future__ import annotations

import logging
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy

from context_compression.core.messages import as_json, digest, tool_schema
from context_compression.core.tokens import TokenCounter

ASSUMED_WINDOW = 128_000
_REPLY_SETTINGS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_TOOL_SETS_KEPT = 32
_MODELS_KEPT = 256

logger = logging.getLogger("context_compression")


def _fields(model: Any) -> dict[str, Any]:
    """A model's settings, also behind `with_config` and the like."""
    fields: dict[str, Any] = getattr(model, "__dict__", {})
    return _fields(fields["bound"]) if "bound" in fields else fields


def model_name(model: Any) -> str:
    fields = _fields(model)
    return str(fields.get("model_name") or fields.get("model") or fields.get("model_id") or type(model).__name__)


def profile_window(model: Any) -> int | None:
    window = (getattr(model, "profile", None) or {}).get("max_input_tokens")
    return window if isinstance(window, int) and window > 0 else None


def reply_setting(request: ModelRequest[Any]) -> int | None:
    """The longest reply asked for. Many servers count it against the window."""
    values = (
        source.get(name) for source in (request.model_settings, _fields(request.model)) for name in _REPLY_SETTINGS
    )
    return next((value for value in values if isinstance(value, int) and value > 0), None)


def binds_open_turn(model: Any) -> bool:
    """Whether a tool loop may have to begin with its thinking block. Adaptive thinking has no such rule."""
    if not hasattr(model, "thinking"):
        return True
    return isinstance(model.thinking, dict) and model.thinking.get("type") == "enabled"


class Windows:
    """Each model's window: as configured, as its profile says, or as a refusal has shown it to be."""

    def __init__(self) -> None:
        self._learnt: dict[tuple[Any, ...], int] = {}
        self._warned = False

    def of(self, model: Any, configured: int | None) -> int:
        known = list(filter(None, (configured or profile_window(model), self._learnt.get(self.key(model)))))
        if not known and not self._warned:
            self._warned = True
            logger.warning(
                "The window of %s is not known, so %s tokens are assumed. Pass max_input_tokens to set it.",
                model_name(model),
                f"{ASSUMED_WINDOW:,}",
            )
        return min(known, default=ASSUMED_WINDOW)

    def learn(self, model: Any, window: int) -> None:
        if len(self._learnt) >= _MODELS_KEPT:
            self._learnt.clear()
        self._learnt[self.key(model)] = window

    @staticmethod
    def key(model: Any) -> tuple[Any, ...]:
        fields = _fields(model)
        address = str(fields.get("openai_api_base") or fields.get("base_url"))
        return type(model), model_name(model), address, profile_window(model)


class Schemas(NamedTuple):
    schemas: list[dict[str, Any]]
    tokens: int
    key: str


class SchemaCache:
    """Converting tools to schemas takes milliseconds, so each set of tools is converted once."""

    def __init__(self) -> None:
        # The tools are held so that their ids cannot be reused.
        self._sets: OrderedDict[tuple[int, ...], tuple[Sequence[Any], Schemas]] = OrderedDict()
        self._lock = threading.Lock()

    def of(self, request: ModelRequest[Any], counter: TokenCounter) -> Schemas:
        held = (*request.tools, request.response_format, counter)
        key = tuple(map(id, held))
        if (known := self._sets.get(key)) is None:
            schemas = [*map(tool_schema, request.tools), *_output_schemas(request.response_format)]
            texts = [as_json(schema) for schema in schemas]
            known = held, Schemas(schemas, sum(map(counter, texts)), digest(*texts))
            with self._lock:
                self._sets[key] = known
                if len(self._sets) > _TOOL_SETS_KEPT:
                    self._sets.popitem(last=False)
        return known[1]


def _output_schemas(response_format: Any) -> list[dict[str, Any]]:
    if response_format is None:
        return []
    if isinstance(response_format, ProviderStrategy):
        return [response_format.schema_spec.json_schema]
    if not isinstance(response_format, ToolStrategy):
        response_format = ToolStrategy(getattr(response_format, "schema", response_format))
    return [spec.json_schema for spec in response_format.schema_specs]
