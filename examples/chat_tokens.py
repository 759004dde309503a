"""Prints each turn's tokens, and at the end all that the model remembers: its last request.

python examples/chat_tokens.py
"""

import textwrap

from chat_model import command_line
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.messages.utils import count_tokens_approximately

from context_compression.memory import chat_memory

TOPICS = ["tides", "chess", "violins", "glaciers", "Saturn", "bicycles", "sonnets", "bridges", "bees", "maps"]
TURNS = ["I am vegetarian.", *(f"Tell me one thing about {topic}." for topic in TOPICS), "What is for dinner?"]


def main() -> None:
    model = command_line(__doc__).parse_args().model
    sent = []

    @wrap_model_call
    def watch(request, handler):
        sent[:] = request.messages
        return handler(request)

    # Listed last, so that it sees what the model sees.
    agent = create_agent(model, middleware=[*chat_memory(turns=4, summary_model=model), watch])
    messages = []
    print("turn  tokens in the chat  tokens sent  messages sent  diet in the request")
    for turn, words in enumerate(TURNS, 1):
        messages = agent.invoke({"messages": [*messages, words]})["messages"]
        whole, shown = count_tokens_approximately(messages[:-1]), count_tokens_approximately(sent)
        diet = "yes" if any(TURNS[0] in message.text for message in sent) else "no"
        print(f"{turn:4}  {whole:18}  {shown:11}  {len(sent):13}  {diet}")

    print("\nToken counts are estimates. The model now remembers:")
    for message in sent:
        print(f"{message.type}:\n{textwrap.indent(message.text, '  ')}")


if __name__ == "__main__":
    main()
