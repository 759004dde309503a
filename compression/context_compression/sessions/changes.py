"""What compression changed just before a step."""

from __future__ import annotations

from dataclasses import dataclass

from context_compression.core.cut import Cut, Edit
from context_compression.core.edits import apply_edit
from context_compression.core.text import strings_in
from context_compression.sessions.log import Node, Step
from context_compression.sessions.plain import label, plain_text
from context_compression.sessions.reader import Session


@dataclass(frozen=True)
class Change:
    """One text before and after a cut."""

    subject: str
    action: str
    """One of offloaded, shortened, recalled, archived and rewritten."""
    before: str | None
    """None if the text was not recorded; likewise `after`."""
    after: str | None
    paths: tuple[str, ...] = ()


def changes(session: Session, step: Step) -> list[Change]:
    old, new = _cut_before(session, step), session.cut(step)
    found = []
    for node in session.log.path(step.head, old.first_shown):
        was, now = old.edits.get(node.index), new.edits.get(node.index)
        if node.offloaded and node.step == step.number:
            whole, preview = session.read(node.offloaded), shown_text(session, node, None)
            found.append(Change(label(node), "offloaded", whole, preview, (node.offloaded,)))
        if new.summary and node.index < new.first_shown:
            found.append(Change(label(node), "archived", shown_text(session, node, was), "", (new.summary.archive,)))
        elif now and was != now:
            before, after = shown_text(session, node, was), shown_text(session, node, now)
            action = "recalled" if now.recalled and not now.paths else "shortened"
            found.append(Change(label(node), action, before, after, now.paths))
    for subject, before, after in (
        ("the summary", summary_text(old), summary_text(new)),
        ("the names", old.ledger.text, new.ledger.text),
    ):
        if before != after:
            found.append(Change(subject, "rewritten", before, after))
    return found


def shown_text(session: Session, node: Node, edit: Edit | None) -> str | None:
    """A message under an edit. Of one that was not recorded, only the edit's replacements are known."""
    if (message := session.message(node)) is not None:
        return plain_text(apply_edit(message, edit) if edit else message)
    return "\n".join(strings_in([edit.text, edit.args])) if edit else None


def summary_text(cut: Cut) -> str:
    return cut.sent_summary.text if cut.sent_summary else ""


def _cut_before(session: Session, step: Step) -> Cut:
    """The cut of the last earlier step on the same branch."""
    branch = {node.chain for node in session.log.path(step.head)}
    earlier = (other for other in reversed(session.log.steps[: step.number - 1]) if other.head in branch)
    return next(map(session.cut, earlier), Cut())
