"""One body of logic for `invoke` and `ainvoke`.

The logic is a generator that yields what it must wait for: a model. Everything else in it, counting and
storage included, is plain blocking code, which the async driver keeps off the event loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Wait(NamedTuple):
    """Something to wait for, in both styles."""

    blocking: Callable[[], Any]
    awaitable: Callable[[], Awaitable[Any]]

    def within(self, timeout: float) -> Wait:
        """The same, raising `TimeoutError` after `timeout` seconds."""
        return Wait(lambda: within(timeout, self.blocking), lambda: asyncio.wait_for(self.awaitable(), timeout))


class Interruption(Exception):
    """Carries a host's signal, such as a graph's pause, past the code that catches a summary model's errors."""

    def __init__(self, signal: Exception) -> None:
        self.signal = signal


Steps = Generator[Wait, Any, T]


driving_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar("loop", default=None)
"""Within steps, the event loop that awaits their waits; None if they block."""


class _Done(NamedTuple):
    value: Any


def _advance(
    steps: Steps[Any], result: Any, error: Exception | None, loop: asyncio.AbstractEventLoop | None = None
) -> Wait | _Done:
    token = driving_loop.set(loop)
    try:
        return steps.send(result) if error is None else steps.throw(error)
    except StopIteration as stop:
        return _Done(stop.value)
    finally:
        driving_loop.reset(token)


def run(steps: Steps[T]) -> T:
    step = _advance(steps, None, None)
    while isinstance(step, Wait):
        result, error = None, None
        try:
            result = step.blocking()
        except Exception as raised:
            error = raised
        step = _advance(steps, result, error)
    value: T = step.value
    return value


async def arun(steps: Steps[T]) -> T:
    loop = asyncio.get_running_loop()
    step = await asyncio.to_thread(_advance, steps, None, None, loop)
    while isinstance(step, Wait):
        result, error = None, None
        try:
            result = await step.awaitable()
        except Exception as raised:
            error = raised
        step = await asyncio.to_thread(_advance, steps, result, error, loop)
    value: T = step.value
    return value


def within(timeout: float, call: Callable[[], Any]) -> Any:
    """A blocking call cannot be cancelled, so it runs in a thread that may be left behind."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return future.result(timeout)
