"""A list of messages, each in the form of any provider or of LangChain."""

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage

from context_compression.sessions.transcripts import (
    anthropic_messages,
    gemini_contents,
    langchain_dump,
    openai_chat,
    openai_responses,
)
from context_compression.sessions.transcripts.fields import content_at, count_tools, extend_reply
from context_compression.sessions.transcripts.transcript import ELSEWHERE, UNKNOWN, Record, Recording, Warnings

NAME = "message list"

_FORMS = (anthropic_messages, openai_responses, openai_chat, langchain_dump, gemini_contents)
_PROMPT_KEYS = ("system", "instructions", "system_prompt", "systemPrompt")
_GEMINI_PROMPT_KEYS = ("systemInstruction", "system_instruction")


def recognises(recording: Recording) -> bool:
    return any(map(is_message, recording.objects()))


def is_message(record: Record) -> bool:
    return any(form.recognises(record) for form in _FORMS)


def read(recording: Recording) -> list[BaseMessage]:
    document = recording.document
    prompts = [key for key in _PROMPT_KEYS if document.get(key) and isinstance(document[key], str | list)]
    messages: list[BaseMessage] = [SystemMessage(content_at(document, key)) for key in prompts]
    for key in _GEMINI_PROMPT_KEYS:
        prompt = document.get(key)
        parts = prompt.get("parts", prompt) if isinstance(prompt, dict) else prompt
        messages += [SystemMessage(m.content) for m in gemini_contents.convert({"parts": parts}, recording.warnings)]
    count_tools(document.get("tools"), recording.warnings)
    recording.warnings[ELSEWHERE] += bool(document.get("previous_response_id"))
    for record in recording:
        recording.stamp(record, add(messages, record, recording.warnings))
    return messages


def add(messages: list[BaseMessage], record: Record, warnings: Warnings) -> list[BaseMessage]:
    """Append what a record holds, or count it as unknown. Returns the messages that are new."""
    form = next((form for form in _FORMS if form.recognises(record)), None)
    if form is None:
        warnings[UNKNOWN] += 1
        return []
    known = len(messages)
    for message in form.convert(record, warnings):
        if not (form is openai_responses and messages and _joined(messages[-1], message)):
            messages.append(message)
    return messages[known:]


def _joined(last: BaseMessage, item: BaseMessage) -> bool:
    """A response is a run of items, but two texts with no call are two replies."""
    if isinstance(last, AIMessage) and isinstance(item, AIMessage) and (last.tool_calls or item.tool_calls):
        extend_reply(last, item)
        return True
    return False
