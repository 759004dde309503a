"""Layer 1: a large tool result goes to the workspace as it arrives."""

from __future__ import annotations

import logging

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from context_compression.config import offload_tokens_for, policy_for
from context_compression.core import pointers
from context_compression.core.calls import file_use, stem_for
from context_compression.core.kept import MOST_KEPT_TOKENS
from context_compression.core.messages import MESSAGE_TOKENS, Call, text_of
from context_compression.core.preview import preview
from context_compression.core.provider_blocks import script_calls
from context_compression.core.speakers import asks_the_user
from context_compression.core.text import line_count, sendable
from context_compression.engine.journal import announce
from context_compression.engine.request import ToolContext
from context_compression.engine.resources import Resources
from context_compression.sessions.events import EventLog
from context_compression.sessions.offloads import offloadable_text, with_text_offloaded
from workspace_fs import WorkspaceError
from workspace_fs.paths import content_path
from workspace_fs.real_paths import is_on_disk, real_path

logger = logging.getLogger("context_compression")


class Offloader:
    """Replaces a result that is over the threshold by its path, its totals and a preview."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._config = resources.layers.offload or resources.layers.config
        if self._config.real_paths and not is_on_disk(resources.workspace):
            raise ValueError(f"real_paths needs a workspace that is a folder, not {resources.workspace.location}.")
        own = (policy.offload_tokens for policy in self._config.tool_policies.values())
        self._lowest_threshold = min([self._config.offload_tokens, *filter(None, own)])

    def may_apply(self, result: ToolMessage, window: int | None = None) -> bool:
        windows = window, self._resources.windows.smallest, self._resources.layers.config.max_input_tokens
        text, threshold = offloadable_text(result), self._threshold(min(filter(None, windows)))
        most_tokens = len(text) if text.isascii() else 4 * len(text)
        return most_tokens > min(threshold, self._config.max_result_chars) or _mimics_pointer(result)

    def apply(self, result: ToolMessage, call: Call, context: ToolContext, *, force: bool) -> BaseMessage:
        if self._is_the_users(result, call):
            return result
        reply = next((message for message in reversed(context.messages) if isinstance(message, AIMessage)), None)
        if reply and call.id in script_calls(reply):  # code that the provider runs reads it, and needs it whole
            return result
        resources, config, text = self._resources, self._config, offloadable_text(result)
        if len(text) > config.max_result_chars:
            return self._refuse(result, len(text))
        counter, threshold = resources.counter, self._threshold(resources.window_of(context), call.name)
        # Text that looks like a pointer goes behind a real one, so that it can never be taken for ours.
        if (tokens := counter(text)) <= threshold and not (force or _mimics_pointer(result)):
            return result
        path = content_path("tool_results", stem_for(call, file_use(call)), text)
        area = resources.workspace.for_thread(context.thread)
        try:
            reported = context.repeated and area.exists(path)
            area.write(path, text)
        except WorkspaceError as error:
            logger.warning("A result of %s tokens stays in the context: %s", f"{tokens:,}", error)
            return result
        heading = pointers.offloaded(path, result.tool_call_id, line_count(text), tokens)
        if config.real_paths:
            heading = pointers.shown_at(heading, path, real_path(area, path))
        shown = f"{heading}\n{self._preview(text, call.name, min(config.preview_tokens, threshold // 2))}"
        if reported:
            return with_text_offloaded(result, path, shown, area)
        log = EventLog(area)
        details = {"message_ids": [result.id], "call": result.tool_call_id, "tool": call.name, "paths": [path]}
        announce(log, context.emit, "offload", tokens, MESSAGE_TOKENS + counter(shown), **details)
        if session := resources.session_of(context):
            log.flush(session)
        return with_text_offloaded(result, path, shown, area)

    def _is_the_users(self, result: ToolMessage, call: Call) -> bool:
        """An answer to a question is kept as the user's other messages are."""
        return asks_the_user(call.name, self._config.user_tools) and not _mimics_pointer(result)

    def _threshold(self, window: int, tool: str | None = None) -> int:
        """With no `tool`, the lowest that any has."""
        config = self._config
        if tool is None:
            return min(self._lowest_threshold, window // 4)
        policy, tokens = policy_for(tool, config), offload_tokens_for(tool, config)
        if policy.keep and policy.offload_tokens is None:
            tokens = max(tokens, config.keep_tokens or min(window // 8, MOST_KEPT_TOKENS))
        return min(tokens, window // 4)

    def _preview(self, text: str, tool: str, tokens: int) -> str:
        counter = self._resources.counter
        if own := policy_for(tool, self._config).preview:
            try:
                return counter.head(sendable(own(text)), tokens)
            except Exception as error:
                logger.warning("The preview of %s failed, so ours is used: %r", tool, error)
        return preview(text, self._config.preview_lines, tokens, counter)

    def _refuse(self, result: ToolMessage, chars: int) -> ToolMessage:
        refusal = (
            f"The tool returned {chars:,} characters, over the limit of {self._config.max_result_chars:,} "
            "(max_result_chars). They were not kept. Call it again and ask for less."
        )
        logger.warning("%s", refusal)
        return result.model_copy(update={"content": refusal, "status": "error"})


def _mimics_pointer(result: ToolMessage) -> bool:
    return pointers.looks_like_pointer(text_of(result))
