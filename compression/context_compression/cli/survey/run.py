"""Runs the survey agent under compression, and keeps what `demo` prints."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from context_compression import compression_middleware
from context_compression.cli.survey.scripted import FINDINGS, asks_for_notes
from context_compression.cli.survey.sources import source_tools
from context_compression.core.messages import count_message, count_tools, text_of
from context_compression.core.tokens import TokenCounter
from context_compression.replay.harness import collect_edits
from context_compression.replay.results import Curve, Edit
from workspace_fs import Workspace, file_tools

WINDOW = 16_000
TRIGGER = 0.85
OFFLOAD_TOKENS = 2_000  # an eighth of the window, near the default's share of a real one
MAX_CALLS = 200
TASK = (
    "Survey the files, one at a time: read each, search it for its outline, tell me what stands out, "
    f"and write findings to {FINDINGS}<file>.md. For the first, also write review sheets: a checklist for each line "
    "of its outline. Before you finish, read back one line of a stored result."
)


@dataclass
class Survey:
    """What the model was sent and what it did, as the run goes."""

    thread_id: str = field(default_factory=lambda: f"demo-{uuid4().hex[:8]}")
    tokens: list[int] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    summary: str | None = None
    recalled: tuple[dict[str, Any], str] | None = None
    """The arguments and the result of the last `recall_read`."""
    cut_short: bool = False

    @property
    def curve(self) -> Curve:
        return Curve("Survey", self.tokens, self.edits, WINDOW, int(WINDOW * TRIGGER))


class _Watcher(AgentMiddleware):
    """Goes last, where it sees each request as the model does. It also caps a live model's bill."""

    def __init__(self, survey: Survey, counter: TokenCounter, on_call: Callable[[], None]) -> None:
        self.survey, self.counter, self.on_call = survey, counter, on_call

    def wrap_model_call(self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
        survey = self.survey
        if len(survey.tokens) >= MAX_CALLS:
            survey.cut_short = True
            return ModelResponse([AIMessage("Stopped at the limit on steps.")])
        response = handler(request)
        if asks_for_notes(request.messages):
            return response
        sizes = (count_message(message, self.counter) for message in request.messages)
        survey.tokens.append(sum(sizes) + count_tools(request.tools, self.counter))
        first = request.messages[0]
        if isinstance(first, HumanMessage) and text_of(first) != TASK:
            survey.summary = text_of(first)
        self.on_call()
        return response

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        result = handler(request)
        call = request.tool_call
        if call["name"] == "recall_read" and isinstance(result, ToolMessage) and result.status != "error":
            self.survey.recalled = call["args"], text_of(result)
        return result


def run_survey(
    model: BaseChatModel,
    sources: dict[str, str],
    workspace: Workspace,
    counter: TokenCounter,
    on_call: Callable[[int], None],
) -> Survey:
    survey = Survey()
    layers = compression_middleware(
        workspace,
        max_input_tokens=WINDOW,
        trigger=TRIGGER,
        offload_tokens=OFFLOAD_TOKENS,
        record="all",
        background_notes=False,  # a scripted model would outrun them, by a different distance in each run
    )
    watcher = _Watcher(survey, counter, lambda: on_call(len(survey.tokens)))
    write_file = [tool for tool in file_tools(workspace) if tool.name == "write_file"]
    agent = create_agent(model, [*source_tools(sources), *write_file], middleware=[*layers, watcher])
    config: RunnableConfig = {"configurable": {"thread_id": survey.thread_id}}
    state: Any = {"messages": [HumanMessage(TASK)]}
    collect_edits(agent.stream(state, config, stream_mode=["custom", "updates"]), survey.edits)
    return survey
