"""The identifiers that far recall counts.

The list of names has a rule of its own. They are apart so that tuning it cannot move the metric.
"""

import re

from langchain_core.messages import AIMessage, BaseMessage

from context_compression.core.messages import calls_of, text_of
from context_compression.core.text import strings_in

FAR_CALLS = 10

_RUN = re.compile(r"[A-Za-z0-9_./-]{6,}")
_MARK = re.compile(r"[_./]|[a-z][A-Z]|[A-Za-z][0-9]|[0-9][A-Za-z]")


def identifiers(text: str) -> list[str]:
    """In order, with repeats."""
    return [run for run in _RUN.findall(text) if len(run) <= 120 and _MARK.search(run)]


def visible_text(message: BaseMessage) -> str:
    """A message's text and the string values of its calls' arguments."""
    arguments = _argument_text(message)
    return f"{text_of(message)}\n{arguments}" if arguments else text_of(message)


def far_identifiers(messages: list[BaseMessage]) -> list[list[str]]:
    """For each reply, the identifiers in its arguments last mentioned over `FAR_CALLS` calls before."""
    last_mention: dict[str, int] = {}
    far: list[list[str]] = []
    for message in messages:
        if isinstance(message, AIMessage):
            call = len(far) + 1
            used = dict.fromkeys(identifiers(_argument_text(message)))
            far.append([name for name in used if call - last_mention.get(name, call) > FAR_CALLS])
        last_mention.update(dict.fromkeys(identifiers(visible_text(message)), len(far)))
    return far


def _argument_text(message: BaseMessage) -> str:
    return "\n".join(strings_in([call.args for call in calls_of(message)]))
