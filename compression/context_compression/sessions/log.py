"""A session's event log, parsed. It needs no LangChain, so that listing sessions is quick.

Modules that need pydantic are imported on use, since every command imports this one, even for `--help`.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from context_compression.errors import ArchiveError
from context_compression.sessions.events import EVENT_FORMAT, EVENTS, log_lines, log_path, session_of_log
from context_compression.sessions.formats import NewerFormatError, check_format, read_record, read_stored
from context_compression.sessions.references import holder_of
from workspace_fs import Workspace

_CUT_NAME = re.compile(r"/(?P<serial>\d{1,9})-\d+-(?P<chain>\w*)-")  # as `cut_file` names it


@dataclass
class Node:
    """A logged message. Messages form a tree, since a conversation can fork."""

    chain: str
    parent: str
    index: int
    step: int
    """The step that it was first sent to, or that it was the reply of."""
    role: str
    tokens: int
    uncompressed: int
    """The tokens of the conversation up to and with it, had nothing been offloaded."""
    id: str | None = None
    calls: list[dict[str, Any]] = field(default_factory=list)
    tool: str | None = None
    """For a result: the tool that gave it."""
    status: str | None = None
    offloaded: str | None = None
    record: dict[str, Any] | None = None
    """The message itself, under `record="all"`."""
    said: str | None = None
    """The user's or the assistant's words, under `user_separator`."""


@dataclass
class Step:
    """One model call, accepted or not. Steps count from 1."""

    number: int
    time: float
    model: str
    agent: str | None
    window: int
    trigger: int | None
    tokens: int
    system_tokens: int
    schema_tokens: int
    uncompressed: int
    exact: bool
    length: int
    """How many messages the history had."""
    head: str
    reply: str | None
    cut: str | None
    prompt: str
    usage: dict[str, Any] | None
    error: str | None
    edits: list[dict[str, Any]]
    """The `edit` records that it was the first to be sent under."""


class SessionLog:
    """The steps, messages and edits of one session, as its log stood when it was read."""

    def __init__(self, workspace: Workspace, session: str) -> None:
        from context_compression.sessions.event_schema import validate_event

        self.workspace, self.id = workspace, session
        self.thread: str | None = None
        self.nodes: dict[str, Node] = {}
        self.steps: list[Step] = []
        self.prompts: dict[str, dict[str, Any]] = {}
        self.edits: list[dict[str, Any]] = []
        self.faults: list[dict[str, Any]] = []
        self.unreadable_lines = 0
        self.started: float | None = None
        self._waiting_edits: list[dict[str, Any]] = []
        self._offloaded_tokens: dict[str, int] = {}
        path = log_path(session)
        for line in log_lines(read_stored(workspace, path)):
            try:
                self._add(validate_event(check_format(json.loads(line), EVENT_FORMAT, path)))
            except NewerFormatError:
                raise
            except (ArchiveError, ValueError, IndexError, RecursionError):
                self.unreadable_lines += 1  # torn by a crash, or being written right now

    @property
    def tokens_saved(self) -> int:
        return sum(max(step.uncompressed - step.tokens, 0) for step in self.steps if not step.error)

    @property
    def compressions(self) -> Counter[str]:
        return Counter(edit["layer"] for edit in self.edits)

    @property
    def head(self) -> str:
        """The end of the branch that was run last."""
        return (self.steps[-1].reply or self.steps[-1].head) if self.steps else ""

    @property
    def has_gaps(self) -> bool:
        """Whether records that others depend on are missing."""
        orphans = (node for node in self.nodes.values() if node.index and node.parent not in self.nodes)
        return not all(map(self.inherited_archive, orphans)) or any(
            step.prompt not in self.prompts or (step.length and (step.reply or step.head) not in self.nodes)
            for step in self.steps
        )

    @property
    def named_paths(self) -> set[str]:
        """The stored files that the log points to."""
        paths = {node.offloaded for node in self.nodes.values()} | {step.cut for step in self.steps}
        for edit in self.edits:
            paths |= {edit.get("cut"), *edit["paths"]}
        return set(filter(None, paths))

    def inherited_archive(self, node: Node) -> str | None:
        """The archive of all that came before `node`, if it arrived in a state that was pruned on another thread."""
        match self.summary_in(self.steps[node.step - 1].cut if node.step <= len(self.steps) else None):
            case {"covers": int(covers), "archive": str(archive)} if covers >= node.index:
                return archive
        return None

    def summary_in(self, cut: str | None) -> Any:
        """The summary of a stored cut as plain JSON, if it has one."""
        from context_compression.core.cut import CUT_FORMAT

        try:
            return read_record(holder_of(self.workspace, cut), cut, CUT_FORMAT).get("summary") if cut else None
        except ArchiveError:  # `verify` names the damage
            return None

    def path(self, head: str, start: int = 0) -> list[Node]:
        """The messages from index `start` up to and with `head`, as far back as they were logged."""
        nodes: list[Node] = []
        node = self.nodes.get(head)
        while node and node.index >= start and (not nodes or node.index < nodes[-1].index):
            nodes.append(node)
            node = self.nodes.get(node.parent)
        return nodes[::-1]

    def _add(self, record: dict[str, Any]) -> None:
        self.started = self.started or record["time"]
        match record["type"]:
            case "messages":
                self._add_messages(record)
            case "call":
                self._add_call(record)
            case "prompt":
                self.prompts[record["key"]] = record
            case "edit":
                if "call" in record:
                    self._offloaded_tokens[record["paths"][0]] = record["tokens_before"]
                self.edits.append({**record, "step": len(self.steps) + 1})
                self._waiting_edits.append(self.edits[-1])
            case "fault":
                self.faults.append({**record, "step": len(self.steps) + 1})

    def _add_messages(self, record: dict[str, Any]) -> None:
        parent = record["after"]
        for index, item in enumerate(record["messages"], record["start"]):
            before = self.nodes.get(parent)
            tokens = self._offloaded_tokens.get(item.get("offloaded"), item["tokens"])
            node = Node(
                chain=item["chain"],
                parent=parent,
                index=index,
                step=len(self.steps) + 1,
                role=item["role"],
                tokens=item["tokens"],
                uncompressed=tokens + (before.uncompressed if before else 0),
                id=item.get("id"),
                calls=item.get("calls", []),
                tool=self._tool_of(item["call"], before) if "call" in item else None,
                status=item.get("status"),
                offloaded=item.get("offloaded"),
            )
            node = self.nodes.setdefault(node.chain, node)
            node.record = node.record or item.get("message")
            node.said = node.said or item.get("said")
            parent = node.chain

    def _tool_of(self, call_id: str, node: Node | None) -> str | None:
        while node and node.role == "tool" and (parent := self.nodes.get(node.parent)) and parent.index < node.index:
            node = parent
        return next((call["tool"] for call in node.calls if call["id"] == call_id), None) if node else None

    def _add_call(self, record: dict[str, Any]) -> None:
        head = self.nodes.get(record["head"])
        fixed = record["system_tokens"] + record["schema_tokens"]
        counts = ("window", "tokens", "system_tokens", "schema_tokens", "length")
        step = Step(
            number=len(self.steps) + 1,
            uncompressed=head.uncompressed + fixed if head else record["tokens"],
            edits=[],
            **{name: record[name] for name in ("time", "model", "exact", "head", "prompt", *counts)},
            **{name: record.setdefault(name, None) for name in ("trigger", "agent", "reply", "cut", "usage", "error")},
        )
        self.steps.append(step)
        self.thread = record.get("thread")
        waiting, self._waiting_edits = self._waiting_edits, []
        for edit in waiting:
            if self._applies(edit, step):
                step.edits.append(edit)
            else:
                edit["step"] += 1
                self._waiting_edits.append(edit)

    def _applies(self, edit: dict[str, Any], step: Step) -> bool:
        """An edit made after a run's last call, as by `compact`, may be followed by a call on another branch."""
        if "call" in edit:
            return any(node.offloaded == edit["paths"][0] for node in self.path(step.head))
        if not edit.get("cut") or edit["cut"] == step.cut:
            return True
        made, used = _CUT_NAME.search(edit["cut"]), _CUT_NAME.search(step.cut or "")
        if not (made and used and int(used["serial"]) > int(made["serial"])):
            return False
        return any(made["chain"] in (node.parent, node.chain) for node in self.path(step.head))


@dataclass(frozen=True)
class Listed:
    """A session, known by its log's name alone."""

    workspace: Workspace
    id: str
    modified: float


def listed_sessions(workspace: Workspace, thread: str | None = None) -> list[Listed]:
    """The sessions of one thread or of all, the one last written first."""
    found = [
        Listed(area, session_of_log(file.path), file.modified)
        for area in (workspace.areas() if thread is None else [workspace.for_thread(thread)])
        for file in area.list(EVENTS)
        if file.path.endswith(".jsonl")
    ]
    return sorted(found, key=lambda listed: (-listed.modified, listed.id))


def readable_logs(area: Workspace) -> Iterator[SessionLog]:
    for file in area.list(EVENTS):
        with suppress(ArchiveError):
            yield SessionLog(area, session_of_log(file.path))


def find_session(workspace: Workspace, name: str) -> SessionLog:
    listed = find_listed(workspace, name)
    return SessionLog(listed.workspace, listed.id)


def find_listed(workspace: Workspace, name: str) -> Listed:
    """The session with this id, or the `latest`, or the latest of this thread, or the only one that starts with it."""
    if name != "latest" and (of_thread := listed_sessions(workspace, name)):
        return of_thread[0]
    sessions = listed_sessions(workspace)
    matches = sessions[:1] if name == "latest" else [s for s in sessions if name and s.id.startswith(name)]
    if not matches:
        nor = f" that starts with {name!r}, nor such a thread"
        raise LookupError(f"{workspace.location} has no session{nor if sessions else 's'}.")
    # One id is in two areas when a pruned state was carried to another thread.
    if len({listed.id for listed in matches}) > 1:
        some = ", ".join(listed.id for listed in matches[:5])
        raise LookupError(f"{name!r} starts {len(matches)} session ids, such as {some}. Give more of it.")
    return matches[0]
