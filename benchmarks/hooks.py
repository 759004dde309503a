"""Drives the middleware's hooks as an agent would, and times only them.

LangGraph's own cost per step grows with graph state, and in a long session would drown ours.
"""

import random
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

from langchain.agents.middleware import ExtendedModelResponse, ModelRequest, ModelResponse, ToolCallRequest
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.tools import Tool
from langgraph.config import get_config
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.runtime import get_runtime
from langsmith import tracing_context

from context_compression import compression_middleware
from context_compression.replay.models import OfflineModel

Result = TypeVar("Result")

_TOOL = Tool("any", str, "Stands for a tool that the agent knows, whose result is offloaded as it arrives.")


class FixedNotes(OfflineModel):
    """A summary model that always writes the same."""

    def reply(self, messages: list[BaseMessage], tools: Sequence[Any]) -> AIMessage:
        return AIMessage("The port is under way. Next: the remaining modules.")


class Driver:
    """One conversation. Use it inside `in_a_graph`."""

    def __init__(self, folder: Path, window: int, **options: Any) -> None:
        self.model = FixedNotes(profile={"max_input_tokens": window})
        self.messages: Any = [HumanMessage("Port every module to the new parser.", id="task")]
        self._layers = compression_middleware(folder, **options)
        self._tools: list[Any] = list({tool.name: tool for layer in self._layers for tool in layer.tools}.values())

    @property
    def summaries(self) -> int:
        return len(self.model.durations)

    def call_model(self, reply: AIMessage) -> float:
        """The seconds spent in the hooks, less the summary model's."""
        state: Any = {"messages": self.messages}
        request = ModelRequest(
            model=self.model, messages=self.messages, tools=self._tools, state=state, runtime=get_runtime()
        )
        before = len(self.model.durations)
        response, seconds = self._through("wrap_model_call", request, ModelResponse([reply]))
        if isinstance(response, ExtendedModelResponse):
            command: Any = response.command
            self.messages, response = add_messages(self.messages, command.update["messages"]), response.model_response
        self.messages = [*self.messages, *response.result]
        return seconds - sum(self.model.durations[before:])

    def call_tool(self, call: ToolCall, text: str) -> float:
        state, graph = {"messages": self.messages}, get_runtime()
        runtime: Any = ToolRuntime(state, None, get_config(), graph.stream_writer, call["id"], None)
        result = ToolMessage(text, tool_call_id=call["id"], id=f"result-{call['id']}")
        result, seconds = self._through("wrap_tool_call", ToolCallRequest(call, _TOOL, state, runtime), result)
        self.messages = [*self.messages, result]
        return seconds

    def step(self, number: int) -> float:
        """One round of a synthetic session: three reads, then a write, each with names of its own."""
        draw = random.Random(number).randrange
        code = "\n".join(f"def parse_{draw(10**5)}(node): return visit(node, {draw(99)})" for _ in range(draw(10, 60)))
        path, writes = f"src/pkg_{number // 40}/module_{number // 2}.py", number % 4 == 3
        name, args = ("write_file", {"path": path, "content": code}) if writes else ("read_file", {"path": path})
        call = ToolCall(name=name, args=args, id=f"call-{number}")
        if number % 50 == 49:
            self.messages = [*self.messages, HumanMessage(f"Now package {number // 40}.", id=f"user-{number}")]
        thought = f"Step {number}. " + "This module still uses the old grammar. " * draw(1, 12)
        seconds = self.call_model(AIMessage(thought, tool_calls=[call], id=f"reply-{number}"))
        return seconds + self.call_tool(call, "Written." if writes else code)

    def _through(self, hook: str, request: Any, answer: Any) -> tuple[Any, float]:
        def handler(request: Any) -> Any:
            return answer

        chain: Any = handler
        for layer in reversed(self._layers):
            if _overrides(layer, hook):
                chain = partial(getattr(layer, hook), handler=chain)
        started = perf_counter()
        return chain(request), perf_counter() - started


def _overrides(layer: Any, hook: str) -> bool:
    return not getattr(type(layer), hook).__module__.startswith("langchain.")


def in_a_graph(work: Callable[[], Result]) -> Result:
    """Run `work` as a graph's only step, which gives the hooks a thread id and a runtime."""
    results: list[Result] = []
    graph = StateGraph(MessagesState).add_node("work", lambda state: results.append(work())).add_edge(START, "work")
    with tracing_context(enabled=False):
        graph.compile().invoke({"messages": []}, {"configurable": {"thread_id": "speed"}})
    return results[0]
