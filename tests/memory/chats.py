"""A chatbot under `chat_memory`, and things to say to it."""

import random

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage

from context_compression.memory import chat_memory
from tests.support import Rig

_SUBJECTS = ["tides", "chess", "Python", "violins", "glaciers", "taxes", "Saturn", "bicycles", "poetry", "bridges"]
_ASPECTS = ["history", "physics", "cost", "future", "basics", "risks", "vocabulary"]


def small_talk(turn):
    """A question and its answer."""
    chosen = random.Random(turn)
    subject, aspect = chosen.choice(_SUBJECTS), chosen.choice(_ASPECTS)
    return f"Question {turn}: explain the {aspect} of {subject}.", f"Answer {turn}: the {aspect} of {subject} is rich."


class Chat(Rig):
    def __init__(self, **options):
        self.messages = []
        super().__init__(**{"summary_model": None, **options})

    def restart(self):
        middleware = [*self.outer, *chat_memory(self.workspace, **self.options), *self.inner]
        self.agent = create_agent(self.model, self.tools, middleware=middleware, **self.agent_options)

    def say(self, words, *replies, thread="t", how="stream"):
        self.model.script[:] = replies
        self.messages = self.run([*self.messages, HumanMessage(words)], thread, how)

    def talk(self, turns, **how):
        for turn in turns:
            self.say(*small_talk(turn), **how)
