"""Whole loops, through the real clients, against a server that checks each provider's rules."""

import itertools
import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from typer.testing import CliRunner

from context_compression.cli import app
from context_compression.engine.clock import using_clock
from context_compression.sdk.history import CallerHistory
from context_compression.sessions.transcripts import read_transcripts
from tests.clocks import SetClock
from tests.providers.apis import Chat
from tests.providers.server import texts
from tests.sdk.loops import APIS, LOOPS, SYSTEM, TASK
from tests.support import STORED, call, calling, count, prose, work
from tests.test_docs import SAMPLE

ROOT = Path(__file__).parents[2]
LONG = ROOT.parent / "shared" / "data" / "long" / "claude-code-entire-fix-build.json.gz"


def busy(steps=14):
    """A script that needs all three layers, with parallel calls among them."""
    both = AIMessage("Both.", tool_calls=[call("fetch", tokens=3_000, seed=98), call("fetch", tokens=50, seed=99)])
    return [both, *work(steps, tokens=700)]


def said(body):
    return "\n".join(texts(body))


def edits(loop):
    return [edit["layer"] for edit in loop.session.log.edits]


def sessions(loop, *arguments):
    done = CliRunner().invoke(app, ["sessions", *map(str, arguments), "--workspace", loop.workspace.location])
    assert done.exit_code == 0, done.output
    return done.stdout


def assert_sound(loop):
    server = loop.server
    assert server.refused == [] and server.script == []
    assert all(TASK in said(body) and SYSTEM in said(body) for body in server.accepted)
    assert {"offload", "summary"} <= set(edits(loop))
    breaks = sum(after[: len(before)] != before for before, after in itertools.pairwise(loop.sent))
    assert 0 < breaks <= len(loop.sent) // 2


@pytest.mark.parametrize("provider", LOOPS)
def test_a_long_loop_stays_valid_and_inside_the_window(start, provider):
    loop = start(provider, [*busy(), AIMessage("Built."), *work(6, tokens=700)])
    assert_sound(loop.run().run("Now test it."))


@pytest.mark.parametrize("provider", APIS)
@pytest.mark.parametrize(
    "how", ["is_async", "stream", "is_async stream", "dicts", "beta stream", "beta is_async"], ids=str
)
def test_each_way_to_call(start, provider, how):
    loop = start(provider, busy(10), **dict.fromkeys(how.split(), True)).run()
    assert_sound(loop)
    assert [step.usage["input_tokens"] for step in loop.session.log.steps] == loop.server.sizes
    assert not any(body.get("stream") for body in loop.server.summaries)


@pytest.mark.parametrize("provider", [*APIS, "claude-adaptive"])
@pytest.mark.parametrize("thread_id", ["t", None])
@pytest.mark.parametrize("scale", [1, 2], ids=["same count", "provider counts more"])
def test_a_new_process_sends_the_same_request_and_pays_for_no_more_notes(
    start, server, provider, thread_id, scale, monkeypatch
):
    monkeypatch.setattr("tests.providers.server._count", lambda text: scale * count(text))
    script = [reply for reply in busy(10) for _ in range(2)]
    loop = start(provider, script, thread_id=thread_id, window=6_000 * scale, offload_tokens=1_500).say()
    first = loop.create
    while server.script:
        asked = list(loop.history)
        loop.step()
        summaries = len(server.summaries)
        loop.restart()
        loop.call(**{loop.items: asked})
        assert loop.sent[-1] == loop.sent[-2] and len(server.summaries) == summaries
        loop.create = first
    assert "summary" in edits(loop)


@pytest.mark.parametrize("provider", APIS)
def test_a_loop_that_restarts_for_every_call_logs_each_edit_once(start, server, provider):
    script = busy(10)
    logged, summaries = edits(start(provider, script).run()), len(server.summaries)
    loop = start(provider, script)
    assert_sound(loop.run(before_each=loop.restart))
    assert edits(loop) == logged and len(server.summaries) == summaries


@pytest.mark.parametrize("provider", APIS)
def test_an_unknown_window_is_learnt_from_a_refusal_and_a_restart_keeps_the_cut(start, server, provider, caplog):
    loop = start(provider, busy(), max_input_tokens=None).run()
    assert "Pass max_input_tokens" in caplog.text
    assert server.refused and server.script == [] and all(TASK in said(body) for body in server.accepted)
    if provider != "responses":  # whose refusal does not name the window
        assert len(server.refused) == 1
        summaries = len(server.summaries)
        del loop.history[-1]
        loop.restart()
        loop.call()
        assert loop.sent[-1] == loop.sent[-2] and len(server.summaries) == summaries


@pytest.mark.parametrize("provider", APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_late_call_converts_only_what_is_new_and_the_engine_keeps_its_place(start, provider, stream, monkeypatch):
    loop = start(provider, busy(), stream=stream, record="all").say()
    for _ in range(12):
        loop.step()
    read, original = [], CallerHistory._read
    monkeypatch.setattr(CallerHistory, "_read", lambda self, index: read.append(index) or original(self, index))
    loop.step()
    assert 0 < len(read) <= 4
    ((_, conversation),) = loop.create._engine._resources.conversations._kept.newest_first()
    assert conversation.history.reloads == 1


@pytest.mark.parametrize("provider", APIS)
@pytest.mark.parametrize("thread_id", ["t", None])
def test_the_model_reads_back_what_was_offloaded_and_that_is_not_offloaded(start, server, provider, thread_id):
    loop = start(provider, [calling("fetch", tokens=3_000)], offload_tokens=200, thread_id=thread_id).run()
    path = STORED.search(said(server.accepted[-1]))[0]
    server.script = [calling("recall_read", path=path, offset=100, limit=40), calling("recall_search", query="build")]
    loop.run("Look again.")
    assert prose(3_000).splitlines()[139] in said(loop.sent[-2][-1])
    assert path in said(loop.sent[-1][-1]) and edits(loop) == ["offload"]


@pytest.mark.parametrize("provider", APIS)
def test_its_session_is_like_any_other(start, server, provider, tmp_path):
    loop = start(provider, busy(), workspace=tmp_path / "workspace", record="all").run()
    (row,) = json.loads(sessions(loop, "list", "--json"))
    assert (row["thread"], row["goal"], row["steps"]) == ("t", TASK, len(server.accepted))
    assert row["compressions"]["offload"] == 1
    assert row["id"] in sessions(loop, "show", "latest")
    assert json.dumps(prose(3_000, 98)) in sessions(loop, "export", "latest")
    sessions(loop, "verify")


def test_the_example_reads_more_than_its_window_holds(server, tmp_path, monkeypatch, capsys):
    modules = ["argparse", "json.decoder", "json.encoder", "textwrap", "shlex", "fnmatch", "glob", "heapq", "queue"]
    script = [calling("read_source", module=module) for module in [*modules, "no.such"]]
    server.play(Chat(), [*script, calling("recall_search", query="ArgumentParser")], 24_000)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    monkeypatch.setattr(sys, "argv", ["sdk_loop.py", "local"])
    with using_clock(SetClock()):  # background notes end at once, so every run is the same
        runpy.run_path(str(ROOT / "examples" / "sdk_loop.py"), run_name="__main__")
    assert capsys.readouterr().out == "Done.\n" and server.refused == []
    assert STORED.search(server.accepted[-1]["messages"][-1]["content"])


def test_the_loop_in_the_docs_runs(start, server, tmp_path, monkeypatch):
    loop = start("chat", [calling("fetch", tokens=30_000)], window=128_000)
    monkeypatch.chdir(tmp_path)
    names = {}
    samples = SAMPLE.findall((ROOT / "docs" / "integrations.md").read_text("utf-8"))
    exec(next(sample for sample in samples if "def run_agent" in sample), names)
    answer = names["run_agent"](loop.client, "local", TASK, loop.arguments["tools"], lambda name, _: prose(30_000))
    assert answer == "Done." and STORED.search(said(loop.sent[-1]))


def test_neither_sdk_nor_its_langchain_package_is_imported():
    code = "import sys; from context_compression import compressed; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "context_compression.sdk.wrapper" in imported
    assert not {"openai", "anthropic", "langchain_openai", "langchain_anthropic"} & set(imported)


@pytest.mark.long
@pytest.mark.skipif(not LONG.exists(), reason="The recorded long sessions are not here")
@pytest.mark.parametrize("provider", APIS)
def test_a_recorded_long_session_fits_in_32k_with_its_task(start, server, provider):
    recorded = read_transcripts(LONG)[0].messages
    replies = [
        AIMessage(m.text or "" if m.tool_calls else m.text or "Done.", tool_calls=m.tool_calls)
        for m in recorded
        if isinstance(m, AIMessage)
    ]
    results = {m.tool_call_id: m.text or "No output." for m in recorded if isinstance(m, ToolMessage)}
    task = next(m.text for m in recorded if isinstance(m, HumanMessage))
    loop = start(provider, replies, window=32_000)
    loop.run_tool = lambda call_id, name, arguments: results[call_id]
    for before, message in itertools.pairwise([None, *recorded]):
        if isinstance(message, HumanMessage):
            loop.say(message.text)
        elif isinstance(message, AIMessage):
            if isinstance(before, AIMessage) and not before.tool_calls:
                loop.say("Go on.")
            loop.step()
    assert server.refused == [] and len(server.accepted) == len(replies) > 100
    assert all(task.strip() in said(body) for body in server.accepted)
    assert "summary" in edits(loop)
