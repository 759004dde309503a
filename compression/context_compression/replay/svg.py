"""Token curves as one SVG picture, a panel for each session."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from context_compression.replay.labels import printable, short_number
from context_compression.replay.results import LAYERS, Curve

_INK, _MUTED, _GRID, _SENT, _RAW = "#1f2937", "#6b7280", "#e5e7eb", "#2563eb", "#9ca3af"
_LAYER_COLOURS = {"offload": "#059669", "truncate": "#d97706", "summary": "#9333ea", "last_resort": "#dc2626"}
# Shapes differ as well as colours, for readers who cannot tell the colours apart.
_LAYER_SHAPES = {
    "offload": "m-3,0a3,3 0 1,0 6,0a3,3 0 1,0 -6,0",
    "truncate": "m-4.5,-4h9l-4.5,8z",
    "summary": "m0,-5.5l5.5,5.5l-5.5,5.5l-5.5,-5.5z",
    "last_resort": "m-3.5,-3.5h7v7h-7z",
}
_WIDTH, _HEADER, _PANEL_HEIGHT = 1200, 104, 260


@dataclass(frozen=True)
class _Axes:
    """Where steps and tokens fall in a panel."""

    width: float
    calls: int
    ceiling: float
    left: float = 64
    top: float = 38
    bottom: float = _PANEL_HEIGHT - 48

    @property
    def right(self) -> float:
        return self.width - 62

    def x(self, call: float) -> float:
        return round(self.left + (self.right - self.left) * call / max(self.calls - 1, 1), 1)

    def y(self, tokens: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * tokens / self.ceiling, 1)

    def path(self, tokens: Sequence[int]) -> str:
        """A line through the sizes, ending where it leaves the top of the panel."""
        points = []
        for call, size in enumerate(tokens):
            if size > self.ceiling:
                before = tokens[call - 1] if call else 0
                crossing = max(0, call - (size - self.ceiling) / (size - before))
                points.append(f"{self.x(crossing)},{self.top}")
                break
            points.append(f"{self.x(call)},{self.y(size)}")
        return "M" + " ".join(points)


def chart(curves: Sequence[Curve], subtitle: str) -> str:
    columns = 1 if len(curves) <= 2 else 2
    width = _WIDTH / columns
    height = _HEADER + _PANEL_HEIGHT * math.ceil(len(curves) / columns) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" role="img">',
        "<title>Input tokens per step</title>",
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>',
        _text(24, 36, "Input tokens per step", size=20, colour=_INK, weight="bold"),
        _text(24, 58, subtitle, size=13),
        *_legend(),
    ]
    for number, curve in enumerate(curves):
        row, column = divmod(number, columns)
        parts.append(f'<g transform="translate({column * width},{_HEADER + row * _PANEL_HEIGHT})">')
        parts += [*_panel(curve, width), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _legend() -> Iterator[str]:
    for x, colour, label in ((24, _SENT, "sent"), (104, _RAW, "without compression")):
        yield _line(f"M{x},82h20", colour, width=2)
        yield _text(x + 26, 86, label, size=12, colour=_INK)
    for number, (layer, label) in enumerate(LAYERS.items()):
        yield _mark(layer, 300 + 104 * number, 82, label)
        yield _text(311 + 104 * number, 86, label, size=12, colour=_INK)


def _panel(curve: Curve, width: float) -> Iterator[str]:
    peak = max([1, *curve.tokens, *curve.uncompressed])
    calls = max(len(curve.tokens), len(curve.uncompressed))
    axes = _Axes(width, calls, ceiling=min(peak * 1.08, curve.window * 1.25))
    title = curve.title if len(curve.title) <= 42 else f"{curve.title[:41]}…"
    yield _text(axes.left, 22, title, size=13, colour=_INK, weight="bold")
    sent = short_number(max(curve.tokens, default=0))
    yield _text(axes.right, 22, f"peak {sent}, from {short_number(peak)}", anchor="end")
    yield from _grid(axes)
    yield from _limits(curve, axes)
    if curve.uncompressed:
        yield _line(axes.path(curve.uncompressed), _RAW, width=1.3)
    if curve.tokens:
        line = axes.path(curve.tokens)
        yield f'<path d="{line}V{axes.bottom}H{axes.left}z" fill="{_SENT}" fill-opacity="0.1"/>'
        yield _line(line, _SENT, width=1.6)
        yield from _marks(curve, axes)


def _grid(axes: _Axes) -> Iterator[str]:
    for tokens in _ticks(axes.ceiling, 5):
        yield _line(f"M{axes.left},{axes.y(tokens)}H{axes.right}", _GRID)
        yield _text(axes.left - 8, axes.y(tokens) + 4, short_number(tokens), anchor="end")
    for step in _ticks(axes.calls, 8)[1:]:
        yield _text(axes.x(step - 1), axes.bottom + 17, str(step), anchor="middle")
    yield _text(axes.right + 14, axes.bottom + 17, "step")


def _limits(curve: Curve, axes: _Axes) -> Iterator[str]:
    for tokens, label, dashes in ((curve.window, "window", "none"), (curve.trigger, "trigger", "4 4")):
        if tokens <= axes.ceiling:
            yield _line(f"M{axes.left},{axes.y(tokens)}H{axes.right}", _MUTED, dashes=dashes)
            yield _text(axes.right + 6, axes.y(tokens) + 4, label)


def _marks(curve: Curve, axes: _Axes) -> Iterator[str]:
    for edit in curve.edits:
        if edit.layer in LAYERS:
            call = min(edit.call, len(curve.tokens) - 1)
            change = f"{edit.event['tokens_before']:,} to {edit.event['tokens_after']:,} tokens"
            tip = f"step {call + 1}, {LAYERS[edit.layer]}: {change}"
            yield _mark(edit.layer, axes.x(call), axes.y(curve.tokens[call]), tip)


def _ticks(limit: float, most: int) -> range:
    magnitude = 10 ** int(math.log10(max(limit / most, 1)))
    step = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor * most >= limit)
    return range(0, int(limit) + 1, step)


def _mark(layer: str, x: float, y: float, tip: str) -> str:
    return (
        f'<path d="M{x},{y}{_LAYER_SHAPES[layer]}" fill="{_LAYER_COLOURS[layer]}" stroke="#fff" '
        f'stroke-width="0.7"><title>{escape(tip)}</title></path>'
    )


def _line(path: str, colour: str, *, width: float = 1, dashes: str = "none") -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}" '
        f'stroke-dasharray="{dashes}" stroke-linejoin="round"/>'
    )


def _text(
    x: float,
    y: float,
    text: str,
    *,
    size: int = 11,
    colour: str = _MUTED,
    anchor: str = "start",
    weight: str = "normal",
) -> str:
    return (
        f'<text x="{x:g}" y="{y:g}" font-size="{size}" fill="{colour}" text-anchor="{anchor}" '
        f'font-weight="{weight}">{escape(printable(text))}</text>'
    )
