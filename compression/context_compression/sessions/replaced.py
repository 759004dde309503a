"""Which of a thread's sessions a later one has replaced.

A session is named after its first message, so editing that message starts another. So does a subagent, a call on the
side such as for a title, and a window that slides. Ids do not tell these apart: an edit may get a new one.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import NamedTuple

from context_compression.core.text import strings_in
from context_compression.sessions.events import EVENTS
from context_compression.sessions.log import Node, SessionLog, readable_logs
from context_compression.sessions.log_actions import RECALL_TOOLS
from context_compression.sessions.opening import PLACE_AS_ID
from workspace_fs import Workspace

_FACTS = re.compile(r"<user_memory>.*</user_memory>", re.DOTALL)
_WORD = re.compile(r"\w+")


class _ToolUse(NamedTuple):
    """The time from a reply that called tools to the session's next step."""

    start: float
    end: float
    is_answered: bool
    is_on_last_branch: bool


class Outline(NamedTuple):
    """What is needed of one session to place it among its thread's others."""

    began: float
    ran: float
    agent: str | None
    prompt: frozenset[str]
    """The words of its system prompt, and the names of its tools."""
    first_id: str | None
    opened_with: dict[int, int]
    """The places of the user's messages in its first request, by their hashes, if that had a reply in it."""
    places: dict[int, int]
    """The same for its last branch."""
    tool_uses: list[_ToolUse]

    def is_same_agent(self, other: Outline) -> bool:
        """Most agents have no name, and a prompt may hold a date."""
        is_alike = 2 * len(self.prompt & other.prompt) >= len(self.prompt | other.prompt)
        return self.agent == other.agent and (
            is_alike or (self.first_id is not None and self.first_id == other.first_id)
        )

    def continues(self, earlier: Outline) -> bool:
        """Whether it began as the rest of `earlier`, whose oldest messages had been trimmed."""
        return any(earlier.places.get(message, 0) > place for message, place in self.opened_with.items())

    def calls_around(self, other: Outline) -> list[_ToolUse]:
        """A call that was never answered may have been given up for an edit, so it cannot have run the same agent."""
        uses = (use for use in self.tool_uses if use.start <= other.ran <= use.end)
        return [use for use in uses if use.is_answered or not self.is_same_agent(other)]


def outline_of(log: SessionLog) -> Outline:
    """The log must have a step."""
    first, last, branch = log.steps[0], log.steps[-1], log.path(log.head)
    opening, chains = log.path(first.head), {node.chain for node in branch}
    uses = [
        _ToolUse(
            step.time, then.time if then else math.inf, bool(then and then.length > step.length), step.reply in chains
        )
        for step, then in zip_longest(log.steps, log.steps[1:])
        if (reply := log.nodes.get(step.reply or "")) and reply.calls
    ]
    return Outline(
        began=first.time,
        ran=last.time,
        agent=first.agent,
        prompt=_words(log, last.prompt),
        first_id=_own_id(opening[0]) if opening else None,
        opened_with=_places(opening) if any(node.role == "assistant" for node in opening) else {},
        places=_places(branch),
        tool_uses=uses,
    )


def replaced(sessions: Mapping[str, Outline]) -> set[str]:
    """Of one thread. Each agent has one conversation there, the one it ran last, and the subagents that this called."""
    tops: dict[str, Outline] = {}
    callers: dict[str, list[str]] = {}
    busy: list[str] = []
    for name, session in sorted(sessions.items(), key=lambda pair: pair[1].began):
        busy = [top for top in busy if tops[top].tool_uses and tops[top].tool_uses[-1].end >= session.began]
        if uses := [(top, use) for top in busy for use in tops[top].calls_around(session)]:
            callers[name] = [top for top, use in uses if use.is_on_last_branch]
        else:
            tops[name] = session
            busy.append(name)
    kept: dict[str, Outline] = {}
    for name, session in sorted(tops.items(), key=lambda pair: pair[1].ran)[::-1]:
        goes_on = any(later.continues(session) and later.is_same_agent(session) for later in reversed(kept.values()))
        if goes_on or not any(map(session.is_same_agent, kept.values())):
            kept[name] = session
    return (tops.keys() - kept.keys()) | {name for name, them in callers.items() if kept.keys().isdisjoint(them)}


def replaced_paths(area: Workspace) -> set[str]:
    """What only replaced sessions have stored."""
    logs = list(readable_logs(area)) if len(area.list(EVENTS)) > 1 else []
    paths = {log.id: log.named_paths.union(strings_in([edit.get("notes") for edit in log.edits])) for log in logs}
    gone = replaced({log.id: outline_of(log) for log in logs if log.steps})
    in_use = {path for name in paths.keys() - gone for path in paths[name]}
    return {path for name in gone for path in paths[name]} - in_use


def _words(log: SessionLog, key: str) -> frozenset[str]:
    prompt = log.prompts.get(key, {})
    system = _FACTS.sub("", " ".join(strings_in([message.get("content") for message in prompt.get("system", ())])))
    tools = strings_in([_name_of(tool) for tool in prompt.get("tools", ())])
    return frozenset([*_WORD.findall(system), *tools]).difference(RECALL_TOOLS)


def _name_of(tool: dict[str, object]) -> object:
    function = tool.get("function")
    return (function if isinstance(function, dict) else tool).get("name")


def _own_id(node: Node) -> str | None:
    return node.id if node.id and not node.id.startswith(PLACE_AS_ID) else None


def _places(nodes: list[Node]) -> dict[int, int]:
    """Where each of the user's messages first comes."""
    return {
        hash(key): node.index for node in nodes[::-1] if node.role == "user" and (key := node.said or _own_id(node))
    }
