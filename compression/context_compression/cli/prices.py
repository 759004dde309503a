"""The prices that `bench` and `sessions show` count with."""

import math
from dataclasses import replace
from typing import Annotated

import typer

from context_compression.cli.output import WRONG_CALL, stop
from context_compression.core.prices import Prices
from context_compression.pricing import ListPrices


def _finite(price: float | None) -> float | None:
    if price is not None and not math.isfinite(price):
        stop("prices must be finite numbers", WRONG_CALL)
    return price


def _option(what: str, default: float) -> object:
    return typer.Option(
        min=0,
        metavar="PRICE",
        callback=_finite,
        help=f"The price of {what}, where plain input is 1. Default: the model's, or {default:g}.",
    )


CacheRead = Annotated[float | None, _option("a token read from the cache", Prices.cache_read)]
CacheWrite = Annotated[float | None, _option("a token written to the cache", Prices.cache_write)]
OutputPrice = Annotated[float | None, _option("a token of notes", Prices.output)]


def chosen_prices(listed: ListPrices | None, **given: float | None) -> Prices:
    """Those given, then the model's, then the defaults."""
    base = listed.relative if listed else Prices()
    return replace(base, **{name: price for name, price in given.items() if price is not None})
