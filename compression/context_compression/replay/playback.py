"""The parts that make a real agent follow a recording."""

from dataclasses import dataclass, field
from typing import Any

from langchain.agents.middleware import AgentMiddleware, hook_config
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from pydantic import Field

from context_compression.replay.clock import RecordedClock
from context_compression.replay.models import ReplayModel


@dataclass
class Turn:
    """One run of the agent: what it is given, and how many replies are spent when it ends."""

    inputs: list[BaseMessage] = field(default_factory=list)
    until: int = 0


def split_turns(messages: list[BaseMessage]) -> list[Turn]:
    """A turn ends at a reply with no calls, or where someone speaks after a result."""
    turns: list[Turn] = []
    replies = 0
    previous: BaseMessage | None = None
    for message in messages:
        is_input = not isinstance(message, AIMessage | ToolMessage)
        finished = isinstance(previous, AIMessage) and not previous.tool_calls
        if not turns or finished or (is_input and isinstance(previous, ToolMessage)):
            turns.append(Turn())
        if is_input:
            turns[-1].inputs.append(message.model_copy(deep=True))
        replies += isinstance(message, AIMessage)
        turns[-1].until = replies
        previous = message
    return turns


class TurnEnd(AgentMiddleware):
    """Ends a run where the recording has no reply, or else moves the clock to the next call.

    It goes first, so the subject sees no extra call.
    """

    def __init__(self, model: ReplayModel, clock: RecordedClock) -> None:
        self.model = model
        self.clock = clock
        self.until = 0

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        if len(self.model.calls) >= self.until:
            return {"jump_to": "end"}
        self.clock.reach_call(len(self.model.calls))
        return None


class RecordedTool(BaseTool):
    """Returns the recorded message itself, with its id, status and artifact."""

    description: str = ""
    model: Any = Field(exclude=True, repr=False)
    results: Any = Field(exclude=True, repr=False)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> ToolMessage:
        return self._run(input["id"])

    def _run(self, call_id: str) -> ToolMessage:
        reread = {result.id: result for last in self.model.rereads[-1:] for result in last.messages[1:]}
        # Some providers number calls afresh in each reply, so the id alone is no key.
        result: ToolMessage = reread.get(call_id) or self.results[len(self.model.calls), call_id]
        return result.model_copy(deep=True)


class RecordedResults(AgentMiddleware):
    """Answers with the recorded result where LangGraph would not. It goes last, so the subject sees that result.

    LangGraph would run a subject's own tool, and turn a result into JSON text if it does not list a block's type.
    """

    def __init__(self, recorded: list[BaseTool]) -> None:
        self._recorded = {tool.name: tool for tool in recorded}

    def wrap_tool_call(self, request: Any, handler: Any) -> Any:
        if tool := self._recorded.get(request.tool_call["name"]):
            return tool.invoke(request.tool_call)
        return handler(request)


def recorded_tools(messages: list[BaseMessage], model: ReplayModel) -> list[BaseTool]:
    """A tool for each name called. Recordings hold no schemas, so each lists only its argument names."""
    results: dict[tuple[int, str], ToolMessage] = {}
    arguments: dict[str, dict[str, Any]] = {}
    replies = 0
    for message in messages:
        if isinstance(message, ToolMessage):
            results[replies, message.tool_call_id] = message
        elif isinstance(message, AIMessage):
            replies += 1
            for call in message.tool_calls:
                arguments.setdefault(call["name"], {}).update({name: {} for name in call["args"]})
    if model.file_edits and model.file_edits.tool_name:
        arguments.setdefault(model.file_edits.tool_name, {"path": {}})
    return [
        RecordedTool(name=name, args_schema={"type": "object", "properties": names}, model=model, results=results)
        for name, names in arguments.items()
    ]


class ByReference:
    """A checkpoint serialiser that copies nothing: a chat of many turns would store its square."""

    def __init__(self) -> None:
        self._values: dict[bytes, Any] = {}

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        key = str(id(obj)).encode()
        self._values[key] = obj
        return "reference", key

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return self._values[data[1]]
