"""How many of an offloaded result's error lines its preview shows."""

import re
from collections import Counter
from collections.abc import Sequence

from langchain_core.messages import BaseMessage, ToolMessage

from context_compression.core.messages import text_of
from context_compression.sessions.offloads import offloaded_to

# Not the preview's own pattern, which would be marking its own work.
_ERROR = re.compile(r"(?i:error|exception|fatal|panic)(?:\[\w+\]| TS\d+)?: |\b(?:ERROR|FAIL|FAILED|Traceback)\b")
_COMPARED_CHARS = 100


def count_error_lines(recorded: Sequence[BaseMessage], state: Sequence[BaseMessage]) -> Counter[str]:
    """Over the results that were offloaded as they arrived. Repeats of a line count once."""
    counts: Counter[str] = Counter()
    originals, kept = ([m for m in messages if isinstance(m, ToolMessage)] for messages in (recorded, state))
    for original, message in zip(originals, kept, strict=False):
        if offloaded_to(message):
            lines = {line.strip()[:_COMPARED_CHARS] for line in text_of(original).splitlines() if _ERROR.search(line)}
            shown = sum(line in text_of(message) for line in lines)
            counts.update(
                offloaded=1,
                with_errors=int(bool(lines)),
                showing_an_error=int(bool(shown)),
                error_lines=len(lines),
                error_lines_shown=shown,
            )
    return counts
