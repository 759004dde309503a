"""The index in PostgreSQL: BM25 over a GIN index, and pgvector."""

from collections.abc import Sequence

from workspace_fs.search.sql import Sql, SqlIndex

_LAST_POSITION = 16_383
# `ts_rank` takes no account of how rare a term is, so BM25 (k1 = 1.2, b = 0.75) is spelled out, with the
# statistics of this area alone. Marking the query's terms and filtering on the mark spares unnesting the rest.
_BM25 = """
WITH totals AS MATERIALIZED (
    SELECT count(*)::float8 AS chunks, avg(size)::float8 AS mean_size FROM @search_chunks WHERE area = %s
), hits AS (
    SELECT digest, size, cardinality(positions)::float8 AS times, count(*) OVER (PARTITION BY lexeme) AS holders
    FROM @search_chunks, unnest(ts_filter(setweight(terms, 'A', %s::text[]), '{a}'))
    WHERE area = %s AND terms @@ %s::tsquery
)
SELECT digest, sum(
    ln(1 + (chunks - holders + 0.5) / (holders + 0.5)) * times * 2.2 / (times + 1.2 * (0.25 + 0.75 * size / mean_size))
) AS score FROM hits, totals GROUP BY digest"""


class PostgresIndex(SqlIndex):
    """One area's index in PostgreSQL."""

    def _stored_terms(self, terms: list[str]) -> str:
        # A tsvector literal: the terms are final, so PostgreSQL's own parser must not see them.
        return " ".join(f"{term}:{min(position, _LAST_POSITION)}" for position, term in enumerate(terms, 1))

    def _text_scores(self, terms: Sequence[str]) -> Sql:
        return _BM25, [self._area, list(terms), self._area, " | ".join(terms)]

    def _dot_product(self) -> str:
        return "inner_product(embedding, %s::vector)"
