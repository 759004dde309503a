"""Every request of a session as a tree, in which requests share the messages that they begin with."""

from __future__ import annotations

import json
from itertools import takewhile

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from context_compression.core.cut import Cut
from context_compression.core.history import History
from context_compression.core.messages import MESSAGE_TOKENS
from context_compression.core.tokens import TokenCounter
from context_compression.core.view import View
from context_compression.errors import ArchiveError
from context_compression.replay.labels import counted
from context_compression.sessions.log import Node, Step
from context_compression.sessions.reader import Session
from context_compression.viewer.items import Item, Table, call_part, parts_of

ROOT = -1


class RequestTree:
    """Messages pass through the same `View` as in a run, so the page knows none of its rules."""

    def __init__(self, session: Session) -> None:
        self.texts: Table[str] = Table()
        self.items: Table[Item] = Table()
        self.links: Table[tuple[int, int]] = Table()
        """Each is the link before it and an item. A request is known by its last link."""
        self.problems: dict[str, None] = {}
        self._session = session
        self._messages: dict[str, BaseMessage | None] = {}
        self._prompts: dict[str, list[int]] = {}
        self._start(Cut())

    def request(self, step: Step, composition: dict[str, int]) -> int:
        """The last link of a step's messages."""
        messages = self._rendered(step)
        same = sum(takewhile(bool, (new is old for new, (old, _) in zip(messages, self._linked, strict=False))))
        del self._linked[same:]
        link = self._linked[-1][1] if self._linked else ROOT
        for message in messages[same:]:
            if (item := self._shown(message, composition)) is not None:
                link = self.links.add((link, item))
            self._linked.append((message, link))
        return link

    def prompt(self, step: Step) -> list[int]:
        """The items of the system prompt and the tool schemas."""
        if step.prompt not in self._prompts:
            system = [part for message in self._session.system(step) for part in parts_of(message)]
            schemas = [("", json.dumps(tool, indent=2, ensure_ascii=False)) for tool in self._session.tools(step)]
            items = [
                Item("system", self._parts(system), step.system_tokens),
                Item("schemas", self._parts(schemas), step.schema_tokens, subject=counted(len(schemas), "tool")),
            ]
            self._prompts[step.prompt] = [self.items.add(item) for item in items if item.parts]
        return self._prompts[step.prompt]

    def whole(self, node: Node) -> Item:
        """A message as graph state held it."""
        message = self._message(node)
        parent = self._session.log.nodes.get(node.parent)
        calls = node.calls or (parent.calls if parent and node.role == "tool" and len(parent.calls) == 1 else [])
        subjects = (" ".join(filter(None, [call["tool"] if node.calls else "", call.get("path")])) for call in calls)
        return Item(
            kind=f"tool:{node.tool or 'unknown'}" if node.role == "tool" else node.role,
            parts=self._parts(list(parts_of(message)) if message else []),
            tokens=node.tokens,
            position=node.index + 1,
            subject=", ".join(subjects),
            recorded=message is not None,
            failed=node.status == "error",
            offloaded=node.offloaded,
        )

    def _start(self, cut: Cut) -> None:
        history = History(TokenCounter(lambda _: 0, exact=False), "")
        history.restart_at(cut.first_shown, "")
        self._view = View(history, cut)
        self._nodes: list[Node] = []
        self._linked: list[tuple[BaseMessage, int]] = []

    def _rendered(self, step: Step) -> list[BaseMessage]:
        cut = self._session.cut(step)
        nodes = self._session.log.path(step.head, cut.first_shown)
        if not (nodes[0].index == cut.first_shown if nodes else cut.summary and cut.summary.chain == step.head):
            raise ArchiveError("The log has lost some messages of this request.")
        if cut is not self._view.cut or nodes[: len(self._nodes)] != self._nodes:
            self._start(cut)
        for node in nodes[len(self._nodes) :]:
            message = self._message(node) or (HumanMessage if node.role == "user" else AIMessage)("")
            # The id leads from a rendered message back to its node.
            self._view.history.append(message.model_copy(update={"id": node.chain}))
        self._nodes = nodes
        return self._view.render()[0]

    def _shown(self, message: BaseMessage, composition: dict[str, int]) -> int | None:
        cut, parts = self._view.cut, list(parts_of(message))
        if node := self._session.log.nodes.get(message.id or ""):
            return self.items.add(self._through_cut(node, parts))
        if cut.sent_summary and not self._linked:
            tokens = composition.get("summary", 0) + (composition.get("names", 0) if cut.ledger.at is None else 0)
            subject = f"in place of messages 1–{cut.first_shown}"
            return self.items.add(Item("summary", self._parts(parts), tokens, subject=subject))
        if isinstance(message, ToolMessage) and not all(self._message(node) for node in self._nodes):
            return None  # the call may well have had a result, which was not recorded
        return self.items.add(Item("filler", self._parts(parts)))

    def _through_cut(self, node: Node, parts: list[tuple[str, str]]) -> Item:
        whole, ledger, edit = self.whole(node), self._view.cut.ledger, self._view.cut.edits.get(node.index)
        names = ledger.tokens + MESSAGE_TOKENS if ledger.text and ledger.at == node.index else 0
        if edit is None:
            return whole._replace(parts=self._parts(parts), tokens=node.tokens + names)
        if not whole.recorded:
            parts += [call_part(call["tool"], edit.args[at]) for at, call in enumerate(node.calls) if at in edit.args]
        return whole._replace(
            parts=self._parts(parts),
            tokens=edit.tokens + names,
            recorded=whole.recorded or (node.role == "tool" and edit.text is not None),
            paths=edit.paths,
            original=self.items.add(whole),
        )

    def _message(self, node: Node) -> BaseMessage | None:
        if node.chain not in self._messages:
            try:
                self._messages[node.chain] = self._session.message(node)
            except ArchiveError as error:
                self._messages[node.chain] = self.problems[str(error)] = None
        return self._messages[node.chain]

    def _parts(self, parts: list[tuple[str, str]]) -> tuple[tuple[str, int], ...]:
        return tuple((label, self.texts.add(text)) for label, text in parts)
