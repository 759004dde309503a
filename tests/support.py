"""A scripted provider that enforces its window and the usual rules, and an agent built around it."""

import asyncio
import functools
import itertools
import json
import random
import re
import uuid
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from context_compression import compression_middleware, load_history
from context_compression.engine.encoding import load_counter
from workspace_fs import open_workspace

STORED = re.compile(r"/workspace/\.cache/\w+/\w+\.(?:txt|json)")
NOTES = "## Learnt\n- Read the lexer\n## State\nGoal: Ship the parser\nNext step: Write the tests"
WORDS = ["the", "build", "runs", "after", "each", "change", "and", "then", "we", "check", "all", "lines", "again"]
_ids = itertools.count()


@functools.lru_cache(maxsize=256)  # the provider counts every message of every request
def count(text):
    return load_counter()(text)


def prose(tokens, seed=0):
    """About `tokens` tokens of text, ten to a line, different for each seed."""
    words = random.Random(seed).choices(WORDS, k=tokens * 9 // 10)
    return "\n".join(" ".join(words[at : at + 9]) for at in range(0, len(words), 9))


def text(message):
    """Everything in a message that a provider would read as text."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    parts = [block if isinstance(block, str) else block.get("text") or block.get("thinking") or "" for block in blocks]
    calls = getattr(message, "tool_calls", []) + getattr(message, "invalid_tool_calls", [])
    return "\n".join(parts + [call["name"] + json.dumps(call["args"], ensure_ascii=False) for call in calls])


def size(messages):
    images = sum(str(m.content).count("'type': 'image") for m in messages if isinstance(m.content, list))
    return sum(3 + count(text(message)) for message in messages) + 1_200 * images


def whole(messages):
    return "\n".join(map(text, messages))


def call(name, call_id=None, **args):
    return {"name": name, "args": args, "id": f"call_{next(_ids)}" if call_id is None else call_id, "type": "tool_call"}


def calling(name, **args):
    return AIMessage("", tool_calls=[call(name, **args)])


def exchange(name, result, say="", **args):
    """A finished round, for building a history."""
    made = call(name, **args)
    return [AIMessage(say, tool_calls=[made]), ToolMessage(result, tool_call_id=made["id"], name=name)]


def assert_valid(messages):
    """The user speaks first, and each call is answered, once, right after it is made."""
    conversation = list(itertools.dropwhile(lambda message: isinstance(message, SystemMessage), messages))
    assert isinstance(conversation[0], HumanMessage)
    waiting = []
    for message in conversation:
        if isinstance(message, ToolMessage):
            assert message.tool_call_id in waiting, "a result without its call"
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting, "a call without its result"
            calls = getattr(message, "tool_calls", []) + getattr(message, "invalid_tool_calls", [])
            waiting = [made["id"] for made in calls]
    assert not waiting, "a call without its result"


class Provider(BaseChatModel):
    """Answers from `script`: a message, a text, an exception, or a function of the request giving one of those."""

    window: int = 32_000
    script: Any = ()
    otherwise: Any = "Done."
    scale: float = 1.0
    """Its tokenizer against ours."""
    reports_usage: bool = True
    refusal: Any = None
    requests: Any = None
    refused: Any = None
    sizes: Any = None

    def __init__(self, script=(), **fields):
        fields.setdefault("profile", {"max_input_tokens": fields.get("window", 32_000)})
        super().__init__(script=list(script), requests=[], refused=[], sizes=[], **fields)

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **kwargs):
        return self.bind(schema_tokens=sum(map(_schema_tokens, tools)))

    def _generate(self, messages, stop=None, run_manager=None, schema_tokens=0, **kwargs):
        assert_valid(messages)
        tokens = int((size(messages) + schema_tokens) * self.scale)
        if tokens > self.window:
            self.refused.append(tokens)
            raise self.refusal(tokens, self.window) if self.refusal else ContextOverflowError("too long")
        self.requests.append(messages)
        self.sizes.append(tokens)
        reply = self.script.pop(0) if self.script else self.otherwise
        reply = reply(messages) if callable(reply) else reply
        if isinstance(reply, Exception):
            raise reply
        reply = AIMessage(reply) if isinstance(reply, str) else reply.model_copy()
        reply.id = f"reply-{uuid.uuid4().hex}"
        if self.reports_usage:
            reply.usage_metadata = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
        return ChatResult(generations=[ChatGeneration(message=reply)])


_schema_sizes = {}


def _schema_tokens(schema):
    if (known := _schema_sizes.get(id(schema))) is None:
        if len(_schema_sizes) > 200:  # a recall tool keeps its agent's conversations alive
            _schema_sizes.clear()
        known = _schema_sizes[id(schema)] = schema, count(json.dumps(convert_to_openai_tool(schema)))
    return known[1]


def summarizer(answer=None, **fields):
    return Provider(otherwise=NOTES if answer is None else answer, **{"window": 1_000_000, **fields})


@tool
def fetch(tokens: int, seed: int = 0) -> str:
    """Fetch a document."""
    return prose(tokens, seed)


@tool
def write_file(path: str, content: str) -> str:
    """Write a file."""
    return f"Wrote {len(content)} characters."


def returning(result, name="probe", **options):
    """A tool with no arguments that returns `result`."""
    return tool(name, description="Probe.", **options)(lambda: result)


def work(steps, tokens=900, say=250):
    """A tool loop that reads, writes and thinks aloud, so that in time a summary is needed."""
    return [
        AIMessage(
            prose(say, step),
            tool_calls=[
                call("fetch", tokens=tokens, seed=step)
                if step % 3
                else call("write_file", path=f"src/part_{step}.py", content=prose(tokens, -step))
            ],
        )
        for step in range(steps)
    ]


def fetching(count, tokens=900, first=0):
    """A stretch of reads alone, each of another document."""
    return [calling("fetch", tokens=tokens, seed=seed) for seed in range(first, first + count)]


def writing(steps, tokens=900):
    """A stretch of writes alone, which layer 2 can hold with no summary."""
    return [calling("write_file", path=f"src/new_{n}.py", content=prose(tokens, 1_000 + n)) for n in range(steps)]


def asks_for_notes(request):
    """Whether a request is for the summary model, as plain text or after the agent's own messages."""
    last = request[-1]
    return last.type == "human" and text(last).startswith(("You keep the notes", "[This message is from the program"))


class Rewriting(AgentMiddleware):
    """Changes the messages of each request, and not state."""

    def __init__(self, change):
        self.change = change

    def wrap_model_call(self, request, handler):
        return handler(request.override(messages=self.change(request.messages)))

    async def awrap_model_call(self, request, handler):
        return await self.wrap_model_call(request, handler)


class Rig:
    """An agent with the stack. `restart` leaves only what a new process would have.

    Notes are taken in the foreground unless a test asks otherwise, so that the call at which each cut falls is certain.
    """

    def __init__(self, script=(), *, window=32_000, workspace="memory://", tools=(), model=None, **options):
        self.model = model or Provider(script, window=window)
        self.workspace = open_workspace(workspace)
        self.tools = [fetch, write_file, *tools]
        self.layers = options.pop("layers", None)
        self.outer, self.inner = options.pop("outer", []), options.pop("inner", [])
        agent_options = ("checkpointer", "system_prompt", "response_format", "name")
        self.agent_options = {name: options.pop(name) for name in agent_options if name in options}
        self.options = {"summary_model": summarizer(), "background_notes": False, **options}
        self.summary_model = self.options["summary_model"]
        self.events = []
        self.restart()

    def restart(self):
        if self.layers is None:
            stack = compression_middleware(self.workspace, **self.options)
        else:
            stack = [layer(self.workspace, **self.options) for layer in self.layers]
        middleware = [*self.outer, *stack, *self.inner]
        self.agent = create_agent(self.model, self.tools, middleware=middleware, **self.agent_options)

    def run(self, messages="Build the parser.", thread=None, how="stream"):
        """The messages in state after one turn."""
        messages = [HumanMessage(messages)] if isinstance(messages, str) else messages
        given = {"messages": messages} if isinstance(messages, list) else messages
        config = {"recursion_limit": 10_000, "configurable": {} if thread is None else {"thread_id": thread}}
        modes = ["values", "custom"]

        async def astream():
            return [part async for part in self.agent.astream(given, config, stream_mode=modes)]

        if how == "invoke":
            return self.agent.invoke(given, config)["messages"]
        if how == "ainvoke":
            return asyncio.run(self.agent.ainvoke(given, config))["messages"]
        parts = list(self.agent.stream(given, config, stream_mode=modes)) if how == "stream" else asyncio.run(astream())
        self.events += [part for mode, part in parts if mode == "custom"]
        return [part for mode, part in parts if mode == "values"][-1]["messages"]

    def ask(self, name, thread=None, history=(), **args):
        """What a tool answers when the model calls it."""
        self.model.script[:] = [calling(name, **args)]
        return self.run([*history, HumanMessage("Look it up.")], thread)[-2].content

    @property
    def last(self):
        return self.model.requests[-1]

    @property
    def fired(self):
        return [event["layer"] for event in self.events]

    def history(self, messages):
        return load_history(self.workspace, messages)

    def stored(self, path, thread=None):
        return self.workspace.for_thread(thread).read(path)


def said(messages):
    """Messages without what differs from run to run."""
    return [(m.type, m.content, getattr(m, "tool_calls", None), getattr(m, "tool_call_id", None)) for m in messages]


def cache_breaks(requests):
    """How many requests do not begin with the whole of the one before."""
    return sum(said(after[: len(before)]) != said(before) for before, after in itertools.pairwise(requests))
