"""Layer 3: when nothing else is enough, old messages are archived and a summary takes their place."""

from context_compression.middleware.stub_guard import StubGuard


class StructuredSummaryMiddleware(StubGuard):
    """Archives old messages to JSON and sends a summary that holds the user's own words.

    Graph state keeps the originals, unless `prune_state` is set.
    """

    _jobs = ("summary",)
