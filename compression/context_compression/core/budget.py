"""How many tokens the messages of one request may take."""

from __future__ import annotations

from dataclasses import dataclass

from context_compression.config import CompressionConfig
from context_compression.core.media_limits import NO_LIMITS, MediaLimits

_DEFAULT_RESERVE = 0.03
_LARGEST_RESERVE = 0.5
# No tokenizer differs by more. A gateway that hides its server tools may still report the sum of their calls.
LARGEST_SCALE = 3.0
# On a short request most of a difference is the provider's fixed preamble, not its tokenizer.
_PREAMBLE_TOKENS = 1_000


@dataclass(frozen=True)
class Correction:
    """The provider's count is about `scale` times ours, plus `offset`.

    It makes us less careful only by what the provider is known to leave out of its context.
    """

    scale: float = 1.0
    offset: int = 0

    @classmethod
    def from_usage(cls, reported: int, counted: int, *, cleared: int = 0, thought: int = 0) -> Correction:
        """The provider said that it `cleared` some tokens. Some models also drop up to `thought` of old thinking."""
        reported += cleared
        if reported <= counted:
            return cls(offset=-cleared - min(counted - reported, thought))
        scale = min(1 + (reported - counted) / (counted + _PREAMBLE_TOKENS), LARGEST_SCALE)
        return cls(scale, min(int(reported - scale * counted), 2 * _PREAMBLE_TOKENS) - cleared)

    def relief(self) -> Correction:
        """Only the part that gives more room."""
        return Correction(offset=min(self.offset, 0))

    def without_relief(self) -> Correction:
        return Correction(self.scale, max(self.offset, 0))

    def ours(self, provider_tokens: float) -> int:
        return int((provider_tokens - self.offset) / self.scale)


@dataclass(frozen=True)
class Budget:
    """The tokens that one request's messages may take."""

    limit: int
    """What the messages must fit in."""
    trigger: int
    """Where compression starts. Every share in the configuration is a share of this."""
    due: int
    """Where compression starts whatever it costs. Above `trigger` only under `economy`."""

    def share(self, fraction: float) -> int:
        return int(self.trigger * fraction)


@dataclass(frozen=True)
class Room:
    """What is known about the space for one request."""

    window: int
    fixed: int
    """System prompt and tool schemas."""
    max_tokens: int | None = None
    """The longest reply that the model was asked for."""
    correction: Correction = Correction()
    ceiling: int | None = None
    """The most, by our count, that the provider can be expected to take, learnt from a refusal."""
    media: MediaLimits = NO_LIMITS

    def reserve(self, config: CompressionConfig) -> int:
        if config.reply_tokens is not None:
            return config.reply_tokens
        return int(min(max(self.max_tokens or 0, self.window * _DEFAULT_RESERVE), self.window * _LARGEST_RESERVE))

    def usable(self) -> int:
        """The whole window by our count, as far as it is known to be accepted."""
        return min(self.correction.ours(self.window), self.ceiling or self.window)

    def budget(self, config: CompressionConfig) -> Budget:
        capacity = self.correction.ours(self.window - self.reserve(config))
        wanted = config.trigger if isinstance(config.trigger, int) else config.trigger * self.window
        start = self.correction.ours(wanted)
        if self.ceiling is not None and self.ceiling < capacity:
            capacity, start = self.ceiling, min(start, int(self.ceiling * 0.9))
        limit = capacity - self.fixed
        # A prompt that fills the trigger by itself must not make every call a compression.
        due = min(limit, max(start - self.fixed, start // 2))
        trigger = min(due, config.working_tokens) if config.preset == "economy" else due
        return Budget(limit, trigger, due)
