"""Items of OpenAI's Responses API, in which each call and each result is a record of its own."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from context_compression.sessions.transcripts import openai_chat
from context_compression.sessions.transcripts.blocks import as_blocks, result_content
from context_compression.sessions.transcripts.fields import added_by, content_at, text_at, tool_call
from context_compression.sessions.transcripts.transcript import (
    COMPACTION,
    ELSEWHERE,
    REASONING,
    TOOLS,
    Record,
    Warnings,
)

# Where each kind of call keeps its arguments. A built-in tool is named after its kind.
_CALLS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "tool_search_call": "arguments",
    "apply_patch_call": "operation",
    **dict.fromkeys(("local_shell_call", "shell_call", "computer_call"), "action"),
}
_RESULTS = {f"{kind}_output": "output" for kind in _CALLS} | {"tool_search_output": "tools"}
_RUN_BY_PROVIDER = ("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call")
_LEFT_OUT = {
    **dict.fromkeys(_RUN_BY_PROVIDER, "calls that the provider ran itself, left out"),
    **dict.fromkeys(("compaction", "compaction_summary", "context_compaction", "compaction_trigger"), COMPACTION),
    **dict.fromkeys(("mcp_list_tools", "additional_tools"), TOOLS),
    "reasoning": REASONING,
    "item_reference": ELSEWHERE,
}
_KINDS = (*_CALLS, *_RESULTS, *_LEFT_OUT)


def recognises(record: Record) -> bool:
    kind = record.get("type")
    if kind == "message":
        return openai_chat.recognises(record) and "tool_calls" not in record
    return kind in _KINDS or (kind == "agent_message" and "content" in record)


def convert(record: Record, warnings: Warnings) -> list[BaseMessage]:
    kind = record["type"]
    if kind == "message":
        return openai_chat.convert({key: record.get(key) for key in ("role", "content", "id")}, warnings)
    if kind == "agent_message":
        return _from_another_agent(record, warnings)
    if kind in _LEFT_OUT:
        warnings[_LEFT_OUT[kind]] += 1
        return []
    call_id = text_at(record, "call_id") or text_at(record, "id")
    if kind in _RESULTS:
        return [ToolMessage(_output(record.get(_RESULTS[kind]), kind), tool_call_id=call_id)]
    name = record.get("name") if kind in ("function_call", "custom_tool_call") else kind.removesuffix("_call")
    arguments = record.get(_CALLS[kind])
    if kind == "custom_tool_call":
        arguments = {"input": arguments}
    elif "actions" in record:  # a batch of computer actions
        arguments = {"actions": record["actions"]}
    return [AIMessage("", tool_calls=[tool_call(name, arguments, call_id, warnings)])]


def _output(output: Any, kind: str) -> str | list[Any]:
    if kind == "tool_search_output":  # definitions have a `type`, but are no blocks
        return result_content({"tools": output})
    if kind == "computer_call_output":
        return result_content([output])
    wrapped = isinstance(output, dict) and "content" in output  # by early Codex releases
    return result_content(output["content"] if wrapped else output)


def _from_another_agent(record: Record, warnings: Warnings) -> list[BaseMessage]:
    blocks = as_blocks(content_at(record))
    readable = [block for block in blocks if not (isinstance(block, dict) and "encrypted_content" in block)]
    sealed = len(readable) < len(blocks) or bool(record.get("encrypted_content"))
    warnings["encrypted messages from other agents, left out"] += sealed
    return [added_by("agent", readable)] if readable else []
