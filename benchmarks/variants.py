"""The product with one idea taken out or exchanged. These are patches, so that it needs no option for them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from unittest.mock import patch

from context_compression.core import preview, truncate
from context_compression.core.budget import Budget
from context_compression.core.calls import file_use
from context_compression.core.draft import Draft
from context_compression.middleware import compressor


def head_only_previews() -> AbstractContextManager[Any]:
    return patch.multiple(preview, _json_shape=_nothing, _error_lines=_nothing, _closing=_nothing)


def _nothing(*args: Any) -> list[str]:
    return []


def clearing_to_the_aim(*, superseded_first: bool) -> AbstractContextManager[Any]:
    """Layer 2 clears old results, oldest first, only until it reaches its aim."""
    return patch.object(compressor, "truncate", partial(_truncate_to_the_aim, superseded_first=superseded_first))


def _truncate_to_the_aim(draft: Draft, budget: Budget, ledger: int, *, superseded_first: bool) -> int | None:
    aim = truncate.batch_aim(budget, draft.config, ledger) - draft.room_for_ledger(ledger)
    first = superseded_reads(draft) if superseded_first else set()
    with patch.object(truncate, "_clear_results", partial(_clear_until, truncate._clear_results, aim, first)):
        return truncate.truncate(draft, budget, ledger)


def _clear_until(clear: Callable[..., list[int]], aim: int, first: set[int], draft: Draft, old: list[Any]) -> list[int]:
    touched: list[int] = []
    for answered in sorted(old, key=lambda answered: answered[-1] not in first):
        if draft.tokens <= aim:
            break
        touched += clear(draft, [answered])
    return touched


def superseded_reads(draft: Draft) -> set[int]:
    """The results of reads whose file was later written, or read again with the same arguments."""
    superseded, written, repeated = set(), set(), set()
    for span in reversed(draft.rounds()):
        for call, result in reversed(draft.history.pair(span)):
            use, signature = file_use(call, draft.config.write_tools), (call.name, repr(call.args))
            if use.path and use.writes:
                written.add(use.path)
            elif use.path and use.action == "read":
                if result is not None and (use.path in written or signature in repeated):
                    superseded.add(result)
                repeated.add(signature)
    return superseded
