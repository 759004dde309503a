"""An error's cause, for a message of one line."""

from pydantic import ValidationError


def cause_of(error: Exception) -> str:
    """Pydantic's own text runs over several lines, and names its classes and its website."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    if own_words := first.get("ctx", {}).get("error"):
        return str(own_words)
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
