"""Headroom as a peer. It runs in an environment and a process of its own, with all that it would send turned off.

    python -m venv headroom-env && headroom-env/bin/pip install headroom-ai==0.42.0
    python -m benchmarks.peers SESSIONS --out results --headroom-python headroom-env/bin/python

The window is not enforced, and its overhead includes passing each request to that process.
"""

import json
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_openai_messages

from benchmarks.subjects import HEADROOM, LABELS, Setup, Subject

_SWITCHES = {
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_BEACON": "off",
    "HEADROOM_TELEMETRY": "off",
    "HEADROOM_UPDATE_CHECK": "off",
    "HEADROOM_DISABLE_KOMPRESS": "1",
    "HEADROOM_CCR_BACKEND": "memory",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
_INHERITED = ("PATH", "SYSTEMROOT", "TMPDIR", "TIKTOKEN_CACHE_DIR")


class _Headroom(AgentMiddleware[Any, Any]):
    """Passes each request through `headroom.compress`, with the previous one frozen, as it advises for the cache."""

    def __init__(self, python: Path, window: int, folder: Path) -> None:
        self._window = window
        self._log = folder / "headroom.log"
        self._sent: list[BaseMessage] = []
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        with self._log.open("wb") as log:
            self._process: Any = subprocess.Popen(
                [python.absolute(), "-I", Path(__file__).with_name("headroom_worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env={**inherited, **_SWITCHES, "HEADROOM_WORKSPACE_DIR": str(folder)},
                text=True,
            )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        messages = [*filter(None, [request.system_message]), *request.messages]
        frozen = len(self._sent)
        self._sent = self.compress([*self._sent, *messages[frozen:]], frozen)
        sent: list[Any] = self._sent
        return handler(request.override(system_message=None, messages=sent))

    def compress(self, messages: list[BaseMessage], frozen: int = 0) -> list[BaseMessage]:
        records = convert_to_openai_messages(messages)
        arguments = {"messages": records, "model_limit": self._window, "frozen_message_count": frozen}
        with suppress(BrokenPipeError):  # its log says why
            print(json.dumps(arguments), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise ChildProcessError(f"Headroom stopped: {self._log.read_text('utf-8', 'replace').strip()[-150:]}")
        return [
            message if content == record["content"] else message.model_copy(update={"content": content})
            for message, record, content in zip(messages, records, json.loads(line), strict=True)
        ]

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def headroom(python: Path) -> Subject:
    """`python` is the interpreter of an environment that has headroom-ai."""
    return Subject(LABELS[HEADROOM], partial(_build, python), enforces_window=False)


def _build(python: Path, summary_model: BaseChatModel | None, window: int, folder: Path) -> Setup:
    middleware = _Headroom(python, window, folder)
    try:
        middleware.compress([HumanMessage("Go.")])  # its imports are not overhead
    except BaseException:
        middleware.close()
        raise
    return Setup([middleware], close=middleware.close)
