"""Applying an edit to a message, in every place that a provider's client reads from."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from context_compression.core.cut import Edit
from context_compression.core.history import History
from context_compression.core.media import content_of
from context_compression.core.messages import CALL_BLOCKS, as_json, block_text, calls_of, kind_of, other_blocks
from context_compression.core.provider_blocks import THINKING_BLOCKS, must_stay
from context_compression.core.text import strings_in

# Raw copies of the calls. Clients prefer `tool_calls`, but some fall back on these.
_RAW_CALL_KEYS = ("tool_calls", "function_call")
_RAW_ARGUMENT_KEYS = ("partial_json", "arguments")
_VOID_THINKING = re.compile(r"Invalid `signature` in `thinking` block|block is bound to a different conversation")


def apply_edit(message: BaseMessage, edit: Edit) -> BaseMessage:
    content = content_of(message)
    changes: dict[str, Any] = {}
    # A reply that comes back as plain text has the same hash, and so the same edit, but no blocks to lose.
    if isinstance(content, list):
        content = _remaining_blocks(content, message, edit)
    if edit.text is not None:
        content = replace_text(content, edit.text)
    if edit.moved_media and not edit.without_media:
        content = _with_last_line(content, edit.media_pointer)
    if edit.recalled:
        block = {"type": "text", "text": edit.recalled}
        content = f"{edit.recalled}\n\n{content}" if isinstance(content, str) else [block, *content]
    if edit.args and isinstance(message, AIMessage):
        changes = _new_calls(message, edit.args)
        if isinstance(content, list):
            calls = calls_of(message)
            by_id = {calls[position].id: args for position, args in edit.args.items()}
            content = [_new_call_block(block, by_id) for block in content]
    return message.model_copy(update={"content": content, **changes})


def _remaining_blocks(content: list[Any], message: BaseMessage, edit: Edit) -> list[Any]:
    content = [block for at, block in enumerate(content) if at not in edit.moved_media]
    if edit.without_thinking or edit.without_later_thinking:
        opening = () if edit.without_thinking else takewhile(lambda block: _is_bound_thinking(block, message), content)
        content = [*opening, *(block for block in content if not _is_bound_thinking(block, message))]
    return _without(content, lambda block: is_media(block, message)) if edit.without_media else content


def replace_text(content: str | list[Any], text: str) -> str | list[Any]:
    """`content` with one text, in the place of its first, and its other blocks as they were."""
    if isinstance(content, str) or all(block_text(block) is not None for block in content):
        return text
    blocks: list[Any] = []
    placed = False
    for block in content:
        if block_text(block) is None:
            blocks.append(block)
        # The Responses API pairs a reasoning item with the id of the text after it.
        elif not placed or _is_reasoning_item(blocks[-1]):
            kept = {key: block[key] for key in ("id", "phase") if isinstance(block, dict) and key in block}
            blocks.append({"type": "text", "text": "[…]" if placed else text, **kept})
            placed = True
    return blocks if placed else [*blocks, {"type": "text", "text": text}]


def _with_last_line(content: str | list[Any], line: str) -> str | list[Any]:
    if isinstance(content, str) or not content:
        return f"{content}\n{line}" if content else line
    return [*(block for block in content if block_text(block) != ""), {"type": "text", "text": line}]


def without_calls(reply: BaseMessage, call_ids: Collection[str]) -> BaseMessage:
    """`reply` without some of the calls that are a content block alone."""
    content = _without(list(reply.content), lambda block: call_id_of(block) in call_ids)
    return reply.model_copy(update={"content": content})


def screenshots_in(history: History, span: range) -> dict[int, str]:
    """The results in a round that answer computer calls: each one's call id, by its index."""
    calls = {call_id_of(block) for block in other_blocks(history[span[0]]) if kind_of(block) == "computer_call"}
    return {index: call for index in span[1:] if (call := getattr(history[index], "tool_call_id", "")) in calls}


def call_id_of(block: Any) -> str | None:
    if not isinstance(block, dict):
        return None
    return call_id_of(block.get("value")) if block.get("type") == "non_standard" else block.get("call_id")


def _without(content: list[Any], leaves: Callable[[Any], bool]) -> list[Any]:
    kept: list[Any] = []
    for block in content:
        if not leaves(block):
            kept.append(block)
            continue
        while kept and _is_reasoning_item(kept[-1]):
            kept.pop()
    return kept


def _is_reasoning_item(block: Any) -> bool:
    """OpenAI's reasoning, which is refused without the item that followed it."""
    return kind_of(block) == "reasoning" and str(block.get("id")).startswith("rs_")


def is_media(block: Any, message: BaseMessage) -> bool:
    """Whether a block is a payload that can go without breaking the provider's protocol."""
    if block_text(block) is not None:
        return False
    if not isinstance(message, AIMessage):
        return True
    return kind_of(block) not in (*CALL_BLOCKS, *THINKING_BLOCKS, "computer_call") and not must_stay(block, message)


def has_bound_thinking(message: BaseMessage) -> bool:
    return isinstance(message.content, list) and any(_is_bound_thinking(b, message) for b in message.content)


def signed_part(message: BaseMessage) -> list[Any]:
    """A reply's blocks up to its last thinking, whose signature covers them."""
    blocks = message.content if isinstance(message.content, list) else []
    return blocks[: max((at + 1 for at, block in enumerate(blocks) if _is_bound_thinking(block, message)), default=0)]


def is_void_thinking_error(error: BaseException) -> bool:
    """Whether Claude refused a request for thinking that was signed against another prompt or history."""
    return bool(_VOID_THINKING.search(str(error)))


def _is_bound_thinking(block: Any, message: BaseMessage) -> bool:
    """Claude signs its thinking against all that came before. Other providers' reasoning is left alone."""
    if not isinstance(message, AIMessage) or kind_of(block) not in THINKING_BLOCKS:
        return False
    provider = str(message.response_metadata.get("model_provider") or "")
    if not provider:
        return bool(kind_of(block) != "reasoning")
    model = str(message.response_metadata.get("model_name") or "")
    return "anthropic" in provider or "claude" in model.lower() or (provider.startswith("bedrock") and not model)


def _new_calls(message: AIMessage, args: dict[int, Any]) -> dict[str, Any]:
    calls = [
        {**call, "args": args[position]} if position in args else call
        for position, call in enumerate([*message.tool_calls, *message.invalid_tool_calls])
    ]
    valid = len(message.tool_calls)
    return {
        "tool_calls": calls[:valid],
        "invalid_tool_calls": calls[valid:],
        "additional_kwargs": {k: v for k, v in message.additional_kwargs.items() if k not in _RAW_CALL_KEYS},
    }


def _new_call_block(block: Any, args_by_id: dict[str | None, Any]) -> Any:
    if kind_of(block) not in CALL_BLOCKS:
        return block
    if block["type"] == "non_standard":
        return {**block, "value": _new_call_block(block["value"], args_by_id)}
    call_id = block.get("call_id") or block.get("id")
    if call_id not in args_by_id:
        return block
    args = args_by_id[call_id]
    block = _without_raw_arguments(block)
    match block["type"]:
        case "function_call":
            return {**block, "arguments": args if isinstance(args, str) else as_json(args)}
        case "custom_tool_call":
            return {**block, "input": next(strings_in(args), "")}
        case "tool_use":
            return {**block, "input": args if isinstance(args, dict) else {}}
        case _:
            return {**block, "args": args}


def _without_raw_arguments(block: dict[str, Any]) -> dict[str, Any]:
    block = {key: value for key, value in block.items() if key not in _RAW_ARGUMENT_KEYS}
    if isinstance(block.get("extras"), dict):
        block["extras"] = _without_raw_arguments(block["extras"])
    return block


def without_response_id(message: BaseMessage) -> BaseMessage:
    """With `use_previous_response_id`, a reply's id stands for the server's copy of all before it, uncut."""
    metadata = message.response_metadata
    if not str(metadata.get("id")).startswith("resp_"):
        return message
    return message.model_copy(update={"response_metadata": {k: v for k, v in metadata.items() if k != "id"}})
