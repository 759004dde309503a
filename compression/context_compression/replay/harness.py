"""Feeds a recorded session through a real `create_agent`, under any middleware."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel, ModelProfile
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langsmith import tracing_context

from context_compression.core.tokens import TokenCounter
from context_compression.engine.clock import using_clock
from context_compression.middleware.recall_tools import RecallTool
from context_compression.replay.clock import PromptCache, RecordedClock
from context_compression.replay.labels import counted
from context_compression.replay.meter import Meter
from context_compression.replay.models import ReplayModel, RequestCallback, SummaryModel
from context_compression.replay.playback import ByReference, RecordedResults, TurnEnd, recorded_tools, split_turns
from context_compression.replay.rereads import FileEdits
from context_compression.replay.results import CACHE_SECONDS, Edit, Reread, Run
from context_compression.sessions.transcripts import Transcript

Subject = Callable[[BaseChatModel, BaseChatModel, int], Sequence[AgentMiddleware[Any, Any]]]
"""Builds the middleware under test from the replay model, the summary model and the window."""


class Replay:
    """A session made ready to be replayed, under any number of subjects."""

    def __init__(
        self,
        transcript: Transcript,
        counter: TokenCounter,
        *,
        rereads: bool = True,
        cache_seconds: float = CACHE_SECONDS,
    ) -> None:
        self.transcript = transcript
        self._cache_seconds = cache_seconds
        first, *rest = transcript.messages
        self._system_prompt = first if isinstance(first, SystemMessage) else None
        self._history = rest if self._system_prompt else transcript.messages
        self.replies = [message for message in self._history if isinstance(message, AIMessage)]
        self._meter = Meter(transcript.messages, counter)
        self._file_edits = FileEdits(transcript.messages) if rereads else None
        self._has_blocks = any(m.type == "tool" and isinstance(m.content, list) for m in self._history)

    @cached_property
    def baseline(self) -> Run:
        """The run with no middleware and no window."""
        return self.run(lambda *_: [], sys.maxsize)

    def run(
        self,
        subject: Subject,
        window: int,
        *,
        thread_id: str | None = None,
        on_request: RequestCallback | None = None,
        summary_model: BaseChatModel | None = None,
        calls: int | None = None,
        model_name: str | None = None,
    ) -> Run:
        """Replay under `subject`, to the end or for `calls` model calls. The summary model is a stand-in by default.

        An error inside the agent ends the run and is reported in it.
        """
        profile: ModelProfile = {"max_input_tokens": window}
        clock = RecordedClock(self.transcript.call_times)
        cache = PromptCache(clock, self._cache_seconds)
        summariser = SummaryModel(meter=self._meter, profile=profile, model=summary_model, prompt_cache=cache)
        model = ReplayModel(
            replies=self.replies[:calls],
            meter=self._meter,
            summariser=summariser,
            profile=profile,
            on_request=on_request,
            file_edits=self._file_edits,
            model_name=model_name,
        )
        with using_clock(clock):
            middleware = subject(model, summariser, window)
            return self._play(model, middleware, clock, thread_id or uuid4().hex, to_end=calls is None)

    def matches(self, messages: Sequence[BaseMessage], rereads: Sequence[Reread] = ()) -> bool:
        """Whether `messages` is the recording with a run's `rereads`, and without the system prompt."""
        before = {id(self.replies[reread.before_call]): reread.messages for reread in rereads}
        expected = [each for message in self._history for each in (*before.get(id(message), ()), message)]
        return len(messages) == len(expected) and all(map(_same, expected, messages))

    def _play(
        self,
        model: ReplayModel,
        middleware: Sequence[AgentMiddleware[Any, Any]],
        clock: RecordedClock,
        thread_id: str,
        *,
        to_end: bool,
    ) -> Run:
        turn_end = TurnEnd(model, clock)
        # A recorded tool wins over a middleware's of the same name, but the layers must find their own in a request.
        ours = {tool.name for each in middleware for tool in getattr(each, "tools", ()) if isinstance(tool, RecallTool)}
        try:
            recorded = recorded_tools(self._history, model)
            tools = [tool for tool in recorded if tool.name not in ours]
            last = [RecordedResults(recorded)] if self._has_blocks or len(tools) < len(recorded) else []
            agent = create_agent(
                model,
                tools,
                system_prompt=self._system_prompt,
                middleware=[turn_end, *middleware, *last],
                checkpointer=InMemorySaver(serde=ByReference()),  # private state must outlive a turn
            )
        except ValueError as refusal:  # a recorded name that no tool may have
            return Run(thread_id, [], [], [], 0, 0.0, [], f"no agent can be built with its tools: {refusal}")
        config: RunnableConfig = {"configurable": {"thread_id": thread_id}, "recursion_limit": 10**9}
        turns = split_turns(self._history)

        def stream() -> Iterator[Any]:
            for turn in turns:
                turn_end.until = min(turn.until, len(model.replies))
                clock.reach_call(len(model.calls))
                state: Any = {"messages": turn.inputs}
                yield from agent.stream(state, config, stream_mode=["custom", "updates"], durability="exit")
                if turn.until >= len(model.replies) and len(model.replies) < len(self.replies):
                    return

        edits: list[Edit] = []
        error = None
        started = perf_counter()
        try:
            with tracing_context(enabled=False):  # a replay must not upload the user's transcripts
                collect_edits(stream(), edits)
            if to_end:  # notes for a user who never returns are paid for too
                clock.run_due(math.inf)
        except Exception as failure:  # a subject's failure is a result of the benchmark
            error = f"{type(failure).__name__}: {failure}"
        seconds = perf_counter() - started - model.seconds - model.summariser.seconds
        if error is None and len(model.calls) != len(model.replies):
            error = f"the agent took {len(model.calls)} of {counted(len(model.replies), 'recorded step')}"
        return Run(
            thread_id=thread_id,
            calls=model.calls,
            summary_calls=model.summariser.calls,
            edits=[_among_recorded_calls(edit, model.rereads) for edit in edits],
            rejected=len(model.rejected),
            seconds=seconds,
            messages=agent.get_state(config).values.get("messages", []),
            error=error,
            rereads=model.rereads,
            file_edits=self._file_edits.count(len(model.calls)) if self._file_edits else 0,
        )


def _among_recorded_calls(edit: Edit, rereads: Sequence[Reread]) -> Edit:
    """The stream counts the calls spent on re-reads too."""
    earlier = sum(reread.before_call + number < edit.call for number, reread in enumerate(rereads))
    return Edit(edit.call - earlier, edit.event)


def collect_edits(stream: Iterable[Any], edits: list[Edit]) -> None:
    """Drain a stream of "custom" and "updates" chunks. `edits` keeps what came before any error."""
    calls = 0
    for mode, chunk in stream:
        if mode == "updates":
            calls += "model" in chunk
        elif isinstance(chunk, dict) and chunk.get("type") == "context_compression":
            edits.append(Edit(calls, chunk))


def _same(recorded: BaseMessage, replayed: BaseMessage) -> bool:
    """Every field, except that a replay reports its own usage and middleware may add response metadata."""
    apart = {"usage_metadata", "response_metadata"}
    return recorded.model_dump(exclude=apart) == replayed.model_dump(exclude=apart) and all(
        replayed.response_metadata.get(key) == value for key, value in recorded.response_metadata.items()
    )
