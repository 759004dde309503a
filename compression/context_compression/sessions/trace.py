"""Following a string through a session: where it came in, when it left the context, and where it is now."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from context_compression.core.text import one_line
from context_compression.errors import ArchiveError
from context_compression.sessions.changes import shown_text, summary_text
from context_compression.sessions.file_origins import Stored
from context_compression.sessions.log import Node, Step
from context_compression.sessions.plain import label, plain_text
from context_compression.sessions.reader import Session
from context_compression.sessions.request_tree import RequestTree
from context_compression.sessions.spans import Span, find_spans

_CONTEXT_CHARS = 60


@dataclass(frozen=True)
class Match:
    """A message that held the string."""

    subject: str
    excerpt: str
    entered: int
    """The step that it was first sent to, or was the reply of."""
    left: int | None = None
    """The first step that had it neither from this message nor in the summary. None if none did."""
    layer: str | None = None
    path: str | None = None
    """Where it is stored."""
    last_branch: bool = True


@dataclass(frozen=True)
class Trace:
    """All that a session shows of one string."""

    spans: list[Span]
    stored: list[Stored]
    """The files that hold the string."""
    matches: list[Match]
    visible_in: list[str]
    """The parts of the last request that are known to hold the string."""
    unsearched: int
    """How many messages were not recorded, or only in part."""
    problems: list[str]
    """The damage that kept other text from being searched."""


def trace(session: Session, text: str, *, ignore_case: bool = False) -> Trace:
    if not text:
        raise ValueError("The text to look for is empty.")
    tree = RequestTree(session)
    search = _Search(session, tree, re.compile(re.escape(text), re.IGNORECASE if ignore_case else 0))
    stored = [file for file in tree.stored.files.values() if search.is_stored_in(file.path)]
    matches = sorted(search.matches(), key=lambda match: match.entered)
    visible_in = []
    with search.going_on():
        visible_in = search.visible_in(session.log.steps[-1]) if session.log.steps else []
    unsearched = sum(not tree.items.values[item].recorded for item in tree.originals.values())
    problems = [*tree.problems, *(sent.problem for sent in tree.requests if sent.problem), *search.problems]
    return Trace(find_spans(tree, search.pattern), stored, matches, visible_in, unsearched, [*dict.fromkeys(problems)])


class _Search:
    """Looks for a pattern in messages and stored files."""

    def __init__(self, session: Session, tree: RequestTree, pattern: re.Pattern[str]) -> None:
        self.session, self.tree, self.pattern = session, tree, pattern
        self.problems: list[str] = []

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """A damaged file costs only its own text."""
        try:
            yield
        except ArchiveError as error:
            self.problems.append(str(error))

    def is_stored_in(self, path: str) -> bool:
        tree = self.tree
        if path in tree.stored.archives:
            items = (tree.items.values[tree.originals[node.chain]] for node in tree.stored.archives[path].nodes)
            return any(self._in(tree.texts.values[part.text]) for item in items for part in item.parts)
        with self.going_on():
            return path not in tree.stored.lost_archives and bool(self._in(self.session.read(path)))
        return False

    def matches(self) -> Iterator[Match]:
        """Each message is followed along the latest branch that has it."""
        log = self.session.log
        seen: set[str] = set()
        for tip in reversed(log.steps):
            if (tip.reply or tip.head) in seen:
                continue
            branch = {node.chain: node for node in log.path(tip.reply or tip.head)}
            steps = [sent.step for sent in self.tree.requests if sent.step.head in branch and not sent.problem]
            cuts = [step for at, step in enumerate(steps) if step.cut and (not at or step.cut != steps[at - 1].cut)]
            for chain, node in branch.items():
                with self.going_on():
                    if chain not in seen and (match := self._follow(node, [s for s in cuts if s.length > node.index])):
                        yield replace(match, last_branch=tip is log.steps[-1])
            seen.update(branch)

    def visible_in(self, step: Step) -> list[str]:
        session, cut = self.session, self.session.cut(step)
        parts = [
            ("the system prompt", "\n".join(map(plain_text, session.system(step)))),
            ("the summary", summary_text(cut)),
            ("the names", cut.ledger.text),
            *((label(shown.node), shown_text(session, shown.node, shown.edit)) for shown in session.shown(step)),
        ]
        return [name for name, text in parts if self._in(text)]

    def _follow(self, node: Node, cuts: list[Step]) -> Match | None:
        path, found = next(((path, hit) for path, text in self._texts(node, cuts) if (hit := self._in(text))), _NOTHING)
        if found is None:
            return None
        around = found.string[max(found.start() - _CONTEXT_CHARS, 0) : found.end() + _CONTEXT_CHARS]
        match = Match(label(node), one_line(around, 4 * _CONTEXT_CHARS), node.step)
        if path and path == node.offloaded and not self._in(shown_text(self.session, node, None)):
            return replace(match, left=node.step, layer="offload", path=path)
        step = next((step for step in cuts if not self._keeps(step, node)), None)
        if step is None:
            return match
        stored = path or self.session.archive_of(node)
        return replace(match, left=step.number, layer=self._layer(step, node), path=stored)

    def _texts(self, node: Node, cuts: list[Step]) -> Iterator[tuple[str | None, str]]:
        """The files that a message's parts went to, then the message."""
        edits = filter(None, (self.session.cut(step).edits.get(node.index) for step in cuts))
        for path in dict.fromkeys([node.offloaded, *(path for edit in edits for path in edit.paths)]):
            if path:
                with self.going_on():
                    yield path, self.session.read(path)
        if (message := self.session.original(node)) is not None:
            yield None, plain_text(message)

    def _keeps(self, step: Step, node: Node) -> bool:
        cut = self.session.cut(step)
        if node.index < cut.first_shown:
            return bool(self._in(summary_text(cut)))
        edit = cut.edits.get(node.index)
        return edit is None or bool(self._in(shown_text(self.session, node, edit)))

    def _layer(self, step: Step, node: Node) -> str:
        cut = self.session.cut(step)
        if node.index < cut.first_shown:
            return "summary" if cut.sent_summary else "window"
        edits = (edit for edit in reversed(self.session.log.edits) if edit["step"] <= step.number)
        return next((edit["layer"] for edit in edits if node.index in edit["indices"]), "truncate")

    def _in(self, text: str | None) -> re.Match[str] | None:
        return self.pattern.search(text or "")


_NOTHING = (None, None)
