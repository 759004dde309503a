"""Ages, as `search` and `sessions prune` take them."""

import re
import time

EXAMPLES = "90m, 12h, 30d or 2w"
_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def time_ago(age: str) -> float | None:
    """The time that long ago, in seconds since the epoch. None if `age` is not a number and a unit."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhdw])", age.strip())
    # No earlier than a date that every platform can hold, in every time zone.
    return max(time.time() - float(match[1]) * _SECONDS[match[2]], _SECONDS["w"]) if match else None
