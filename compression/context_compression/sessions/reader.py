"""What the model was sent at each step of a session, rebuilt from its log, cuts and archives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, takewhile
from typing import Any

from langchain_core.messages import BaseMessage

from context_compression.core.cut import Cut, Edit
from context_compression.core.history import History
from context_compression.core.messages import fingerprint
from context_compression.core.tokens import TokenCounter
from context_compression.core.view import View
from context_compression.errors import ArchiveError
from context_compression.sessions.archive import Archive, read_archive
from context_compression.sessions.codec import decode_message
from context_compression.sessions.cuts import read_cut
from context_compression.sessions.formats import read_stored
from context_compression.sessions.log import Node, SessionLog, Step
from context_compression.sessions.offloads import with_text_restored
from context_compression.sessions.prompts import matches_key
from context_compression.sessions.references import holder_of
from context_compression.sessions.restore import Losses, archived_messages, gap, restore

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
        self._step_cuts: dict[int, Cut] = {}
        self.lost_archives: list[ArchiveError] = []
        """Known once a message has been looked for in the archives."""
        self._decoded: dict[str, BaseMessage] = {}

    def step(self, number: int) -> Step:
        if not 1 <= number <= len(self.log.steps):
            raise LookupError(f"Session {self.log.id} has steps 1 to {len(self.log.steps)}, not {number}.")
        return self.log.steps[number - 1]

    def cut(self, step: Step) -> Cut:
        if step.number not in self._step_cuts:
            cut = self._stored_cut(step.cut)
            self._step_cuts[step.number] = cut if self._suits(cut, step) else cut.summary_alone()
        return self._step_cuts[step.number]

    def read(self, path: str) -> str:
        """A stored text that the session points to."""
        return read_stored(holder_of(self.workspace, path), path)

    def shown(self, step: Step) -> list[Shown]:
        """The messages after the summary, if there is one. This much is known even where their text is not."""
        cut = self.cut(step)
        return [Shown(node, cut.edits.get(node.index)) for node in self.log.path(step.head, cut.first_shown)]

    def message(self, node: Node) -> BaseMessage | None:
        """A message as graph state held it, or None if it was not recorded."""
        if node.record is None:
            archive = self._archives.get(node.chain)
            return archive.messages[node.index - archive.start] if archive else None
        if node.chain not in self._decoded:
            name = f"Message {node.index + 1}"
            message = self._decode(node.record, name)
            if fingerprint(message, node.parent) != node.chain:
                raise ArchiveError(f"{name} of session {self.log.id} is corrupt: it does not match its hash.")
            self._decoded[node.chain] = message
        return self._decoded[node.chain]

    def archive_of(self, node: Node) -> str | None:
        archive = self._archives.get(node.chain)
        return archive.path if archive else None

    def original(self, node: Node) -> BaseMessage | None:
        """A message as it was before any layer, or None if it was not recorded."""
        message = self.message(node)
        if message is None or node.offloaded is None:
            return message
        return with_text_restored(message, self.read(node.offloaded))

    def system(self, step: Step) -> list[BaseMessage]:
        prompt = self._prompt(step)
        system = [self._decode(record, "The system prompt") for record in prompt["system"]]
        if not matches_key(step.prompt, system, prompt["tools"]):
            raise ArchiveError(f"A prompt of session {self.log.id} is corrupt: it does not match its hash.")
        return system

    def tools(self, step: Step) -> list[dict[str, Any]]:
        return list(self._prompt(step)["tools"])

    def request(self, step: Step) -> list[BaseMessage]:
        """Exactly the messages that were sent, the system prompt first."""
        cut = self.cut(step)
        history = History(_NOT_COUNTING, "")
        nodes = self._logged(step.head, cut.first_shown, step.length, f"step {step.number}")
        self._require_text(nodes, f"step {step.number}")
        history.restart_at(cut.first_shown, nodes[0].parent if nodes else step.head)
        for node in nodes:
            history.append(self.message(node))  # type: ignore[arg-type]  # checked above
        return self.system(step) + View(history, cut).render()[0]

    def history(self, losses: Losses | None = None) -> list[BaseMessage]:
        """The originals after the system prompt, on the branch run last.

        If `losses` are allowed, it stops at the first unrecorded message, and goes past lost files.
        """
        if not self.log.steps:
            raise NotRecordedError(f"Session {self.log.id} has logged no model call yet.")
        last, losses = self.log.steps[-1], losses or Losses(allowed=False)
        start, inherited = self._inherited(losses)
        nodes = self._logged(self.log.head, start, last.length + bool(last.reply), "the history")
        known = [node for node in nodes if self.message(node) is not None]
        if not (losses.allowed and (known or inherited)):
            self._require_text(nodes, "the history")
        own: list[BaseMessage] = []
        for is_known, run in groupby(nodes, lambda node: self.message(node) is not None):
            if is_known:
                own += filter(None, (self._original_or_preview(node, losses) for node in run))
                continue
            for error in self.lost_archives:
                losses.add(error)
            if not (self.lost_archives and known and next(run).index < known[-1].index):
                break
            own.append(gap())
        return restore(self.workspace, inherited, losses) + own

    def _original_or_preview(self, node: Node, losses: Losses) -> BaseMessage | None:
        try:
            return self.original(node)
        except ArchiveError as error:
            losses.add(error)
            return self.message(node)

    def _inherited(self, losses: Losses) -> tuple[int, list[BaseMessage]]:
        """The messages before the first that was logged, which another thread archived, and where they end."""
        first = next(iter(self.log.path(self.log.head)), None)
        if first is None or first.index == 0 or not (archive := self.log.inherited_archive(first)):
            return 0, []
        messages = archived_messages(lambda path: holder_of(self.workspace, path), archive, losses, set())
        # The archives may go on past the first logged message, and a gap is shorter than what it stands for.
        logged = self.message(first) if losses.causes else None
        return first.index, list(takewhile(lambda message: message != logged, messages[: first.index]))

    def _logged(self, head: str, start: int, end: int, what: str) -> list[Node]:
        nodes = self.log.path(head, start)
        if len(nodes) < end - start or (nodes and nodes[0].index != start):
            raise ArchiveError(f"The log of session {self.log.id} has lost some messages of {what}.")
        return nodes

    def _require_text(self, nodes: list[Node], what: str) -> None:
        if missing := sum(self.message(node) is None for node in nodes):
            if self.lost_archives and self._was_archived(nodes):
                raise self.lost_archives[0]
            raise NotRecordedError(
                f"{missing} of the {len(nodes)} messages of {what} were never archived, so their text was not "
                'recorded. Run the agent with record="all" to keep every step.'
            )

    def _was_archived(self, nodes: list[Node]) -> bool:
        first = next(node for node in nodes if self.message(node) is None)
        return first.index < self.cut(self.log.steps[-1]).first_shown

    def _decode(self, record: dict[str, Any], name: str) -> BaseMessage:
        try:
            return decode_message(record)
        except Exception as error:  # an artifact's own class may raise anything
            raise ArchiveError(f"{name} of session {self.log.id} is corrupt: {error!r}.") from None

    def _stored_cut(self, path: str | None) -> Cut:
        if path is not None and path not in self._cuts:
            holder = holder_of(self.workspace, path)
            cut = read_cut(holder, path)
            # The middleware opens no file of another thread, so it had only what the state held.
            self._cuts[path] = cut if holder is self.workspace else cut.summary_alone()
        return self._cuts[path]

    def _suits(self, cut: Cut, step: Step) -> bool:
        if step.cut is None or cut.upto == step.length:
            return step.cut is None or cut.chain == step.head
        after = self.log.path(step.head, cut.upto)
        return bool(after) and (after[0].index > cut.upto or after[0].parent == cut.chain)

    def _prompt(self, step: Step) -> dict[str, Any]:
        if step.prompt not in self.log.prompts:
            raise ArchiveError(f"The log of session {self.log.id} has lost the prompt of step {step.number}.")
        return self.log.prompts[step.prompt]

    @cached_property
    def _archives(self) -> dict[str, Archive]:
        """The archive that holds each message. One that is damaged costs only its own messages."""
        archives: dict[str, Archive] = {}
        waiting, seen = self._archives_named(), set()
        while waiting:
            if (path := waiting.pop()) in seen:
                continue
            seen.add(path)
            try:
                archive = read_archive(holder_of(self.workspace, path), path)
            except ArchiveError as error:
                self.lost_archives.append(error)
                continue
            waiting += filter(None, [archive.previous])
            for node in self.log.path(archive.chain, archive.start):
                archives.setdefault(node.chain, archive)
        return archives

    def _archives_named(self) -> list[str]:
        """A summary that was reused from a retry or another session is in a cut, but in no `edit` record."""
        paths = [edit["archive"] for edit in self.log.edits if edit.get("archive")]
        edited = {edit.get("cut") for edit in self.log.edits}
        for path in dict.fromkeys(step.cut for step in self.log.steps if step.cut not in edited):
            try:
                if summary := self._stored_cut(path).summary:
                    paths.append(summary.archive)
            except ArchiveError as error:
                self.lost_archives.append(error)
        return paths
