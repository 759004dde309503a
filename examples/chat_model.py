"""The model of the chat examples: the one that `--model` names, or a stand-in that needs no API key."""

import argparse
import json
import re

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

ABOUT_ME = re.compile(r"\bI (?:am|live in) [\w ]+")


class StandIn(BaseChatModel):
    """Repeats each "I am …" and "I live in …" in its request, so its replies show what memory gave it."""

    @property
    def _llm_type(self) -> str:
        return "stand-in"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options) -> ChatResult:
        text = "\n".join(message.text for message in messages if message.type != "ai")
        if "<known>" in text:  # long-term memory asks for facts
            said = ABOUT_ME.findall(text.partition("<message>")[2])
            reply = json.dumps({"facts": [{"text": words, "quote": words} for words in said]})
        elif messages[-1].text.startswith("Tell me"):
            reply = "A real model would write a paragraph here. " * 10
        else:
            said = dict.fromkeys(ABOUT_ME.findall(text))
            about_you = "; ".join(said).replace("I am", "you are").replace("I live", "you live")
            reply = f"What I know: {about_you or 'nothing yet'}."
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply))])


def command_line(description: str) -> argparse.ArgumentParser:
    """A parser whose `model` is a chat model."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--model",
        type=init_chat_model,
        default=StandIn(profile={"max_input_tokens": 32_000}),
        help="provider:name (default: a stand-in)",
    )
    return parser
