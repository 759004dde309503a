"""Layer 2: past the trigger, old write inputs and then old results become pointers."""

from context_compression.middleware.stub_guard import StubGuard


class ToolCallTruncationMiddleware(StubGuard):
    """Shortens old tool rounds in the request, in rare batches that stay as they are made.

    Graph state keeps the originals. A new write that copies one of the stubs is refused.
    """

    _jobs = ("truncate",)
