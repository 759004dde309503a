"""Memory for chatbots, on the same core: a window, a rolling summary, retrieval and long-term facts."""

from context_compression.memory.chat import chat_memory

__all__ = ["chat_memory"]
