"""Makes a recording into a history that a provider would accept, counting each change."""

from collections.abc import Iterable
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from context_compression.core.edits import replace_text
from context_compression.core.messages import MARK, text_of
from context_compression.sessions.offloads import offloaded_to
from context_compression.sessions.transcripts.fields import ARGUMENTS_AS_TEXT
from context_compression.sessions.transcripts.transcript import PREVIEWS, Warnings

NO_RESULT = "[no result was recorded]"
NO_ORIGINAL = "[the whole result was not found]"


def repair(messages: list[BaseMessage], warnings: Warnings) -> list[BaseMessage]:
    """Put each result right after its call, in call order, and make message ids unique."""
    for message in messages:
        _detach(message, warnings)
        if isinstance(message, AIMessage):
            _keep_invalid_calls(message, warnings)
    results = _match_results(messages, warnings)
    history: list[BaseMessage] = []
    for position, message in enumerate(messages):
        if not isinstance(message, ToolMessage):
            history.append(message)
        if isinstance(message, AIMessage):
            history += _answers(message, results[position], warnings)
    _make_ids_unique(history)
    return history


def _detach(message: BaseMessage, warnings: Warnings) -> None:
    """Marks and pointers lead into the workspace of the recorded run, which a new run does not have."""
    if offloaded_to(message):
        warnings[PREVIEWS] += 1
        message.content = replace_text(message.content, f"{NO_ORIGINAL}\n{text_of(message)}")
    message.response_metadata.pop(MARK, None)


def _keep_invalid_calls(message: AIMessage, warnings: Warnings) -> None:
    """An agent never runs an invalid call, so its recorded result could not be played back."""
    for call in message.invalid_tool_calls:
        warnings[ARGUMENTS_AS_TEXT] += 1
        name = call.get("name") or "unknown"
        message.tool_calls.append(
            {"name": name, "args": {"input": call.get("args")}, "id": call.get("id"), "type": "tool_call"}
        )
    message.invalid_tool_calls = []


def _match_results(messages: list[BaseMessage], warnings: Warnings) -> dict[int, dict[int, ToolMessage]]:
    """Results by the position of their reply, then of their call. Ids may repeat or be absent."""
    results: dict[int, dict[int, ToolMessage]] = {}
    waiting: dict[str, tuple[int, list[int]]] = {}
    last_speaker = -1
    for position, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            reply, slots = waiting.get(message.tool_call_id) or waiting.get("", (-1, []))
            if not slots:
                warnings["results that answer no call, left out"] += 1
                continue
            results[reply][slots.pop(0)] = message
            if reply != last_speaker:
                warnings["late results, moved up to their call"] += 1
            continue
        last_speaker = position
        if isinstance(message, AIMessage):
            results[position] = {}
            calls: dict[str, tuple[int, list[int]]] = {}
            for slot, call in enumerate(message.tool_calls):
                calls.setdefault(call["id"] or "", (position, []))[1].append(slot)
            waiting.update(calls)
    return results


def _answers(reply: AIMessage, results: dict[int, ToolMessage], warnings: Warnings) -> Iterable[ToolMessage]:
    seen: set[str] = set()
    for slot, call in enumerate(reply.tool_calls):
        call_id = call["id"]
        if not call_id or call_id in seen:
            warnings["calls with a missing or repeated id, given a new one"] += 1
            call_id = call["id"] = f"call_{uuid4().hex[:12]}"
        seen.add(call_id)
        if slot in results:
            yield results[slot].model_copy(update={"tool_call_id": call_id})
        else:
            warnings["unanswered calls, given a placeholder result"] += 1
            yield ToolMessage(NO_RESULT, tool_call_id=call_id, name=call["name"], status="error")


def _make_ids_unique(history: list[BaseMessage]) -> None:
    # In graph state, a message overwrites an earlier one that has its id.
    seen: set[str] = set()
    for position, message in enumerate(history):
        if not message.id or _has_stand_in_id(message):
            message.id = f"message-{position}"
        while message.id in seen:
            message.id = f"{message.id}-{position}"
        seen.add(message.id)


def _has_stand_in_id(message: BaseMessage) -> bool:
    """LangChain makes up an id where there is none, and a model replaces such an id on its reply."""
    made_up = str(message.id).startswith("lc_") and not str(message.id).startswith("lc_run-")
    return made_up and (isinstance(message, AIMessage) or "id" not in message.model_fields_set)
