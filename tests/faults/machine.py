"""One conversation through a real agent, under whatever Hypothesis throws at it."""

import asyncio
import copy
import functools
import json
import random

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer

from context_compression import ArchiveError, ContextFitError
from tests.faults import promises
from tests.faults.stores import failing_workspace, files
from tests.faults.thinking import ThinkingProvider, check_thinking, with_thinking
from tests.providers.media import png
from tests.support import NOTES, Rig, asks_for_notes, call, prose, said, size, summarizer
from workspace_fs import WorkspaceError


class ProviderDownError(Exception):
    pass


@functools.lru_cache(64)
def written(script, tokens, seed):
    """About `tokens` tokens of a text that no other seed gives."""
    pick = random.Random(seed)
    if script == "chinese":
        return f"第{seed}段：" + "".join(pick.choices("构建在每次修改之后运行然后我们检查所有的行，。\n", k=tokens))
    if script == "json":
        return json.dumps([seed, *({"id": f"item_{pick.randrange(10**5)}", "ok": True} for _ in range(tokens // 14))])
    return f"Part {seed}: {prose(tokens, seed)}"


@tool
def look(script: str, tokens: int, seed: int) -> str:
    """Look something up."""
    return written(script, tokens, seed)


@tool
def screenshot(seed: int) -> list:
    """Look at the screen."""
    return [
        {"type": "text", "text": f"Screen {seed}."},
        {"type": "image", "base64": png(seed, 980, 980), "mime_type": "image/png"},
    ]


def text_of(*shares):
    """A script, and a size as a share of the window."""
    return st.tuples(st.sampled_from(["prose", "chinese", "json"]), st.sampled_from(shares))


SAYING = text_of(0.004, 0.002, 0.01, 0.02, 0.03, 0.05, 0.15, 0.6, 1.3)
CALL = st.tuples(
    st.sampled_from(["look", "write", "screenshot"]),
    text_of(0.1, 0.005, 0.03, 0.06, 0.15, 0.22, 0.4, 0.5, 0.6, 0.7, 1.2),
)
ROUND = st.tuples(text_of(0.03, 0.002, 0.01, 0.08, 0.3), st.lists(CALL, min_size=1, max_size=3), st.integers(0, 11))
SUMMARIES = {
    "sound": NOTES,
    "raises": RuntimeError("overloaded"),
    "empty": "",
    "rambles": prose(13_000),  # a reply that fits the room for notes, at most 12,000, is accepted
    "invents": f"Rewrote src/never_seen.py\n{NOTES}",
    "is cut off": AIMessage(NOTES, response_metadata={"finish_reason": "length"}),
    "calls a tool": AIMessage(NOTES, tool_calls=[call("look", script="prose", tokens=9, seed=0)]),
}
USABLE = {"sound", "invents"}


class Conversation(RuleBasedStateMachine):
    caller = None

    @initialize(
        window=st.sampled_from([4_000, 4_096, 5_000, 6_000, 8_000, 12_000, 32_000]),
        prune_state=st.booleans(),
        caller=st.sampled_from(["checkpointer", "passes back", "has no thread", "drops metadata"]),
        reports_usage=st.booleans(),
        task=SAYING,
        scale=st.sampled_from([0.3, 0.15, 1]),
        takes_own_notes=st.booleans(),
        summaries=st.sampled_from(["sound", *SUMMARIES]),
        thinking=st.sampled_from([None, "adaptive", None, "enabled"]),
    )
    def begin(self, window, prune_state, caller, reports_usage, task, scale, takes_own_notes, summaries, thinking):
        self.scale, self.thinking = scale, thinking
        self.window, self.prune_state, self.caller = window, prune_state, caller
        self.store, workspace = failing_workspace()
        self.summaries, self.remembers = summaries, promises.Remembers()
        self.rig = Rig(
            model=ThinkingProvider(
                window=window, otherwise=self._reply, reports_usage=reports_usage, thinking={"type": thinking}
            ),
            workspace=workspace,
            tools=[screenshot, look],
            summary_model=None if takes_own_notes else summarizer(self._take_notes),
            prune_state=prune_state,
            checkpointer=InMemorySaver() if caller == "checkpointer" else None,
            system_prompt="You build parsers.",
        )
        thread = None if caller == "has no thread" else "t"
        self.area = workspace.for_thread(thread)
        self.config = {"recursion_limit": 1_000, "configurable": {"thread_id": thread} if thread else {}}
        self.truth, self.state, self.plan, self.past = [], [], [], []
        self.previous, self.edits, self.offloaded = None, [], set()
        self.seed, self.broken, self.budget = 0, [], None
        self.turn(task, [], None, False, False)

    @rule(
        saying=SAYING,
        rounds=st.lists(ROUND, min_size=1, max_size=6),
        fails_at=st.none() | st.integers(0, 5),
        restarts=st.booleans(),
        awaits=st.booleans(),
    )
    def turn(self, saying, rounds, fails_at, restarts, awaits):
        """The model may fail on the way, and the process with it; the run is then taken up again."""
        question = HumanMessage(self._write(*saying), id=f"user-{self.seed}")
        self.truth.append(question)
        self.plan = [self._round(*shape) for shape in rounds] + [[AIMessage(self._write("prose", 0.01))]]
        if fails_at is not None:
            self.plan.insert(fails_at % len(self.plan), ProviderDownError())
        new = [question]
        while self.plan:
            try:
                self._run(new, awaits)
            except ProviderDownError:
                if restarts:
                    self.restart()
            except WorkspaceError as error:
                assert self.store.full_for is not None and "No space left" in str(error)
                self.store.full_for = None
            except ContextFitError as error:
                raise AssertionError(f"Fits: {error}") from None
            new = []
        checkpoint = self.rig.agent.get_state(self._thread()).config if self.caller == "checkpointer" else {}
        self.past.append((list(self.truth), self.state, checkpoint))

    @rule(saying=SAYING, awaits=st.booleans())
    def chat(self, saying, awaits):
        self.turn(saying, [], None, False, awaits)

    @rule(rounds=st.lists(ROUND, min_size=3, max_size=8))
    def work(self, rounds):
        self.turn(("prose", 0.003), rounds, None, False, False)

    @rule(
        fault=st.sampled_from(sorted(SUMMARIES.keys() - USABLE)),
        during=st.lists(ROUND, min_size=3, max_size=6),
        after=st.lists(ROUND, min_size=3, max_size=6),
    )
    def outage(self, fault, during, after):
        """The summary model fails for a turn, and then works again."""
        for summaries, rounds in ((fault, during), ("sound", after)):
            self.summaries = summaries
            self.work(rounds)

    @rule()
    def restart(self):
        self.rig.restart()

    @rule(back=st.integers(1, 3))
    def fork(self, back):
        truth, self.state, checkpoint = self.past[max(len(self.past) - 1 - back, 0)]
        self.truth, self.previous = list(truth), None
        self.remembers.fork()
        self.config = {**self.config, **checkpoint}

    @rule(
        summaries=st.sampled_from(["sound", "sound", *SUMMARIES]),
        full_for=st.sampled_from([None, None, "", "/cuts/", "/session_history/", "/tool_", "/events/", "/summaries/"]),
    )
    def set_faults(self, summaries, full_for):
        self.summaries, self.store.full_for = summaries, full_for

    @precondition(lambda self: not self.prune_state)
    @rule()
    def lose_all_that_state_can_replace(self):
        for path in set(files(self.area)) - self.offloaded:
            self.area.delete(path)
        self.previous = None

    @invariant()
    def promises_hold(self):
        if self.broken:
            raise self.broken[0]
        assert not self.rig.model.refused, "Fits: the provider refused a request"
        try:
            history = self.rig.history(self.state)
        except ArchiveError as error:
            raise AssertionError(f"Lossless: {error}") from None
        assert said(history) == said(self.truth), "Lossless: the history differs"
        if self.caller != "drops metadata":
            assert [m for m in history if m.type == "human"] == [m for m in self.truth if m.type == "human"]

    def teardown(self):
        if self.caller == "checkpointer":  # each checkpoint holds all the messages, which can add up to gigabytes
            self.rig.agent.checkpointer.delete_thread("t")

    def _write(self, script, share):
        self.seed += 1
        return written(script, self._tokens(share), self.seed)

    def _tokens(self, share):
        """In most conversations texts are modest, so that calls pass between edits. Outsized ones stay so."""
        return int(share * self.window * (self.scale if share < 1 else 1))

    def _round(self, thought, calls, burst):
        """A reply and the results that it will get. Now and then it makes a dozen calls at once."""
        made, results = [], []
        for kind, (script, share) in calls if burst < 11 else [("look", ("json", 0.08))] * 12:
            text = self._write(script, share)
            if kind == "look":
                args = {"script": script, "tokens": self._tokens(share), "seed": self.seed}
                made.append(call("look", f"call_{self.seed}", **args))
            elif kind == "screenshot":
                made.append(call("screenshot", f"call_{self.seed}", seed=self.seed))
                text = screenshot.func(self.seed)
            else:
                made.append(call("write_file", f"call_{self.seed}", path=f"src/part_{self.seed}.py", content=text))
                text = f"Wrote {len(text)} characters."
            results.append(ToolMessage(text, tool_call_id=made[-1]["id"]))
        return [AIMessage(self._write(*thought), tool_calls=made), *results]

    def _take_notes(self, request):
        self.remembers.summary_model_answered(request, self.summaries in USABLE)
        return copy.copy(SUMMARIES[self.summaries])  # a shared error's traceback would keep every conversation alive

    def _reply(self, request):
        if asks_for_notes(request):
            return self._take_notes(request)
        # The trigger less the prompt and the schemas, and a little for the provider's different count.
        self.budget = self.budget or int(self.window * 0.85) - (self.rig.model.sizes[-1] - size(request[1:])) - 50
        get_stream_writer()({"request": request})
        try:
            promises.check_nothing_is_out_of_reach(request, self.truth, self.area)
            promises.check_on_goal(request, self.truth, self.budget)
            self.remembers.check(request, self.truth)
            check_thinking(request, self.thinking)
        except AssertionError as error:
            self.broken.append(error)
        step = self.plan.pop(0)
        if isinstance(step, Exception):
            return step
        self.remembers.agent_answered(request)
        if self.thinking:
            share = (0, 0.05, 0, 0.3, 0, 1.1)[len(self.truth) % 6]
            page = self._write("prose", share) if share else None
            step = [with_thinking(step[0], request, self._write("prose", 0.02), page), *step[1:]]
        self.truth += step
        return step[0]

    def _thread(self):
        return {"configurable": {"thread_id": "t"}}

    def _run(self, new, awaits):
        if self.caller == "checkpointer":
            given = {"messages": new} if new else None
        else:
            given = {"messages": [*map(self._passed_back, self.state), *new]}
        config, modes = self.config, ["values", "custom"]
        if self.caller == "checkpointer":
            self.config = {**config, **self._thread()}

        async def astream():
            async for part in self.rig.agent.astream(given, config, stream_mode=modes):
                self._hear(*part)

        if awaits:
            asyncio.run(astream())
        else:
            for part in self.rig.agent.stream(given, config, stream_mode=modes):
                self._hear(*part)

    def _passed_back(self, message):
        if self.caller != "drops metadata":
            return message
        bare = {"id": None, "response_metadata": {}} | ({"usage_metadata": None} if message.type == "ai" else {})
        return message.model_copy(update=bare)

    def _hear(self, mode, part):
        if mode == "values":
            self.state = part["messages"]
        elif "request" in part:
            if self.previous:
                promises.check_cheap(self.previous, part["request"], self.edits, self.window, self.budget)
            self.previous, self.edits = part["request"], []
        elif "cut" in part:
            self.edits.append(part)
        else:
            self.offloaded.update(part["paths"])
