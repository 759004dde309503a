"""What a reply's blocks say of work that the provider did itself: thinking, server tools, scripts and compaction."""

from __future__ import annotations

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from context_compression.core.messages import CALL_BLOCKS, kind_of

THINKING_BLOCKS = ("thinking", "redacted_thinking", "reasoning_content", "reasoning")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use", "server_tool_call")
# OpenAI's hold call and result in one item, and Gemini's have no ids.
SERVER_WORK = ("web_search_call", "file_search_call", "code_interpreter_call", "mcp_call", "executable_code")
# Text that is encrypted and then spelt in base64 takes over 5 characters a token, so this errs high.
_SEALED_CHARS = 4


def reply_blocks(message: BaseMessage) -> list[dict[str, Any]]:
    """A reply's blocks, out of the wrapper that standard content has for those of no standard type."""
    if isinstance(message.content, str) or not isinstance(message, AIMessage):
        return []
    return [_unwrapped(block) for block in message.content if isinstance(block, dict)]


def _unwrapped(block: dict[str, Any]) -> dict[str, Any]:
    value = block.get("value")
    return value if block.get("type") == "non_standard" and isinstance(value, dict) else block


def compacts(message: BaseMessage) -> bool:
    """Whether the provider reads a summary of its own in the place of all before this. A failed one is empty."""
    return any(
        block.get("type") == "compaction" and (block.get("content") or block.get("id"))  # only OpenAI's has an id
        for block in reply_blocks(message)
    )


def is_server_result(block: Any) -> bool:
    return str(kind_of(block)).endswith("_tool_result")


def _script_of(block: dict[str, Any]) -> str | None:
    """The server call whose code made this call."""
    caller = block.get("caller") or (block.get("extras") or {}).get("caller")
    if isinstance(caller, dict) and str(caller.get("type")).startswith("code_execution"):
        return str(caller.get("tool_id"))
    return None


def script_calls(message: BaseMessage) -> set[str | None]:
    """The ids of calls made by code that the provider runs. Their results go to that code, not to the model."""
    return {
        block.get("id") for block in reply_blocks(message) if block.get("type") in CALL_BLOCKS and _script_of(block)
    }


def _server_call_id(block: dict[str, Any]) -> Any:
    """The server call that a block makes or answers."""
    if is_server_result(block):
        return block.get("tool_use_id") or block.get("tool_call_id")
    return block.get("id") if block.get("type") in _SERVER_CALLS else None


def _calls_and_results(message: BaseMessage) -> tuple[set[Any], set[Any]]:
    blocks = reply_blocks(message)
    made = {_server_call_id(block) for block in blocks if not is_server_result(block)}
    return made - {None}, {_server_call_id(block) for block in blocks if is_server_result(block)} - {None}


def continues_server_call(message: BaseMessage) -> bool:
    """Whether a reply is refused without an earlier one, which began a server call."""
    made, answered = _calls_and_results(message)
    return bool({*answered, *map(_script_of, reply_blocks(message))} - made - {None})


def awaits_server(message: BaseMessage) -> bool:
    """Whether the provider has work to resume after this reply, so that nothing but results may follow it."""
    made, answered = _calls_and_results(message)
    return bool(script_calls(message) or (made - answered and message.__dict__.get("tool_calls")))


def must_stay(block: dict[str, Any], message: BaseMessage) -> bool:
    """True for the provider's summary, and for half of a server call whose other half is in another reply."""
    if (call_id := _server_call_id(_unwrapped(block))) is None:
        return bool(kind_of(block) == "compaction")
    made, answered = _calls_and_results(message)
    return call_id not in made & answered


def request_tokens(reply: AIMessage) -> int:
    """The size of the request that `reply` answered, as reported. 0 if the report is of something else."""
    blocks = reply_blocks(reply)
    if blocks and (compacts(reply) or script_calls(reply)):
        return 0
    kinds = (*_SERVER_CALLS, *SERVER_WORK)
    is_sum = any(block.get("type") in kinds or is_server_result(block) for block in blocks)
    if not (is_sum or reply.additional_kwargs.get("tool_outputs")):
        return reply.usage_metadata["input_tokens"] if reply.usage_metadata else 0
    match reply.response_metadata:
        case {"usage": {"iterations": [{"type": "message"} as first, *_]}}:
            parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
            return sum(first.get(part) or 0 for part in parts)
    return 0


def cleared_tokens(reply: AIMessage) -> int:
    """How much of the request the provider's context editing took out."""
    match reply.response_metadata.get("context_management"):
        case {"applied_edits": list(edits)}:
            return sum(edit.get("cleared_input_tokens") or 0 for edit in edits)
    return 0


def sealed_tokens(value: Any) -> int:
    """About how many tokens the encrypted parts of some blocks stand for."""
    if isinstance(value, list):
        return sum(map(sealed_tokens, value))
    if not isinstance(value, dict):
        return 0
    keys = ("signature", "encrypted_content", *(["data"] if value.get("type") == "redacted_thinking" else []))
    return sum(
        len(item) // _SEALED_CHARS if key in keys and isinstance(item, str) else sealed_tokens(item)
        for key, item in value.items()
    )
