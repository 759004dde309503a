"""A provider's limits other than tokens: those that are known, and those that a refusal shows."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass, replace

from context_compression.core.media import Load
from context_compression.core.text import error_text

_ANY = sys.maxsize
_BYTES_PER_TOKEN = 5

_QUOTA = re.compile(r"quota|rate.?limit|per.min", re.IGNORECASE)
_TOO_LARGE = re.compile(
    r"request_too_large|(?:entity|payload|request body) (?:is )?too large|payload size exceeds"
    r"|request exceeds the maximum (?:size|allowed number of bytes)|too many total (?:text )?bytes|total image size",
    re.IGNORECASE,
)
_TOO_MANY = re.compile(
    r"too many images|too much media|at most \d+ image|max(?:imum)? (?:number )?of (?:\d+ )?(?:images|PDF pages)"
    r"|number of images.{0,40}exceeds|max data-uri per request",
    re.IGNORECASE,
)
_MOST = re.compile(
    r"(?:> |at most |max(?:imum)?(?: allowed)?(?: is| of|:) |per request: |images \()(\d+)", re.IGNORECASE
)
_SIDE = re.compile(r"exceeds? max allowed size( for many-image requests)?: (\d+) pixels")
_IMAGE_SIZE = re.compile(r"image exceeds [\d.]+ ?MB maximum: \d+ bytes > (\d+)")


@dataclass(frozen=True)
class MediaLimits:
    """The most that one request may carry."""

    size: int = _ANY
    images: int = _ANY
    pages_are_images: bool = False
    documents: int = _ANY
    side: int = _ANY
    side_among_many: int = _ANY
    """The longest side of any image, once there are more than `few_images`."""
    few_images: int = 20
    image_size: int = _ANY

    @classmethod
    def known(cls, model: str, window: int) -> MediaLimits:
        if "claude" not in model.lower():
            return NO_LIMITS
        return cls(
            size=32_000_000 - min(window, 1_000_000) * _BYTES_PER_TOKEN,
            images=100 if window <= 200_000 else 600,
            pages_are_images=True,
            side=8_000,
            side_among_many=2_000,
        )

    def allow(self, load: Load) -> bool:
        return (
            load.size <= self.size
            and self._count(load) <= self.images
            and load.documents <= self.documents
            and load.longest_side <= (self.side if load.images <= self.few_images else self.side_among_many)
            and load.largest_image <= self.image_size
        )

    def divided(self, by: int) -> MediaLimits:
        """What a batch aims for, so that many calls pass before the next."""
        sums = {name: getattr(self, name) // by for name in ("size", "images", "documents", "few_images")}
        return replace(self, **sums)

    def after(self, error: BaseException, refused: Load, accepted: Load) -> MediaLimits | None:
        """Limits that `refused` breaks, if `error` is about media. `accepted` is a load that is known to pass."""
        text = error_text(error)
        if side := _SIDE.search(text):
            most = int(side[2])
            lower = replace(self, side_among_many=min(most, self.side_among_many), side=self.side if side[1] else most)
        elif size := _IMAGE_SIZE.search(text):
            lower = replace(self, image_size=int(size[1]))
        elif many := _TOO_MANY.search(text):
            lower = replace(self, pages_are_images=self.pages_are_images or "pages" in text)
            named, count = _MOST.search(text, many.start()), lower._count(refused)
            most = int(named[1]) if named else count
            lower = replace(lower, images=most if most < count else _between(lower._count(accepted), count))
        elif is_too_many_bytes(error):
            lower = replace(self, size=_between(accepted.size, refused.size))
        else:
            return None
        return None if lower.allow(refused) else lower

    def with_fewer_documents(self, refused: Load, accepted: Load) -> MediaLimits:
        return replace(self, documents=_between(accepted.documents, refused.documents))

    def _count(self, load: Load) -> int:
        return load.images + load.pages * self.pages_are_images


NO_LIMITS = MediaLimits()


def is_too_many_bytes(error: BaseException) -> bool:
    text = error_text(error)
    return bool(getattr(error, "status_code", None) == 413 or _TOO_LARGE.search(text)) and not _QUOTA.search(text)


def _between(accepted: int, refused: int) -> int:
    return max(refused // 2, accepted if accepted < refused else 0)
