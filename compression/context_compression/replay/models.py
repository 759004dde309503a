"""The chat models of a replay. All measuring happens inside their timed span."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import Field, SkipValidation

from context_compression.core.messages import MARK
from context_compression.replay.clock import PromptCache, RecordedClock
from context_compression.replay.identifiers import identifiers, visible_text
from context_compression.replay.meter import Meter, Part, tokens_of
from context_compression.replay.rereads import FileEdits
from context_compression.replay.results import Call, Reread, SummaryCall

RequestCallback = Callable[[int, list[BaseMessage]], None]
"""Sees the index and the messages of each request that gets a recorded reply."""


class OfflineModel(BaseChatModel):
    """A chat model whose replies come from code, and which times itself."""

    durations: list[float] = Field(default_factory=list, exclude=True, repr=False)
    """A list, so that a copy of the model, which middleware may make, adds to the same one."""
    cache: bool = False  # a process-wide LLM cache would skip calls

    @property
    def _llm_type(self) -> str:
        return "offline"

    @property
    def seconds(self) -> float:
        return sum(self.durations)

    def reply(self, messages: list[BaseMessage], tools: Sequence[Any]) -> AIMessage:
        raise NotImplementedError

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=tools)

    def invoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        started = perf_counter()
        try:
            return super().invoke(input, config, **kwargs)
        finally:
            self.durations.append(perf_counter() - started)

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        reply = self.reply(messages, kwargs.get("tools", ()))
        return ChatResult(generations=[ChatGeneration(message=reply)])


class SummaryModel(OfflineModel):
    """Measures the calls to a replay's summary model.

    With no `model`, a stand-in answers with the prompt's 250 commonest identifiers, so all subjects get the same help.
    """

    meter: Meter = Field(exclude=True, repr=False)
    model: SkipValidation[BaseChatModel | None] = Field(default=None, exclude=True, repr=False)
    calls: list[SummaryCall] = Field(default_factory=list, exclude=True, repr=False)
    prompt_cache: PromptCache = Field(default_factory=lambda: PromptCache(RecordedClock(())), exclude=True, repr=False)
    agent_calls: list[Call] = Field(default_factory=list, exclude=True, repr=False)
    """The recorded calls made so far."""

    def reply(self, messages: list[BaseMessage], tools: Sequence[Any]) -> AIMessage:
        request = self.meter.parts(messages, tools)
        answer = self._answer(messages, tools)
        call = SummaryCall(
            input_tokens=tokens_of(request),
            output_tokens=self.meter.counter(visible_text(answer)),
            cached_tokens=self.prompt_cache.shared_with(request),
            before_call=len(self.agent_calls),
        )
        self.calls.append(call)
        return _with_usage(answer, call.input_tokens, call.output_tokens, cache_read=call.cached_tokens)

    def _answer(self, messages: list[BaseMessage], tools: Sequence[Any]) -> AIMessage:
        if self.model is None:
            counts = Counter(name for message in messages for name in identifiers(visible_text(message)))
            return AIMessage(" ".join(name for name, _ in counts.most_common(250)))
        return (self.model.bind_tools(tools) if tools else self.model).invoke(messages)


class ReplayModel(OfflineModel):
    """Returns the recorded replies, and rejects a request over its window as a provider would.

    A call for notes goes to `summariser`. Middleware makes it on a copy of the model, so all state is in lists.
    """

    replies: SkipValidation[list[AIMessage]] = Field(exclude=True, repr=False)
    meter: Meter = Field(exclude=True, repr=False)
    summariser: SummaryModel = Field(exclude=True, repr=False)
    on_request: RequestCallback | None = Field(default=None, exclude=True, repr=False)
    file_edits: FileEdits | None = Field(default=None, exclude=True, repr=False)
    """With these, an edit whose old text is not in the request is put off for one call, which reads it."""
    model_name: str | None = None
    rereads: list[Reread] = Field(default_factory=list, exclude=True, repr=False)
    rejected: list[int] = Field(default_factory=list, exclude=True, repr=False)
    """The size of each request that was over the window."""

    @property
    def calls(self) -> list[Call]:
        return self.summariser.agent_calls

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        if run_manager is None or MARK not in run_manager.tags:
            return super()._generate(messages, stop, run_manager, **kwargs)
        self._accept(messages, kwargs.get("tools", ()))
        return self.summariser._generate(messages, **kwargs)  # not `invoke`, which would count its time again

    def reply(self, messages: list[BaseMessage], tools: Sequence[Any]) -> AIMessage:
        index = len(self.calls)
        request = self._accept(messages, tools)
        cache = self.summariser.prompt_cache
        call = replace(self.meter.score(index, request, cache.latest), expired=cache.expired)
        cache.write(request)
        has_reread = bool(self.rereads) and self.rereads[-1].before_call == index
        if self.file_edits and not has_reread and (reread := self.file_edits.reread(index, request)):
            self.rereads.append(Reread(index, call, reread))
            return _with_usage(self.rereads[-1].messages[0], call.tokens, self.meter.part(reread[0]).tokens)
        self.calls.append(call)
        if self.on_request:
            self.on_request(index, messages)
        recorded = self.replies[index]
        return _with_usage(recorded, call.tokens, self.meter.part(recorded).tokens)

    def _accept(self, messages: list[BaseMessage], tools: Sequence[Any]) -> list[Part]:
        request = self.meter.parts(messages, tools)
        tokens, window = tokens_of(request), (self.profile or {}).get("max_input_tokens")
        if window is not None and tokens > window:
            self.rejected.append(tokens)
            raise ContextOverflowError(f"prompt is too long: {tokens} tokens > {window} maximum")
        return request


def _with_usage(reply: AIMessage, input_tokens: int, output_tokens: int, **details: int) -> AIMessage:
    usage = {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
        "input_token_details": details,
    }
    return reply.model_copy(update={"usage_metadata": usage}, deep=True)
