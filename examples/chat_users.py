"""Two users of one agent: `user:session` thread ids keep their chats apart, and user ids their facts.

python examples/chat_users.py
"""

from urllib.parse import quote

from chat_model import command_line
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from context_compression.memory import UserMemoryMiddleware, chat_memory


def main() -> None:
    model = command_line(__doc__).parse_args().model
    memory = UserMemoryMiddleware()
    middleware = [memory, *chat_memory(turns=10)]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver(), store=InMemoryStore())

    def say(user: str, session: str, words: str) -> None:
        # Quoted, or user "a:b" in session "c" would share a thread with user "a" in session "b:c".
        thread = f"{quote(user, safe='')}:{session}"
        state = agent.invoke({"messages": [words]}, {"configurable": {"thread_id": thread, "user_id": user}})
        print(f"{thread}> {words}\n  {state['messages'][-1].text}")

    say("ada", "monday", "I am vegetarian.")
    say("bob", "monday", "I live in Oslo.")
    memory.flush()
    say("ada", "friday", "What is for dinner?")
    say("bob", "friday", "What is for dinner?")

    for fact in memory.facts("ada"):
        print(f"Forgetting {fact.text!r}, from {fact.quote!r} in {fact.thread_id}")
        memory.forget("ada", fact.id)
    say("ada", "sunday", "What is for dinner?")
    memory.flush()


if __name__ == "__main__":
    main()
