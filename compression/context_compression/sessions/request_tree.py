"""Every request of a session as a tree, in which requests share the messages that they begin with."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from context_compression.core.cut import Cut, Ledger, Summary
from context_compression.core.history import History
from context_compression.core.tokens import TokenCounter
from context_compression.core.view import View
from context_compression.errors import ArchiveError
from context_compression.sessions.anatomy import composition
from context_compression.sessions.file_origins import FileOrigins
from context_compression.sessions.items import Item, Part, Table, call_parts, parts_of
from context_compression.sessions.log import Node, Step
from context_compression.sessions.plain import label
from context_compression.sessions.reader import Session
from context_compression.sessions.summary_sections import sections_of

ROOT = -1
_SHORT_PATH = 32


@dataclass
class Sent:
    """One step's request, as numbers in the tables of its tree."""

    step: Step
    earlier: int | None
    """The step that it carries on from. After a fork, that is not the one before."""
    history: int
    """The last link of its conversation, as graph state held it."""
    reply: int | None
    kinds: dict[str, int]
    link: int = ROOT
    """The last link of its messages."""
    prompt: list[int] = field(default_factory=list)
    """The items of the system prompt and the tool schemas."""
    problem: str | None = None


class RequestTree:
    """Messages pass through the same `View` as in a run, so whoever reads the tree knows none of its rules."""

    def __init__(self, session: Session) -> None:
        self.texts: Table[str] = Table()
        self.items: Table[Item] = Table()
        self.links: Table[tuple[int, int]] = Table()
        """Each is the link before it and an item."""
        self.problems: dict[str, None] = {}
        self.stored = FileOrigins(session)
        self._session = session
        self._messages: dict[str, BaseMessage | None] = {}
        self._prompts: dict[str, list[int]] = {}
        self.originals = {chain: self.items.add(self._whole(node)) for chain, node in session.log.nodes.items()}
        """The item of each logged message, before any cut."""
        self._start(Cut())
        self.requests = list(self._requests())

    def items_before(self, link: int) -> Iterator[int]:
        """The items that lead to a link, newest first."""
        while link != ROOT:
            link, item = self.links.values[link]
            yield item

    def _requests(self) -> Iterator[Sent]:
        log = self._session.log
        histories: dict[str, int] = {}
        for chain, node in log.nodes.items():
            histories[chain] = self.links.add((histories.get(node.parent, ROOT), self.originals[chain]))
        by_head: dict[str, int] = {}
        for step in log.steps:
            earlier = next((by_head[node.chain] for node in log.path(step.head)[::-1] if node.chain in by_head), None)
            by_head[step.head] = step.number
            reply = self.originals.get(step.reply or "")
            sent = Sent(step, earlier, histories.get(step.head, ROOT), reply, {"unknown": step.tokens})
            try:
                sent.kinds = composition(self._session, step)
                sent.link = self._last_link(step, sent.kinds)
                sent.prompt = self._prompt(step)
            except ArchiveError as error:
                sent.problem = str(error)
            yield sent

    def _last_link(self, step: Step, kinds: dict[str, int]) -> int:
        messages = self._rendered(step)
        same = sum(takewhile(bool, (new is old for new, (old, _) in zip(messages, self._linked, strict=False))))
        del self._linked[same:]
        link = self._linked[-1][1] if self._linked else ROOT
        for message in messages[same:]:
            for item in self._shown(message, kinds):
                link = self.links.add((link, self.items.add(item)))
            self._linked.append((message, link))
        return link

    def _prompt(self, step: Step) -> list[int]:
        if step.prompt not in self._prompts:
            system = [part for message in self._session.system(step) for part in parts_of(message)]
            schemas = [("", json.dumps(tool, indent=2, ensure_ascii=False)) for tool in self._session.tools(step)]
            items = [
                Item("system", "the system prompt", self._parts(system), step.system_tokens),
                Item("schemas", "the tool schemas", self._parts(schemas), step.schema_tokens),
            ]
            self._prompts[step.prompt] = [self.items.add(item) for item in items if item.parts]
        return self._prompts[step.prompt]

    def _whole(self, node: Node) -> Item:
        message = self._message(node)
        parent = self._session.log.nodes.get(node.parent)
        calls = node.calls or (parent.calls if parent and node.role == "tool" and len(parent.calls) == 1 else [])
        subjects = (
            f"{call['tool'] if node.calls else ''} {_short(str(call.get('path') or ''))}".strip() for call in calls
        )
        return Item(
            kind=f"tool:{node.tool or 'unknown'}" if node.role == "tool" else node.role,
            name=label(node),
            parts=self._parts(parts_of(message) if message else self._moved_later(node), [node.offloaded]),
            tokens=node.tokens,
            position=node.index + 1,
            step=node.step,
            subject=", ".join(subjects),
            recorded=message is not None,
            failed=node.status == "error",
            offloaded=node.offloaded,
        )

    def _moved_later(self, node: Node, moved: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
        """A message that was not recorded had all that a later cut took out of it."""
        for path in self.stored.taken_from.get(node.chain, ()):
            if path not in moved:
                with suppress(ArchiveError):  # named when the file itself is read
                    yield "a part that was stored later", self._session.read(path)

    def _start(self, cut: Cut) -> None:
        history = History(TokenCounter(lambda _: 0, exact=False), "")
        history.restart_at(cut.first_shown, "")
        self._cut = cut
        # The list of names is an item of its own, and no part of the message that carries it.
        self._view = View(history, cut.model_copy(update={"ledger": Ledger()}))
        self._nodes: list[Node] = []
        self._linked: list[tuple[BaseMessage, int]] = []

    def _rendered(self, step: Step) -> list[BaseMessage]:
        cut = self._session.cut(step)
        nodes = self._session.log.path(step.head, cut.first_shown)
        if not (nodes[0].index == cut.first_shown if nodes else cut.summary and cut.summary.chain == step.head):
            raise ArchiveError("The log has lost some messages of this request.")
        if cut is not self._cut or nodes[: len(self._nodes)] != self._nodes:
            self._start(cut)
        for node in nodes[len(self._nodes) :]:
            message = self._message(node) or (HumanMessage if node.role == "user" else AIMessage)("")
            # The id leads from a rendered message back to its node.
            self._view.history.append(message.model_copy(update={"id": node.chain}))
        self._nodes = nodes
        return self._view.render()[0]

    def _shown(self, message: BaseMessage, kinds: dict[str, int]) -> list[Item]:
        if node := self._session.log.nodes.get(message.id or ""):
            return [self._through_cut(node, message), *self._names(node.index, kinds)]
        if self._cut.sent_summary and not self._linked:
            return [self._summary(self._cut.sent_summary, message, kinds), *self._names(None, kinds)]
        if isinstance(message, ToolMessage) and not all(self._message(node) for node in self._nodes):
            return []  # the call may well have had a result, which was not recorded
        return [Item("filler", "a turn that keeps the request valid", self._parts(parts_of(message)))]

    def _summary(self, summary: Summary, message: BaseMessage, kinds: dict[str, int]) -> Item:
        sections = [
            Part(about.label, self.texts.add(text), about.form, about.source) for about, text in sections_of(summary)
        ]
        attachments = self._parts(parts_of(message))[1:] if summary.attachments.blocks else ()
        return Item(
            kind="summary",
            name="the summary",
            parts=(*sections, *attachments),
            tokens=kinds.get("summary", 0),
            subject=f"in place of messages 1–{summary.covers}",
            paths=(summary.archive, *summary.notebook.paths),
            covers=summary.covers,
        )

    def _names(self, after: int | None, kinds: dict[str, int]) -> list[Item]:
        """The list of names, if it follows the message at this index, or with None, the summary."""
        ledger = self._cut.ledger
        if not ledger.text or ledger.at != after:
            return []
        subject = f"added to {'the summary' if after is None else f'message {after + 1}'}"
        part = Part("", self.texts.add(ledger.text), "names")
        return [Item("names", "the list of names", (part,), kinds.get("names", 0), subject=subject)]

    def _through_cut(self, node: Node, message: BaseMessage) -> Item:
        original, edit = self.originals[node.chain], self._cut.edits.get(node.index)
        whole, parts = self.items.values[original], list(parts_of(message))
        if edit is None:
            # A view drops the calls whose screenshots have gone, with no edit of the reply.
            return whole._replace(parts=self._parts(parts, [node.offloaded])) if whole.recorded else whole
        if not whole.recorded:
            for at, call in enumerate(node.calls):
                parts += call_parts(call["tool"], edit.args[at]) if at in edit.args else []
            parts += self._moved_later(node, edit.paths) if edit.text is None else []
        return whole._replace(
            parts=self._parts(parts, [node.offloaded, *edit.paths]),
            tokens=edit.tokens,
            recorded=whole.recorded or (node.role == "tool" and edit.text is not None),
            paths=edit.paths,
            original=original,
        )

    def _message(self, node: Node) -> BaseMessage | None:
        if node.chain not in self._messages:
            try:
                self._messages[node.chain] = self._session.message(node)
            except ArchiveError as error:
                self._messages[node.chain] = self.problems[str(error)] = None
        return self._messages[node.chain]

    def _parts(self, parts: Iterable[tuple[str, str]], paths: Iterable[str | None] = ()) -> tuple[Part, ...]:
        """A text that names one of its message's own stored files is what stands for that file."""
        names = [path.rpartition("/")[2] for path in paths if path]
        return tuple(
            Part(title, self.texts.add(text), "preview" if any(name in text for name in names) else "whole")
            for title, text in parts
        )


def _short(path: str) -> str:
    """A row has little room, and the end of a path says most."""
    *folders, folder, name = ["", *path.replace("\\", "/").split("/")]
    return f"…/{folder}/{name}" if len(folders) > 2 and len(path) > _SHORT_PATH else path
