"""Models imitate their own shortened calls. This stops a stub from being written over a real file."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from re import Match

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolMessage

from context_compression.core.calls import file_use
from context_compression.core.messages import Call, strings_in
from context_compression.core.pointers import stubs_in
from context_compression.middleware.layer import Layer
from context_compression.middleware.tool_state import ToolResult, messages_in
from context_compression.sessions.cuts import has_cut_mark
from workspace_fs import WorkspaceError
from workspace_fs.threads import current_thread_id


class StubGuard(Layer):
    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]) -> ToolResult:
        return self._refusal(request, _stubs(request)) or handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        stubs = _stubs(request)
        refusal = await asyncio.to_thread(self._refusal, request, stubs) if stubs else None
        return refusal or await handler(request)

    def _refusal(self, request: ToolCallRequest, stubs: list[Match[str]]) -> ToolMessage | None:
        if not stubs:
            return None
        call = Call(request.tool_call["id"], request.tool_call["name"], request.tool_call["args"])
        use = file_use(call, self.config.write_tools)
        for stub in stubs:
            whole = stub[0].strip() == stub.string.strip()
            if use.action == "read" or call.name.startswith("recall_") or not (use.writes or whole):
                continue
            # A model that has seen stubs also makes up new ones, with paths that lead nowhere.
            if self._is_stored(stub[1]) or (whole and any(map(has_cut_mark, messages_in(request.state)))):
                return ToolMessage(
                    "Nothing was done: an argument is a placeholder from your shortened history, not real content. "
                    f'Get the content with recall_read(path="{stub[1]}"), or write it anew, and call again.',
                    tool_call_id=call.id or "",
                    name=call.name,
                    status="error",
                )
        return None

    def _is_stored(self, path: str) -> bool:
        try:
            return self.workspace.for_thread(current_thread_id()).exists(path)
        except WorkspaceError:
            return False


def _stubs(request: ToolCallRequest) -> list[Match[str]]:
    return [stub for text in strings_in(request.tool_call["args"]) for stub in stubs_in(text)]
