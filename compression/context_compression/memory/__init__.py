"""Memory for chatbots, on the same core: a window, a rolling summary, retrieval and long-term facts."""

from context_compression.memory.chat import chat_memory
from context_compression.memory.facts import Fact
from context_compression.memory.histories import load_chat
from context_compression.memory.user_memory import UserMemoryMiddleware

__all__ = ["Fact", "UserMemoryMiddleware", "chat_memory", "load_chat"]
