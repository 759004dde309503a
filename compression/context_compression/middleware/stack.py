"""The list that `compression_middleware` and its like return."""

from __future__ import annotations

from typing import Any, NoReturn

from langchain.agents.middleware import AgentMiddleware


class _NotAMiddleware:
    """Explains itself when an agent takes the whole list for one middleware."""

    def __get__(self, stack: object, kind: type) -> NoReturn:
        raise AttributeError(
            "This is a list of middleware already. Pass it as it is, as in middleware=compression_middleware(), or "
            "unpack it among others, as in middleware=[other, *compression_middleware()]."
        )


class Stack(list[AgentMiddleware[Any, Any, Any]]):
    """A plain list, but for its error when it is put inside another."""

    name = wrap_tool_call = _NotAMiddleware()  # the first that `create_deep_agent` and `create_agent` ask for
