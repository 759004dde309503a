"""Which conversation is running."""

from langgraph.config import get_config


def current_thread_id() -> str | None:
    """The thread id in the run's config; None if it has none, or outside a run."""
    try:
        config = get_config()
    except RuntimeError:
        return None
    thread_id = config.get("configurable", {}).get("thread_id")
    return None if thread_id is None else str(thread_id)
