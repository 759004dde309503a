"""What the model was sent at each step of a session, rebuilt from its log, cuts and archives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.core.cut import Cut, Edit
from context_compression.core.history import History
from context_compression.core.tokens import TokenCounter
from context_compression.core.view import View
from context_compression.errors import ArchiveError
from context_compression.sessions.archive import read_archive
from context_compression.sessions.codec import decode_message
from context_compression.sessions.cuts import read_cut
from context_compression.sessions.formats import read_stored
from context_compression.sessions.log import Node, SessionLog, Step
from context_compression.sessions.offloads import with_text_restored

_NOT_COUNTING = TokenCounter(lambda _: 0, exact=False)


class NotRecordedError(ArchiveError):
    """The text never left the context, so it was never stored."""


@dataclass(frozen=True)
class Shown:
    """One message of one request."""

    node: Node
    edit: Edit | None

    @property
    def tokens(self) -> int:
        return self.edit.tokens if self.edit else self.node.tokens


class Session:
    """Reads a session as its log stood when it was opened, so it may still be running."""

    def __init__(self, log: SessionLog) -> None:
        self.log, self.workspace = log, log.workspace
        self._cuts: dict[str | None, Cut] = {None: Cut()}
        self._decoded: dict[str, BaseMessage] = {}

    def step(self, number: int) -> Step:
        if not 1 <= number <= len(self.log.steps):
            raise LookupError(f"Session {self.log.id} has steps 1 to {len(self.log.steps)}, not {number}.")
        return self.log.steps[number - 1]

    def cut(self, step: Step) -> Cut:
        if step.cut is not None and step.cut not in self._cuts:
            self._cuts[step.cut] = read_cut(self.workspace, step.cut)
        return self._cuts[step.cut]

    def shown(self, step: Step) -> list[Shown]:
        """The messages after the summary, if there is one. This much is known even where their text is not."""
        cut = self.cut(step)
        return [Shown(node, cut.edits.get(node.index)) for node in self.log.path(step.head, cut.first_shown)]

    def message(self, node: Node) -> BaseMessage | None:
        """A message as graph state held it, or None if it was not recorded."""
        if node.record is None:
            return self._archived.get(node.chain)
        if node.chain not in self._decoded:
            try:
                self._decoded[node.chain] = decode_message(node.record)
            except Exception as error:  # an artifact's own class may raise anything
                raise ArchiveError(
                    f"Message {node.index + 1} of session {self.log.id} is corrupt: {error!r}."
                ) from None
        return self._decoded[node.chain]

    def original(self, node: Node) -> BaseMessage | None:
        """A message as it was before any layer, or None if it was not recorded."""
        message = self.message(node)
        if message is None or node.offloaded is None:
            return message
        return with_text_restored(message, read_stored(self.workspace, node.offloaded))

    def system(self, step: Step) -> list[BaseMessage]:
        return [decode_message(record) for record in self._prompt(step)["system"]]

    def tools(self, step: Step) -> list[dict[str, Any]]:
        return list(self._prompt(step)["tools"])

    def request(self, step: Step) -> list[BaseMessage]:
        """Exactly the messages that were sent, the system prompt first."""
        cut = self.cut(step)
        history = History(_NOT_COUNTING, "")
        start = cut.summary.chain if cut.summary else None
        nodes = self._complete(step.head, cut.first_shown, start, f"step {step.number}")
        history.restart_at(cut.first_shown, nodes[0].parent if nodes else step.head)
        for node in nodes:
            history.append(self.message(node))  # type: ignore[arg-type]  # `_complete` has checked
        return self.system(step) + View(history, cut).render()[0]

    def history(self) -> list[BaseMessage]:
        """The original messages of the branch that was run last."""
        nodes = self._complete(self.log.head, 0, None, "the history")
        return [message for node in nodes if (message := self.original(node))]

    def _complete(self, head: str, start: int, start_chain: str | None, what: str) -> list[Node]:
        nodes = self.log.path(head, start)
        if head != start_chain and not (nodes and nodes[0].index == start):
            raise ArchiveError(f"The log of session {self.log.id} has lost some messages of {what}.")
        if missing := sum(self.message(node) is None for node in nodes):
            raise NotRecordedError(
                f"{missing} of the {len(nodes)} messages of {what} were never archived, so their text was not "
                'recorded. Run the agent with record="all" to keep every step.'
            )
        return nodes

    def _prompt(self, step: Step) -> dict[str, Any]:
        if step.prompt not in self.log.prompts:
            raise ArchiveError(f"The log of session {self.log.id} has lost the prompt of step {step.number}.")
        return self.log.prompts[step.prompt]

    @cached_property
    def _archived(self) -> dict[str, BaseMessage]:
        messages = {}
        for path in dict.fromkeys(edit["archive"] for edit in self.log.edits if edit.get("archive")):
            archive = read_archive(self.workspace, path)
            for node in self.log.path(archive.chain, archive.start):
                messages[node.chain] = archive.messages[node.index - archive.start]
        return messages
