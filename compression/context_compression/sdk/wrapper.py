"""`compressed`: an SDK's `create` with the three layers in front of it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from pydantic import ValidationError

from context_compression.chat_models import open_engine
from context_compression.config import make_config
from context_compression.core.compaction import Compaction
from context_compression.core.messages import Call, text_of
from context_compression.engine.engine import DEFAULT_WORKSPACE, Engine, WorkspaceLike
from context_compression.engine.recall_tools import OWN_TOOLS, RecallError, tool_names
from context_compression.engine.recent import Recent
from context_compression.engine.request import Emit, ToolContext
from context_compression.engine.steps import Steps, arun, run
from context_compression.engine.windows import ASSUMED_WINDOW
from context_compression.sdk.content import Content, Data, as_blocks, parse_arguments, plain
from context_compression.sdk.exchange import Exchange
from context_compression.sdk.history import Group
from context_compression.sdk.recognise import Endpoint, recognise
from context_compression.sdk.streams import Listener

_CONVERSATIONS_KEPT = 16
_BYTES_KEPT = 64_000_000


def compressed(
    create: Callable[..., Any],
    workspace: WorkspaceLike = DEFAULT_WORKSPACE,
    *,
    thread_id: str | None = None,
    on_event: Emit | None = None,
    **options: Any,
) -> CompressedCreate:
    """Wrap the `create` of OpenAI's Chat Completions or Responses, or of Anthropic's Messages, sync or async.

        create = compressed(client.chat.completions.create, thread_id="build-1", max_input_tokens=128_000)
        reply = create(model="...", messages=messages, tools=tools)

    Pass the whole history each time; it is never changed. Offer each tool call to `create.recall` before you run
    it. `on_event` gets what an agent's custom stream would. In async code it is called in a worker thread.
    `workspace` and `options` are those of `compression_middleware`, except `prune_state`.

    `create` may be `beta`, or behind `functools.partial` or `functools.wraps`. Anything else, such as `parse`, `stream`
    or `with_raw_response`, raises `TypeError`. Make one wrapper for each conversation and keep it: `recall` serves the
    conversation of its latest call. A new wrapper with the same workspace, `thread_id` and options finds the stored
    cut, if it counts tokens the same way.

    The recall tools are added to `tools`, even to `[]`; a request without `tools` gets none. A stream is logged once
    it has been read or closed, or else at the next call. Errors other than a refusal as too long come as the SDK
    raised them.
    """
    endpoint, config = recognise(create), make_config(**options)
    if config.prune_state:
        raise ValueError("prune_state has no meaning for compressed: the history is your list, which is never changed.")
    return CompressedCreate(
        endpoint, open_engine(workspace, config), None if thread_id is None else str(thread_id), on_event
    )


class CompressedCreate:
    """Takes the arguments of the SDK's `create` and gives its reply. Await it if that one is awaited."""

    def __init__(self, endpoint: Endpoint, engine: Engine, thread: str | None, emit: Emit | None) -> None:
        self._endpoint, self._engine, self._thread, self._emit = endpoint, engine, thread, emit
        self._run: Callable[[Steps[Any]], Any] = arun if endpoint.is_async else run
        self._converted: Recent[str, list[Group]] = Recent(_CONVERSATIONS_KEPT, _BYTES_KEPT)
        self._listeners: Recent[str, Listener | None] = Recent(_CONVERSATIONS_KEPT, _BYTES_KEPT)
        self._latest: Sequence[BaseMessage] = ()

    def __call__(self, **arguments: Any) -> Any:
        return self._run(self._call(arguments))

    def compact(self, instructions: str | None = None, /, **arguments: Any) -> Any:
        """Summarise now the history among `arguments`, which are those of a call. Await it if a call is awaited.

        It gives the tokens before and after, and the next call with this history is short.
        """
        return self._run(self._compact(arguments, instructions or ""))

    def recall(self, name: str, arguments: Mapping[str, Any] | str | None) -> Content | None:
        """The text with which to answer a tool call, or None if the call is yours to run.

        There is a text for the recall tools, and for a call that would write a placeholder from the shortened
        history in the place of real content. `arguments` is a dict or JSON text. Stored media come as a list of
        the API's content blocks, which goes where the text would.
        """
        call, text_type = Call(None, name, parse_arguments(plain(arguments))), self._endpoint.api.text_beside_media
        context = ToolContext(self._thread, self._latest, takes_media=text_type is not None)
        if name not in tool_names(self._engine.layers):
            refusal = self._engine.check_call(call, context)
            return None if refusal is None else text_of(refusal)
        if not isinstance(call.args, dict):
            return f"Error: the arguments of {name} must be a JSON object."
        try:
            asked = OWN_TOOLS[name].model_validate(
                {key: value for key, value in call.args.items() if value is not None}
            )
            answer = self._engine.answer(asked, context)
            return answer if isinstance(answer, str) else list(map(_as_input, as_blocks(answer, text_type or "")))
        except ValidationError as error:
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            return f"Error: bad arguments for {name}. {faults}."
        except RecallError as error:
            return f"Error: {error}"

    async def arecall(self, name: str, arguments: Mapping[str, Any] | str | None) -> Content | None:
        """`recall`, with its reading of storage kept off the event loop."""
        return await asyncio.to_thread(self.recall, name, arguments)

    def _compact(self, arguments: Data, focus: str) -> Steps[Compaction]:
        return (yield from self._engine.compact(self._open(arguments).request(self._thread), focus))

    def _open(self, arguments: Data) -> Exchange:
        exchange = Exchange(self._endpoint, self._engine, arguments, self._emit)
        history = exchange.history
        key = history.key
        if unread := self._listeners.get(key):
            unread.finish()  # a stream that was dropped still holds the conversation
        history.convert(self._converted.get(key) or [], self._take_result)
        self._converted.put(key, history.groups, history.size)
        self._latest = history.messages
        return exchange

    def _call(self, arguments: Data) -> Steps[Any]:
        exchange = self._open(arguments)
        history, key = exchange.history, exchange.history.key

        def remember(replies: list[BaseMessage]) -> None:
            self._converted.put(key, history.with_reply(replies), history.size)
            self._latest = [*history.messages, *replies]

        response = yield from exchange.send(self._thread, remember)
        self._listeners.put(key, exchange.listener, history.size if exchange.listener else 0)
        return response

    def _take_result(
        self, result: ToolMessage, call: Call, before: Sequence[BaseMessage], answered: bool
    ) -> BaseMessage:
        if call.name in tool_names(self._engine.layers):
            return result
        # Not a window learnt from a refusal: a new process would not know it, and would show the result otherwise.
        window = self._engine.layers.config.max_input_tokens or ASSUMED_WINDOW
        return self._engine.take_result(
            result, call, ToolContext(self._thread, before, self._emit, window=window, repeated=answered)
        )


def _as_input(block: Data) -> Data:
    """Only a computer call may be answered with a screenshot of that type."""
    return {**block, "type": "input_image"} if block.get("type") == "computer_screenshot" else block
