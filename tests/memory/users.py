"""An agent with long-term memory, and an extraction model that works from nothing but its prompt."""

import json
import re

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langgraph.store.memory import InMemoryStore

from context_compression.memory import UserMemoryMiddleware
from tests.support import Provider, fetch, whole

_TOPICS = {
    "diet": r"I am vegetarian|I eat meat again|我是素食者|我现在吃肉了",
    "home": r"I live in \w+",
    "own": r"I own [^.\n]+",
}


def extract(request):
    """Reads the whole prompt after the known facts, so it would take the bait if bait were there."""
    known, _, rest = request[-1].content.partition("<known>")[2].partition("</known>")
    facts = []
    for topic, pattern in _TOPICS.items():
        rivals = [] if topic == "own" else re.findall(rf"^(\d+)\. (?:{pattern})", known, re.MULTILINE)
        for quote in re.findall(pattern, rest):
            facts.append({"text": quote, "quote": quote, "replaces": [*map(int, rivals)], "essential": topic == "diet"})
    return json.dumps({"facts": facts}, ensure_ascii=False)


def answering(*facts):
    return json.dumps({"facts": facts})


class Assistant:
    def __init__(self, *, store=None, after=(), before=(), tools=(), agent=None, model=None, **options):
        self.store = InMemoryStore() if store is None else store
        self.model, self.extractor = model or Provider(), Provider(otherwise=extract)
        self.memory = UserMemoryMiddleware(self.extractor, **options)
        middleware = [*before, self.memory, *after]
        self.agent = create_agent(self.model, [fetch, *tools], middleware=middleware, store=self.store, **agent or {})

    def start(self, words, user="ada", thread=None):
        """One turn, without waiting for the extraction."""
        messages = [HumanMessage(words)] if isinstance(words, str) else words
        return self.agent.invoke({"messages": messages}, as_user(user, thread))["messages"]

    def say(self, words, user="ada", thread=None):
        messages = self.start(words, user, thread)
        assert self.memory.flush(60)
        return messages

    def knows(self, user="ada"):
        return [fact.text for fact in self.memory.facts(user)]

    def shown_to(self, user="ada"):
        """The request of a new conversation."""
        self.say("What should I cook?", user)
        return whole(self.model.requests[-1])


def as_user(user, thread=None):
    return {"configurable": {"user_id": user, **({"thread_id": thread} if thread else {})}}
