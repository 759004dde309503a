"""A hit, cut down for showing."""

from dataclasses import replace

from workspace_fs.paging import Excerpt, find_excerpts
from workspace_fs.search.query import Hit
from workspace_fs.search.terms import positions_of, query_terms

_WIDTH = 300
_LEAD = 60


def narrowed(hit: Hit, query: str) -> Hit:
    """The part that holds the query as written, or else most of its terms, with that part's position."""
    excerpt = next(iter(find_excerpts(hit.text, query.strip(), limit=1, width=_WIDTH)), None) or _densest(
        hit.text, query
    )
    start_char = excerpt.start_char + (0 if excerpt.offset else hit.start_char)
    return replace(hit, offset=hit.offset + excerpt.offset, start_char=start_char, text=excerpt.text)


def _densest(text: str, query: str) -> Excerpt:
    words = positions_of(set(query_terms(query)), text)

    def terms_from(start: int) -> int:
        return len({term for at, terms in words if start <= at < start + _WIDTH - _LEAD for term in terms})

    start = max(0, min(max((at for at, _ in words), key=terms_from, default=0) - _LEAD, len(text) - _WIDTH))
    return Excerpt(text.count("\n", 0, start), start - text.rfind("\n", 0, start) - 1, text[start : start + _WIDTH])


def origin(hit: Hit) -> str:
    """Who did what, such as "step 4, agent coder, edit_file changed src/a.py"."""
    deed = " ".join(filter(None, (hit.tool, hit.action, hit.subject))) or hit.role
    parts = (
        hit.step and f"step {hit.step}",
        hit.agent and f"agent {hit.agent}",
        deed,
        hit.duplicates and f"{hit.duplicates} more like it",
    )
    return " ".join(", ".join(part for part in parts if part).split())
