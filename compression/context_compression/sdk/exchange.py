"""One call of a wrapped `create`, translated to the engine and back."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_function

from context_compression.core.messages import as_json
from context_compression.engine.engine import Engine
from context_compression.engine.model_call import ModelCall
from context_compression.engine.recall_tools import OWN_TOOLS, description_of, tool_names
from context_compression.engine.request import Emit, Model, Request
from context_compression.engine.schemas import Schemas
from context_compression.engine.steps import Steps, Wait
from context_compression.model_info import served_model_info
from context_compression.sdk.api import Api
from context_compression.sdk.content import Data, field, plain, read_content
from context_compression.sdk.history import CallerHistory
from context_compression.sdk.recognise import Endpoint, is_given
from context_compression.sdk.streams import Listener, raise_if_too_long

# What says who asks, where, and what the provider may keep. It goes with a request for notes too.
_KEPT_FOR_NOTES = (
    *("model", "reasoning", "reasoning_effort", "service_tier", "store", "inference_geo", "betas"),
    *("user", "safety_identifier", "metadata", "workspace_id", "user_profile_id"),
    *("extra_headers", "extra_query", "extra_body", "timeout"),
)
_STREAMING = ("stream", "stream_options", "background")

# Equal tools become the same objects, which is how the engine knows a set that it has counted.
_parse_tools = lru_cache(maxsize=32)(json.loads)


class Exchange:
    """The arguments of one call, the requests that are made of them, and the reply."""

    def __init__(self, endpoint: Endpoint, engine: Engine, arguments: Data, emit: Emit | None) -> None:
        self._endpoint, self._engine, self._api, self._emit = endpoint, engine, endpoint.api, emit
        self._arguments = {key: value for key, value in (endpoint.bound | arguments).items() if is_given(value)}
        self._adds_markers = engine.layers.config.cache_control
        self._refuse_server_history()
        self._add_recall_tools()
        self._items = self._given_items()
        self.history = CallerHistory(self._api, self._items)
        self.listener: Listener | None = None
        """Set if the reply is a stream, which is recorded when it has been read."""

    def send(self, thread: str | None, on_reply: Callable[[list[BaseMessage]], None]) -> Steps[Any]:
        """Gives the SDK's response. `on_reply` gets its messages as they were recorded."""
        call: ModelCall

        def record(response: Any) -> None:
            on_reply(call.record(self._replies_in(response)).replies)

        call = yield from self._engine.send(self.request(thread, record))
        response, call.response = call.response, None  # a listener holds the call, and must not hold its stream
        if self.listener is None:
            record(response)
        return response

    def request(self, thread: str | None, record: Callable[[Any], None] = lambda response: None) -> Request:
        arguments, api = self._arguments, self._api
        name, system = str(arguments.get("model")), arguments.get(api.system_argument or "")
        limit = next(filter(None, map(arguments.get, api.reply_limits)), None)
        seconds = api.cache_seconds(arguments, adds_markers=self._adds_markers)
        info = served_model_info(name, self._endpoint.address)._replace(
            reply_tokens=limit, binds_open_turn=api.binds_open_turn(arguments), cache_seconds=seconds
        )
        return Request(
            thread=thread,
            model=Model(info, self._ask_for_notes),
            messages=self.history.messages,
            schemas=self._schemas(),
            send=lambda messages: self._send(messages, record),
            replies_in=self._replies_in,
            ask_in_context=self._ask_in_context if self._may_answer_freely() else None,
            system=SystemMessage(read_content(plain(system))) if system else None,
            emit=self._emit,
            may_have_unmarked_cut=self.history.has_unknown_reply,
            other_bytes=lambda: self.history.size,
        )

    def _send(self, messages: list[BaseMessage], record: Callable[[Any], None]) -> Wait:
        arguments = self._with_messages(self._arguments, messages)
        arguments = self._api.cached(arguments) if self._adds_markers else arguments

        def listen_to(response: Any) -> Listener | None:
            # A decorator may have put something else in the place of the SDK's stream.
            self.listener = Listener(self._api, record) if hasattr(response, "_iterator") else None
            if isinstance(data := plain(response), dict):
                raise_if_too_long(self._api, data)
            return self.listener

        def send() -> Any:
            if listener := listen_to(response := self._endpoint.call(**arguments)):
                listener.attach(response)
            return response

        async def asend() -> Any:
            if listener := listen_to(response := await self._endpoint.call(**arguments)):
                await listener.aattach(response)
            return response

        return Wait(send, asend)

    def _may_answer_freely(self) -> bool:
        """A request that forces a tool call or a schema, or stops at some text, cannot be answered with notes."""
        arguments = plain({name: self._arguments.get(name) for name in ("tool_choice", *self._api.format_arguments)})
        choice = arguments.pop("tool_choice")
        is_stopped = self._arguments.get("stop") or self._arguments.get("stop_sequences")
        formats = [value.get("format", value) if isinstance(value, dict) else value for value in arguments.values()]
        has_schema = any(field(value, "type") not in (None, "text") for value in formats)
        return (field(choice, "type") or choice) in (None, "auto", "none") and not (has_schema or is_stopped)

    def _ask_for_notes(self, prompt: str) -> Wait:
        kept = (*_KEPT_FOR_NOTES, *self._api.reply_limits)
        arguments = {key: value for key, value in self._arguments.items() if key in kept}
        return self._ask(self._with_messages(arguments, [HumanMessage(prompt)]))

    def _ask_in_context(self, messages: Sequence[BaseMessage]) -> Wait:
        arguments = self._with_messages(self._arguments, messages)
        return self._ask(self._api.cached(arguments, self._arguments) if self._adds_markers else arguments)

    def _ask(self, arguments: Data) -> Wait:
        """A request of our own, never streamed. It gives the reply as an `AIMessage`."""
        arguments = {key: value for key, value in arguments.items() if key not in _STREAMING}
        # With no timeout, Anthropic's SDK refuses to send a large `max_tokens` unstreamed.
        arguments = {"timeout": self._engine.layers.config.summary_timeout, **arguments}

        def reply_in(response: Any) -> BaseMessage:
            raise_if_too_long(self._api, data := plain(response))
            return next(iter(self._replies_in(data)), None) or self._described(AIMessage(""), data)

        async def aask() -> BaseMessage:
            return reply_in(await self._endpoint.call(**arguments))

        return Wait(lambda: reply_in(self._endpoint.call(**arguments)), aask)

    def _with_messages(self, arguments: Data, messages: Sequence[BaseMessage]) -> Data:
        name, items = self._api.history_argument, self.history.write(messages)
        is_own_text = not isinstance(arguments.get(name), list) and items == self._items
        return arguments if is_own_text else {**arguments, name: items}

    def _replies_in(self, response: Any) -> list[BaseMessage]:
        if not isinstance(data := plain(response), dict):
            return []
        replies = self.history.read_reply(self._api.reply(data).items)
        return [self._described(replies[0], data), *replies[1:]] if replies else []

    def _described(self, message: BaseMessage, response: Data) -> BaseMessage:
        _, metadata, usage = self._api.reply(response)
        metadata = {**message.response_metadata, **metadata}
        return message.model_copy(update={"response_metadata": metadata, "usage_metadata": usage})

    def _given_items(self) -> list[Any]:
        name = self._api.history_argument
        given = self._arguments.get(name)
        if name == "input" and isinstance(given, str | None):
            return [] if given is None else [{"role": "user", "content": given}]
        if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
            raise TypeError(f"{name} is the whole history as a list, not a {type(given).__name__}.")
        self._arguments[name] = items = list(given)
        return items

    def _refuse_server_history(self) -> None:
        for name in self._api.server_history_arguments:
            if self._arguments.get(name) or field(self._arguments.get("extra_body"), name):
                raise ValueError(
                    f"With {name} the history is on the server, where it cannot be compressed. "
                    f"Leave it out, and pass the whole history as {self._api.history_argument}."
                )

    def _add_recall_tools(self) -> None:
        """A loop that passes no tools would not answer a call."""
        if self._arguments.get("tools") is None:
            return
        tools = list(self._arguments["tools"])
        for tool in tools:
            if (name := field(field(tool, "function") or tool, "name")) in tool_names(self._engine.layers):
                raise ValueError(f"compressed adds a tool named {name}. Take yours out of tools, or rename it.")
        layers = self._engine.layers
        ours = _recall_tools(self._api, tool_names(layers), bool(layers.config.user_separator))
        self._arguments["tools"] = [*tools, *plain(ours)]

    def _schemas(self) -> Schemas:
        formats = [{name: self._arguments[name]} for name in self._api.format_arguments if self._arguments.get(name)]
        schemas = _parse_tools(as_json(plain([*(self._arguments.get("tools") or []), *formats])))
        return self._engine.schemas.of(schemas, self._engine.counter)


@cache
def _recall_tools(api: Api, names: tuple[str, ...], across_threads: bool) -> list[Data]:
    return [
        api.tool(
            name,
            description_of(name, across_threads=across_threads),
            convert_to_openai_function(OWN_TOOLS[name])["parameters"],
        )
        for name in names
    ]
