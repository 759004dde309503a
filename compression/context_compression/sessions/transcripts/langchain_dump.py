"""LangChain messages, as `messages_to_dict`, `model_dump`, `dumpd` or LangChain.js writes them."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from context_compression.sessions.transcripts.transcript import Record, Warnings

# A fixed table, not `langchain_core.load`: a transcript must not choose which classes get built.
_CLASSES: dict[str, type[BaseMessage]] = {
    name.lower(): cls
    for kind, cls in (
        ("human", HumanMessage),
        ("ai", AIMessage),
        ("system", SystemMessage),
        ("tool", ToolMessage),
    )
    for name in (kind, cls.__name__, f"{cls.__name__}Chunk")
}


def recognises(record: Record) -> bool:
    kind, fields = _unwrap(record)
    return kind in _CLASSES and isinstance(fields, dict) and "content" in fields


def convert(record: Record, warnings: Warnings) -> list[BaseMessage]:
    kind, fields = _unwrap(record)
    cls = _CLASSES[kind]
    known = {k: v for k, v in fields.items() if k in cls.model_fields and k != "type" and v is not None}
    if isinstance(calls := known.get("tool_calls"), list):
        known["tool_calls"] = [_without_extras(call) for call in calls]
    try:
        message = cls(**{"content": "", **known})
    except (KeyError, TypeError, AttributeError) as error:  # LangChain's validators trust their input
        raise ValueError(f"not a valid {cls.__name__} ({error})") from error
    return [message]


def _without_extras(call: Any) -> Any:
    return {key: call[key] for key in call if key in ("name", "args", "id")} if isinstance(call, dict) else call


def _unwrap(record: Record) -> tuple[str, Any]:
    if record.get("type") == "constructor" and isinstance(record.get("id"), list) and record["id"]:
        return str(record["id"][-1]).lower(), record.get("kwargs")
    return str(record.get("type")).strip().lower(), record.get("data", record)
