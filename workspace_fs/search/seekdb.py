"""The index in seekdb: its full-text index, which ranks by BM25, and its vector functions."""

from collections.abc import Sequence

from workspace_fs.search.sql import Sql, SqlIndex

_MATCHES = """SELECT digest, MATCH (terms) AGAINST (%s) AS score FROM @search_chunks
    WHERE area = %s AND MATCH (terms) AGAINST (%s)"""


class SeekdbIndex(SqlIndex):
    """One area's index in seekdb."""

    def _stored_terms(self, terms: list[str]) -> str:
        return " ".join(f"x{term}" for term in terms)  # the prefix keeps seekdb from dropping its own stop words

    def _text_scores(self, terms: Sequence[str]) -> Sql:
        wanted = self._stored_terms(list(terms))
        return _MATCHES, [wanted, self._area, wanted]

    def _dot_product(self) -> str:
        return "inner_product(embedding, %s)"
