"""`bench --set option=value`."""

import ast
import json
from contextlib import suppress
from typing import Any, get_origin

from context_compression.config import CompressionConfig, check_option_name

_FUNCTION = "it is a Python function, which cannot be given as text"
_REFUSED = {
    "token_counter": _FUNCTION,
    "redact": _FUNCTION,
    "summary_model": "a replay calls no model; a stand-in writes the notes",
    "max_input_tokens": "the replay's model enforces the window, so give it with --window",
}
_TEXT = ("summary_prompt", "user_separator")


def parse_options(pairs: list[str]) -> dict[str, Any]:
    """Raises `ValueError`. Whether a value suits its option is left to `CompressionConfig`."""
    options: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        name = name.strip()
        if not name or not equals:
            raise ValueError(f"--set takes option=value, such as offload_tokens=5000, not {pair!r}")
        check_option_name(name)
        if name in _REFUSED:
            raise ValueError(f"--set cannot change {name}: {_REFUSED[name]}")
        if name in options:
            raise ValueError(f"--set: {name} is given twice. Only --trigger and --preset compare several values.")
        options[name] = _value(name, text)
    return options


def _value(name: str, text: str) -> Any:
    bare = text.strip()
    if bare.lower() in ("none", "null"):
        return None
    if name in _TEXT:
        return text
    is_structured = bare.startswith(("[", "{", "("))
    if get_origin(CompressionConfig.model_fields[name].annotation) is tuple and not is_structured:
        return [item.strip() for item in bare.split(",") if item.strip()]
    try:
        return json.loads(bare)
    except ValueError as error:
        with suppress(ValueError, SyntaxError, TypeError):
            return ast.literal_eval(bare)  # as in Python: 20_000, True
        if is_structured:
            raise ValueError(
                f"--set: {name} is not valid JSON ({error}). In a shell, put it in single quotes."
            ) from None
        return bare
