"""What one conversation has learnt from refusals of its media."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from context_compression.core.media import Load, load_of
from context_compression.core.media_limits import MediaLimits
from context_compression.core.overflow import Overflow
from context_compression.core.view import View
from context_compression.engine.request import ModelInfo

# No tokenizer differs from ours by as much.
_MISCOUNT = 2


class MediaRoom:
    """Each model's limits on media, and whether a ceiling on tokens was owed to a document."""

    def __init__(self) -> None:
        self._learnt: dict[Hashable, MediaLimits] = {}
        self._documents_at_ceiling: dict[Hashable, int] = {}

    def limits(self, model: ModelInfo, window: int) -> MediaLimits:
        return self._learnt.get(model.key) or MediaLimits.known(model.name, window)

    def begin_call(self, model: ModelInfo, view: View, ceilings: dict[Hashable, int]) -> None:
        """Forget a limit on documents after each call, and a ceiling on tokens once a document has left."""
        if learnt := self._learnt.get(model.key):
            self._learnt[model.key] = replace(learnt, documents=MediaLimits().documents)
        if (documents := self._documents_at_ceiling.get(model.key)) and view.load().documents < documents:
            del self._documents_at_ceiling[model.key]
            ceilings.pop(model.key, None)

    def learn(self, error: BaseException, model: ModelInfo, window: int, view: View) -> bool:
        """Returns whether `error` refuses the media of `view`."""
        if lower := self.limits(model, window).after(error, view.load(), _accepted(view)):
            self._learnt[model.key] = lower
        return lower is not None

    def blames_documents(self, overflow: Overflow, counted: int, model: ModelInfo, window: int, view: View) -> bool:
        """Whether a refusal for tokens is to be met with fewer documents, and not with a ceiling on everything."""
        load = view.load()
        if load.documents and (overflow.sent or 0) > counted * _MISCOUNT:
            self._learnt[model.key] = self.limits(model, window).with_fewer_documents(load, _accepted(view))
            return True
        self._documents_at_ceiling[model.key] = max(load.documents, self._documents_at_ceiling.get(model.key, 0))
        return False


def _accepted(view: View) -> Load:
    """The load of the request that gave the latest reply."""
    seen = view.history.seen_upto()
    return load_of(view.render_before(seen)[0] if seen > view.cut.first_shown else ())
