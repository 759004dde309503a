"""The one object that every front end calls."""

from __future__ import annotations

from typing import Any, cast

from langchain_core.messages import BaseMessage, ToolMessage

from context_compression.core.compaction import ACCEPTED, LEAST_ASKED, TOO_LITTLE, Compaction
from context_compression.core.layers import Layers
from context_compression.core.messages import Call, count_message
from context_compression.core.tokens import TokenCounter
from context_compression.engine.model_call import ModelCall
from context_compression.engine.offload import Offloader
from context_compression.engine.recall import Recall
from context_compression.engine.recall_tools import Arguments, CompactArguments
from context_compression.engine.request import Model, ModelInfo, Request, ToolContext
from context_compression.engine.resources import Resources, Retrieve
from context_compression.engine.schemas import SchemaCache
from context_compression.engine.steps import Steps
from context_compression.engine.stubs import refuse_copied_stub
from workspace_fs import Workspace
from workspace_fs.workspace import WorkspaceLike as WorkspaceLike

DEFAULT_WORKSPACE = "./.agent-workspace"


class Engine:
    """Compresses the conversations of one stack. Threads may share it, and every method may block on storage."""

    def __init__(
        self, workspace: Workspace, layers: Layers, summary_model: Model | None = None, retrieve: Retrieve | None = None
    ) -> None:
        self.layers = layers
        self.schemas = SchemaCache()
        self._resources = Resources(workspace, layers, summary_model, retrieve)
        self._offloader = Offloader(self._resources)

    @property
    def counter(self) -> TokenCounter:
        return self._resources.counter

    def send(self, request: Request) -> Steps[ModelCall]:
        """Make the request fit and send it, smaller after each refusal. The caller must then `record` the reply."""
        call = ModelCall(request, self._resources)
        yield from call.send()
        return call

    def compact(self, request: Request, instructions: str) -> Steps[Compaction]:
        """Give the request's conversation a summary now, and send nothing."""
        if self.layers.summary is None:
            raise ValueError("Compacting needs layer 3: add StructuredSummaryMiddleware.")
        return ModelCall(request, self._resources).compact(instructions)

    def window_of(self, model: ModelInfo) -> int:
        return self._resources.windows.of(model, self.layers.config.max_input_tokens)

    def may_offload(self, result: ToolMessage) -> bool:
        """False if `take_result` would surely leave `result` alone. It does not block."""
        return self._offloader.may_apply(result)

    def take_result(self, result: ToolMessage, call: Call, context: ToolContext, *, force: bool = False) -> BaseMessage:
        """Layer 1: `result`, or its path and a preview if it is large."""
        if not (force or self._offloader.may_apply(result, context.window)):
            return result
        redactor = self._resources.redactor
        copy = cast("ToolMessage", redactor.message(result))
        taken = self._offloader.apply(copy, call._replace(args=redactor.data(call.args)), context, force=force)
        # The artifact is for the app, and is redacted if it is ever archived.
        return result if taken is copy else taken.model_copy(update={"artifact": result.artifact})

    def check_call(self, call: Call, context: ToolContext) -> ToolMessage | None:
        """The error to answer with, if the call would write one of our placeholders in the place of real content."""
        area = self._resources.workspace.for_thread(context.thread)
        return refuse_copied_stub(call, context.messages, area, self.layers.config.write_tools)

    def answer(self, asked: Arguments, context: ToolContext) -> str | list[Any]:
        """The result of one of our own tools. Raises `RecallError`, whose message is for the model."""
        if not isinstance(asked, CompactArguments):
            return Recall(self._resources, context).answer(asked)
        # The cut is made at the next model call, which finds this answer in the history.
        known = self._resources.conversations.peek(context.thread, self._resources.session_of(context))
        tokens = known.removable_tokens() if known else sum(count_message(m, self.counter) for m in context.messages)
        return ACCEPTED if tokens >= 2 * LEAST_ASKED else TOO_LITTLE
