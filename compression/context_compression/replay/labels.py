"""Text for people, shared by the terminal and the SVG chart."""

import math
import re

from context_compression.core.text import SURROGATES

# C0 and C1 controls, bidirectional overrides, line separators, and what UTF-8 or XML cannot hold.
_UNSAFE = re.compile(f"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069{SURROGATES}\ufffe\uffff]")


def printable(text: str) -> str:
    """One line, with control characters spelled out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def short_number(number: float) -> str:
    """1234567 -> 1.23M"""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "K")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def percent(share: float | None) -> str:
    """Rounded down, so that 100% means every one."""
    return "-" if share is None else f"{math.floor(round(share * 1000, 6)) / 10:g}%"
