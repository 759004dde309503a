"""A chat that resumes after a restart: each run is one turn.

python examples/chat_resume.py "I am vegetarian."
python examples/chat_resume.py "What is for dinner?"

Needs langgraph-checkpoint-sqlite. For --database postgresql://..., langgraph-checkpoint-postgres and psycopg[binary].
"""

from chat_model import command_line
from langchain.agents import create_agent

from context_compression.memory import chat_memory


def open_checkpointer(database: str):
    if database.startswith(("postgresql://", "postgres://")):
        from langgraph.checkpoint.postgres import PostgresSaver

        return PostgresSaver.from_conn_string(database)
    from langgraph.checkpoint.sqlite import SqliteSaver

    return SqliteSaver.from_conn_string(database)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("message")
    parser.add_argument("--database", default="chat.sqlite", help="a SQLite file or a PostgreSQL URL")
    parser.add_argument("--thread", default="default")
    given = parser.parse_args()

    with open_checkpointer(given.database) as checkpointer:
        checkpointer.setup()
        memory = chat_memory(turns=4, summary_model=given.model)
        agent = create_agent(given.model, middleware=memory, checkpointer=checkpointer)
        state = agent.invoke({"messages": [given.message]}, {"configurable": {"thread_id": given.thread}})
    print(f"[{len(state['messages'])} messages] {state['messages'][-1].text}")


if __name__ == "__main__":
    main()
