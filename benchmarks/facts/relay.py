"""A chat model that writes each prompt to a file, and reads its reply from another.

In the folder of `--relay`:

- `SUBJECT/SESSION/NNN-HASH.prompt.txt` is a call for notes. Sessions run side by side, with one open prompt each.
- `judge/HASH.prompt.txt` is a request to judge. These are all written at once.
- The same name with `.answer.txt` is the reply, in UTF-8. It is read once it has text and is unchanged for a second.
- `SUBJECT/SESSION/DONE` says that the replay has ended.

Answer each prompt with no memory of the others, and keep the probes from whoever writes the summaries.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import Field

from benchmarks.facts.files import write
from benchmarks.facts.text import request_text
from context_compression.core.messages import digest, tool_schema
from context_compression.replay.models import OfflineModel

POLL_SECONDS = 1.0


class Relay(OfflineModel):
    """Waits for an answer file. One that answers an identical prompt is reused."""

    folder: Path
    numbered: bool = True
    asked: list[str] = Field(default_factory=list)

    def reply(self, messages: list[BaseMessage], tools: Sequence[Any]) -> AIMessage:
        schemas = map(tool_schema, tools)
        prompt = request_text(messages, [schema.get("function", schema)["name"] for schema in schemas])
        key = digest(prompt)
        self.asked.append(key)
        name = f"{len(self.asked):03}-{key}" if self.numbered else key
        answer = min(self.folder.glob(f"*{key}.answer.txt"), default=None)
        if answer is None:
            write(self.folder / f"{name}.prompt.txt", prompt)
        return AIMessage(_wait_for(answer or self.folder / f"{name}.answer.txt"))


@contextmanager
def session_relay(folder: Path) -> Iterator[Relay]:
    """Withdraws what an earlier run left unanswered, and writes `DONE` at the end."""
    (folder / "DONE").unlink(missing_ok=True)
    for prompt in folder.glob("*.prompt.txt"):
        if not prompt.with_name(prompt.name.replace(".prompt.", ".answer.")).exists():
            prompt.unlink()
    try:
        yield Relay(folder=folder)
    finally:
        write(folder / "DONE", "")


def _wait_for(file: Path) -> str:
    before = None
    while True:
        now = file.read_bytes() if file.exists() else None
        if now == before and now and (text := now.decode("utf-8-sig").replace("\r\n", "\n").strip()):
            return text
        before = now
        time.sleep(POLL_SECONDS)
