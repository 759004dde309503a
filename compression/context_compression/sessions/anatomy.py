"""What a request is made of, in tokens. It needs the log and the cuts, but no message's text."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from context_compression.core.messages import MESSAGE_TOKENS
from context_compression.sessions.log import Node, Step
from context_compression.sessions.reader import Session

_KINDS = {"assistant": "assistant", "system": "system", "developer": "system"}


class _Part(NamedTuple):
    """A stretch of a request that a provider's cache keeps or loses whole."""

    identity: object
    tokens: dict[str, int]


def composition(session: Session, step: Step) -> dict[str, int]:
    """Tokens by kind: system, schemas, summary, names, user, assistant and `tool:<name>`. Empty kinds are left out."""
    total: Counter[str] = Counter()
    for part in _parts(session, step):
        total.update(part.tokens)
    return dict(+total)


def cached_tokens(session: Session) -> list[int]:
    """For each step, the tokens of the leading part that is identical to the last accepted request."""
    cached: list[int] = []
    last: Step | None = None
    for step in session.log.steps:
        cached.append(_shared_tokens(session, last, step) if last else 0)
        last = last if step.error else step
    return cached


def _shared_tokens(session: Session, before: Step, after: Step) -> int:
    head = session.log.nodes.get(before.head)
    if head and (before.prompt, before.cut) == (after.prompt, after.cut):
        added = session.log.path(after.head, head.index)
        if added and added[0] is head:
            return min(before.tokens, after.tokens)
    tokens = 0
    for old, new in zip(_parts(session, before), _parts(session, after), strict=False):
        if old.identity != new.identity:
            break
        tokens += sum(new.tokens.values())
    return tokens


def _parts(session: Session, step: Step) -> list[_Part]:
    cut = session.cut(step)
    ledger = cut.ledger
    parts = [_Part(step.prompt, {"system": step.system_tokens, "schemas": step.schema_tokens})]
    for shown in session.shown(step):
        names = ledger.text if ledger.at == shown.node.index else ""
        tokens = {_kind(shown.node): shown.tokens, "names": ledger.tokens + MESSAGE_TOKENS if names else 0}
        parts.append(_Part((shown.node.chain, shown.edit, names), tokens))
    # The messages that compression itself made are not logged, so they are what remains.
    rest = max(step.tokens - sum(sum(part.tokens.values()) for part in parts), 0)
    if cut.sent_summary is None:
        return [*parts, _Part(None, {"assistant": rest})] if rest else parts
    names = ledger.text if ledger.at is None else ""
    listed = min(ledger.tokens, rest) if names else 0
    parts.insert(1, _Part((cut.sent_summary.text, names), {"summary": rest - listed, "names": listed}))
    return parts


def _kind(node: Node) -> str:
    return f"tool:{node.tool or 'unknown'}" if node.role == "tool" else _KINDS.get(node.role, "user")
