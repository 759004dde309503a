"""When a chat's old turns go, and what stands for them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict

from context_compression.config import Count, CountOrZero
from context_compression.core.draft import Draft
from context_compression.core.summary import silent_summary
from context_compression.core.turns import TurnLimits, unanswered, window_start
from context_compression.memory.retrieval import recall_turns
from context_compression.middleware.compressor import Compressor
from context_compression.middleware.steps import Steps

_NOTES_TOKENS = 400


class ChatLimits(BaseModel):
    model_config = ConfigDict(frozen=True, title="chat_memory")

    turns: Count | None
    tokens: Count | None
    messages: Count | None
    retrieve_tokens: CountOrZero


class ChatCompressor(Compressor):
    """Lets whole turns go before the layers have any need to act. They remain for a turn that is too large."""

    def __init__(self, limits: ChatLimits, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.limits = limits
        self.shares = replace(self.shares, notes=min(self.shares.notes, _NOTES_TOKENS))
        self.summarizes = self.layers.summary_model is not None

    def _is_due(self, tokens: int) -> bool:
        if super()._is_due(tokens):
            return True
        conversation = self.conversation
        draft = self._draft(tokens)
        is_new = conversation.cut.made_at < conversation.history.end
        return self._boundary(draft) > draft.first or (is_new and self._wants_recall(draft))

    def _shaped_by(self) -> list[str]:
        window, *options = super()._shaped_by()
        # A bare window lasts as long as its folder, and should outlast a change of model.
        return [window if self.summarizes else "", *options, repr(self.limits)]

    def _compress_old(self, draft: Draft) -> Steps[Draft]:
        if self._at_users_turn(draft):
            for index in list(draft.edits):
                draft.recall(index, "")
        # Not the one that `_is_due` saw: a stored summary or a shortened message may have moved it since.
        boundary = self._boundary(draft)
        if boundary > draft.first and self.summarizes:
            yield from self._summarize(draft, boundary)
        elif boundary > draft.first:
            archive = self._archive(draft, boundary)
            draft.set_summary(silent_summary(draft, boundary, archive))
            draft.end_stage("window", archive=archive)
        draft = yield from super()._compress_old(draft)
        if self._wants_recall(draft):
            room = min(self.limits.retrieve_tokens, self.budget.trigger - draft.tokens)
            asked = unanswered(draft)
            draft.recall(asked[-1], recall_turns(self.conversation, draft, asked, room))
        draft.end_stage("retrieval")
        return draft

    def _boundary(self, draft: Draft) -> int:
        """Where the turns to keep begin."""
        limits = self.limits
        room = self.budget.trigger - min(limits.retrieve_tokens, self.budget.trigger // 2)
        if self.summarizes and draft.summary:
            room -= draft.counter(draft.summary.text)
        allowed = TurnLimits(limits.turns, limits.messages, min(limits.tokens or room, room))
        start = window_start(draft, allowed)
        # A summary takes half of the buffer at once, so that the prefix holds until it has filled again.
        return window_start(draft, allowed.halved()) if self.summarizes and start > draft.first else start

    def _wants_recall(self, draft: Draft) -> bool:
        return self.limits.retrieve_tokens > 0 and draft.summary is not None and self._at_users_turn(draft)

    def _at_users_turn(self, draft: Draft) -> bool:
        return bool(unanswered(draft))
