"""Runs to look at, and their pages."""

import json
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage

from context_compression.memory import chat_memory
from context_compression.sessions.log import find_session
from context_compression.sessions.reader import Session
from context_compression.viewer.page import render_page
from tests.support import NOTES, Rig, call, calling, prose, returning, summarizer, work, writing
from workspace_fs import open_workspace

BURIED = "the buried line"
EARLY = "an early (remark)"


def long_run(steps=36, **options):
    """Every layer fires. Step 2 is the first to be sent the offloaded result, and step 3 the early remark."""
    large = f"{prose(3_000, 1)}\n{BURIED}\n{prose(3_000, 2)}"
    remark = calling("write_file", path="remark.txt", content=f"{prose(200)}\n{EARLY}\n{prose(200)}")
    script = [calling("probe"), remark, *writing(steps // 4), *work(steps - steps // 4, tokens=500, say=200)]
    tools = [returning(large)]
    rig = Rig(script, window=8_000, truncate_to=0.55, tools=tools, system_prompt="Be brief.", **options)
    rig.run(thread="t")
    return rig


def buried(words, tokens):
    return f"{prose(tokens // 2, 1)}\n{words}\n{prose(tokens // 2, 2)}"


def zoo(**options):
    """Each animal has another fate, which tests/sessions/test_trace.py spells out."""
    tools = [
        returning(f"ocelot\n{buried('giraffe', 5_000)}", "big"),
        returning(buried("walrus, pelican, feed_the_yak() and a lemur", 1_200), "small"),
        returning("The lemur is back.", "again"),
    ]
    content = buried('say "badger"', 900)
    write = AIMessage("I saw a heron.", tool_calls=[call("write_file", path="stoat.py", content=content)])
    script = [calling("big"), calling("small"), write, *writing(6), *work(10), calling("again"), *work(9), "A wombat."]
    notes = summarizer(NOTES.replace("the lexer", "of a pelican"))
    options = {"record": "all", "truncate_to": 0.6, "summary_model": notes, **options}
    rig = Rig(script, window=8_000, tools=tools, system_prompt="Be a meerkat.", **options)
    rig.state = rig.run("Mind the otter.", "t")
    return rig


def forked(**options):
    """Steps 1 and 2 are one branch, 3 and 4 another, of which 3 failed, and step 5 returns to the first."""
    rig = Rig(["Begun.", "Went left.", RuntimeError("the provider is down"), "Went right."], record="all", **options)
    opening = rig.run("Start.", "t")
    left = rig.run([*opening, HumanMessage("To the lighthouse.")], "t")
    for _ in range(2):
        with suppress(RuntimeError):
            rig.run([*opening, HumanMessage("To the harbour.")], "t")
    rig.run([*left, HumanMessage("Onward.")], "t")
    return rig


def chat(workspace="memory://"):
    """Its window drops each turn, and the fourth brings the first back."""
    rig, messages = Rig(workspace=workspace), []
    agent = create_agent(
        rig.model, [], middleware=chat_memory(rig.workspace, turns=1, retrieve_tokens=300, record="all")
    )
    for words in ("My heron is called Ambrose.", "It rains.", "It snows.", "What is my heron called?"):
        messages = agent.invoke({"messages": [*messages, ("user", words)]})["messages"]
    return rig


def released(workspace, thread="kept"):
    """A session that the first release wrote."""
    sample = json.loads((Path(__file__).parents[1] / "frozen/workspace-1.json").read_text("utf-8"))
    for name, text in sample["files"].items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(text.encode())
    return SimpleNamespace(workspace=open_workspace(workspace), name=thread)


def session_of(rig):
    return Session(find_session(rig.workspace, getattr(rig, "name", "latest")))


def page_of(rig):
    return render_page(session_of(rig))


def first_step(rig, layer):
    return next(edit["step"] for edit in session_of(rig).log.edits if edit["layer"] == layer)
