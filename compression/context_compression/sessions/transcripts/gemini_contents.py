"""Contents of Gemini's API: a role and its parts, with keys in camel case or, from Python, in snake case."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from pydantic.alias_generators import to_camel

from context_compression.sessions.transcripts.blocks import as_blocks, result_content, text_block
from context_compression.sessions.transcripts.fields import object_at, text_at, tool_call
from context_compression.sessions.transcripts.openai_chat import role_of
from context_compression.sessions.transcripts.transcript import REASONING, Record, Warnings

_PART_KEYS = ("text", "functionCall", "functionResponse", "inlineData", "fileData")


def recognises(record: Record) -> bool:
    if "content" in record or not isinstance(parts := record.get("parts"), list):
        return False
    # Other libraries have `parts` too, and give each a `type`.
    known = (isinstance(p, str) or (isinstance(p, dict) and "type" not in p and _is_known(p)) for p in parts)
    return role_of(record) == "model" or (role_of(record) in ("user", "function", "tool") and any(known))


def convert(record: Record, warnings: Warnings) -> list[BaseMessage]:
    calls, said = [], []
    results: list[BaseMessage] = []
    for part in parts_of(record.get("parts")):
        if call := object_at(part, "functionCall"):
            calls.append(tool_call(call.get("name"), call.get("args"), text_at(call, "id"), warnings))
        elif response := object_at(part, "functionResponse"):
            results.append(_result(response, warnings))
        else:
            said += _blocks(part, warnings)
    if role_of(record) == "model":
        return [AIMessage(said or "", tool_calls=calls), *results] if said or calls else results
    warnings["calls outside a reply, left out"] += len(calls)
    return [*results, HumanMessage(said)] if said else results


def parts_of(value: Any) -> list[Record]:
    """Gemini takes a text, a part or a list of either."""
    parts = value if isinstance(value, list) else [value] if value else []
    if not all(isinstance(part, str | dict) for part in parts):
        raise ValueError("a part must be text or an object")
    return [{"text": part} if isinstance(part, str) else _camel(part) for part in parts]


def _camel(value: Record) -> Record:
    return {to_camel(key) if "_" in key else key: item for key, item in value.items() if item is not None}


def _is_known(part: Record) -> bool:
    return any(key in _PART_KEYS for key in _camel(part))


def _blocks(part: Record, warnings: Warnings) -> list[Any]:
    if part.get("thought"):
        warnings[REASONING] += 1
    elif "text" in part:
        return as_blocks(text_at(part, "text"))
    elif media := _camel(object_at(part, "inlineData") or object_at(part, "fileData")):
        mime_type = text_at(media, "mimeType")
        kind = mime_type.partition("/")[0]
        source = {"base64": text_at(media, "data")} if "data" in media else {"url": text_at(media, "fileUri")}
        return [{"type": kind if kind in ("image", "audio", "video") else "file", "mime_type": mime_type, **source}]
    elif rest := {key: value for key, value in part.items() if key != "thoughtSignature"}:
        return [text_block(str(result_content(rest)))]  # such as code that Gemini ran itself
    return []


def _result(response: Record, warnings: Warnings) -> ToolMessage:
    value = response.get("response")
    status = "error" if isinstance(value, dict) and "error" in value else "success"
    if isinstance(value, dict) and list(value) in (["output"], ["error"]):
        (value,) = value.values()
    content = result_content(value)
    if media := [block for part in parts_of(response.get("parts")) for block in _blocks(part, warnings)]:
        content = as_blocks(content) + media
    return ToolMessage(content, tool_call_id=text_at(response, "id"), status=status)
