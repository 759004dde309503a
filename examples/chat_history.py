"""A chat kept in a LangChain chat history, with no checkpointer: each run is one turn.

python examples/chat_history.py "I am vegetarian." --history chats
python examples/chat_history.py "I am vegetarian." --history sqlite:///chats.db
python examples/chat_history.py "I am vegetarian." --history redis://localhost:6379/0

Needs langchain-community and sqlalchemy[asyncio], and redis for Redis.
"""

from pathlib import Path
from urllib.parse import quote

from chat_model import command_line
from langchain.agents import create_agent
from langchain_community.chat_message_histories import (
    FileChatMessageHistory,
    RedisChatMessageHistory,
    SQLChatMessageHistory,
)

from context_compression.memory import chat_memory


def open_history(location: str, session: str):
    if location.startswith(("redis://", "rediss://")):
        return RedisChatMessageHistory(session, url=location)
    if "://" in location:
        return SQLChatMessageHistory(session, connection=location)
    Path(location).mkdir(parents=True, exist_ok=True)
    return FileChatMessageHistory(str(Path(location, f"{quote(session, safe='')}.json")), encoding="utf-8")


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("message")
    parser.add_argument("--history", default="chats", help="a folder, a SQLAlchemy URL or a Redis URL")
    parser.add_argument("--thread", default="default")
    given = parser.parse_args()

    history = open_history(given.history, given.thread)
    agent = create_agent(given.model, middleware=chat_memory(turns=4, summary_model=given.model))
    earlier = history.messages
    # The thread id keeps this chat's archive apart from the others', checkpointer or not.
    state = agent.invoke({"messages": [*earlier, given.message]}, {"configurable": {"thread_id": given.thread}})
    history.add_messages(state["messages"][len(earlier) :])
    print(f"[{len(state['messages'])} messages] {state['messages'][-1].text}")


if __name__ == "__main__":
    main()
