import json
import os
import re
import shutil
import subprocess
import sys
from datetime import date

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_from_dict
from langgraph.checkpoint.memory import InMemorySaver

from context_compression import compact
from context_compression.cli.sessions import common, upkeep
from context_compression.engine import engine
from context_compression.memory import chat_memory
from context_compression.sessions.codec import decode_message
from tests.sessions.support import age, busy, exactly, files_in, session_of
from tests.support import STORED, Provider, Rig, call, calling, prose, returning, said, summarizer, whole, work

NASTY = "\x1b[2J\x1b]0;x\x07\x9b\x08\u202e\r[red]"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    rig = busy(workspace=tmp_path_factory.mktemp("recorded"), system_prompt="Be brief.")
    return rig, rig.run(thread="t")


@pytest.fixture
def rig(recorded, tmp_path):
    """Its workspace is copied to `tmp_path`, where `sessions` looks."""
    shutil.copytree(recorded[0].workspace.location, tmp_path, dirs_exist_ok=True)
    return recorded[0]


@pytest.fixture
def sessions(command, tmp_path):
    return lambda *args: command("sessions", *args, "--workspace", tmp_path)


def data(done):
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_list(sessions, rig):
    (row,) = data(sessions("list", "--json"))
    assert (row["thread"], row["goal"], row["steps"]) == ("t", "Build the parser.", len(rig.model.requests))
    assert row["compressions"] == {name: rig.fired.count(name) for name in ("offload", "truncate", "summary")}
    assert row["id"] in sessions("list").stdout
    assert common.DEFAULT_WORKSPACE == engine.DEFAULT_WORKSPACE


def test_by_default_the_goal_is_known_once_something_is_archived(sessions, tmp_path):
    busy(workspace=tmp_path, record="edits").run("Long task.", "long")
    assert [row["goal"] for row in data(sessions("list", "--json"))] == ["Long task."]
    busy(1, workspace=tmp_path, record="edits").run("Short task.", "short")
    assert {row["goal"] for row in data(sessions("list", "--json"))} == {"Long task.", None}
    assert 'record="all"' in sessions("list").stdout


def test_list_and_help_do_not_import_langchain(rig, tmp_path):
    for arguments in (["--help"], ["sessions", "list", "--workspace", tmp_path]):
        line = [sys.executable, "-X", "importtime", "-m", "context_compression.cli", *arguments]
        imported = subprocess.run(line, capture_output=True, text=True, check=True).stderr
        assert "typer" in imported
        assert not re.search(r"\| +(langchain|langgraph|tiktoken)", imported)


def test_show_prices_each_turn(sessions, rig):
    def report(read, write, output):
        prices = "--cache-read", read, "--cache-write", write, "--output-price", output
        return data(sessions("show", "latest", "--json", *prices))

    summaries = [event for event in rig.events if event["layer"] == "summary"]
    flat = report(1, 1, 2)
    paid = sum(event["summary_input_tokens"] + 2 * event["summary_output_tokens"] for event in summaries)
    assert flat["cost"] == flat["tokens"] + paid
    first, second = report(0.1, 1.25, 5)["timeline"][:2]
    assert second["cost"] == pytest.approx(0.1 * first["tokens"] + 1.25 * (second["tokens"] - first["tokens"]))
    assert len(flat["summaries"]) == len(summaries)
    shown = sessions("show", "latest").stdout
    assert all(text in shown for text in ("tool:fetch", "layer 3 summary", "Ship the parser", "input tokens per step"))


def test_show_shortens_summaries_and_json_does_not(sessions, tmp_path):
    notes = "## Learnt\n" + "\n".join(f"- Fact {n}." for n in range(20))
    busy(workspace=tmp_path, summary_model=summarizer(notes)).run()
    shown = sessions("show", "latest").stdout
    assert "Fact 0." in shown and "Fact 19." not in shown and "--json" in shown
    assert "Fact 19." in data(sessions("show", "latest", "--json"))["summaries"][0]["text"]


def test_show_gives_an_offloaded_result_one_size(sessions, tmp_path):
    Rig([calling("fetch", tokens=9_000)], workspace=tmp_path).run()
    report = data(sessions("show", "latest", "--json"))
    (edit,) = report["timeline"][-1]["edits"]
    assert edit["tokens_after"] == report["timeline"][-1]["composition"]["tool:fetch"]
    assert edit["tokens_before"] - edit["tokens_after"] == report["tokens_saved"]


def layers_by_step(sessions):
    timeline = data(sessions("show", "latest", "--json"))["timeline"]
    return {row["step"]: [edit["layer"] for edit in row["edits"]] for row in timeline if row["edits"]}


@pytest.mark.parametrize("words", ["Go on.", prose(40_000)], ids=["alone", "under a later cut"])
def test_a_cut_is_shown_on_the_branch_that_it_was_made_for(sessions, tmp_path, words):
    rig = Rig(work(8), workspace=tmp_path, checkpointer=InMemorySaver())
    rig.run(thread="t")
    compact(rig.agent, {"configurable": {"thread_id": "t"}})
    Rig(workspace=tmp_path).run(thread="t")
    assert layers_by_step(sessions) == {}
    rig.run(words, "t")
    assert layers_by_step(sessions) == {11: ["summary", *rig.fired]}
    assert bool(rig.fired) == (words != "Go on.")


def test_an_offload_is_shown_on_the_branch_that_has_its_result(sessions, tmp_path):
    rig = Rig([calling("fetch", tokens=9_000)], workspace=tmp_path, checkpointer=InMemorySaver())
    rig.agent.invoke({"messages": ["Go."]}, {"configurable": {"thread_id": "t"}}, interrupt_after=["tools"])
    Rig(workspace=tmp_path).run("Go.", "t")
    rig.run(None, "t")
    assert layers_by_step(sessions) == {3: ["offload"]}


def test_request(sessions, rig):
    for step, sent in enumerate(rig.model.requests, 1):
        printed = data(sessions("request", "latest", step, "--json"))
        assert exactly(map(decode_message, printed["messages"])) == exactly(sent)
    assert "recall_read" in [schema["function"]["name"] for schema in printed["tools"]]
    assert rig.last[-1].content in sessions("request", "latest", step).stdout
    assert data(sessions("request", "t", "latest", "--json")) == printed


def test_diff_shows_each_layers_change(sessions, rig):
    actions = {"offload": "offloaded", "truncate": "shortened", "summary": "archived"}
    for edit in session_of(rig).log.edits:
        found = data(sessions("request", "latest", edit["step"], "--diff", "--json"))
        changed = [change for change in found if change["action"] == actions[edit["layer"]]]
        assert len(changed) == len(edit["message_ids"])
        assert all(change["before"] != change["after"] for change in changed)
        assert edit["paths"][0] in sessions("request", "latest", edit["step"], "--diff").stdout
    assert "Nothing was compressed" in sessions("request", "latest", 1, "--diff").stdout


def test_grep(sessions, rig):
    text = prose(4_000, 99).split("\n")[200]
    assert "No request had it.\n  Stored at step 2 by layer 1 offload, in /workspace/" in sessions("grep", text).stdout
    (found,) = data(sessions("grep", text, "--json"))
    assert {"id", "matches", "visible_in", "unsearched"} < found.keys()
    assert list(found["matches"][0]) == ["subject", "excerpt", "entered", "left", "layer", "path", "last_branch"]
    assert data(sessions("grep", "be BRIEF", "-i", "--json"))[0]["visible_in"] == ["the system prompt"]
    assert data(sessions("grep", ".*", "--json")) == []


def test_grep_suggests_ignoring_case_only_if_that_would_match(sessions, rig):
    assert "Add -i" in sessions("grep", "be BRIEF").stdout
    assert sessions("grep", "be LONG").stdout == "Not found in 1 session.\n"


@pytest.mark.parametrize(("form", "load"), [("langchain", messages_from_dict), ("openai", list)])
def test_an_export_resumes_in_another_thread_and_workspace(sessions, rig, recorded, form, load):
    done = sessions("export", "latest", "--format", form)
    assert not STORED.search(done.stdout)
    resumed = Rig(work(2), window=8_000)
    state = resumed.run([*load(data(done)), HumanMessage("Go on.")], "another")
    original = rig.history(recorded[1])
    assert said(resumed.history(state)[: len(original)]) == said(original)
    assert "Build the parser." in whole(resumed.last)
    assert data(sessions("export", "latest", "--format", "openai", "--system"))[0]["content"] == "Be brief."


def test_a_call_that_did_not_parse_keeps_its_result_in_an_openai_export(sessions, tmp_path):
    bad = AIMessage("", invalid_tool_calls=[{"id": "c", "name": "fetch", "args": "{oops", "error": None}])
    Rig(workspace=tmp_path, record="all").run([HumanMessage("Go."), bad, ToolMessage("No.", tool_call_id="c")])
    assert "{oops" in whole(Rig().run(data(sessions("export", "latest", "--format", "openai"))))


def test_an_unrecorded_tail_is_exported_only_on_request(sessions, tmp_path):
    busy(workspace=tmp_path, record="edits").run()
    for done in (sessions("export", "latest"), sessions("request", "latest", 16)):
        assert (done.exit_code, done.stdout) == (1, "")
        assert 'record="all"' in done.stderr
    assert "--partial" in sessions("export", "latest").stderr
    done = sessions("export", "latest", "--partial")
    assert f"only the first {len(data(done))} messages" in done.stderr


def test_an_export_warns_of_results_that_it_lacks(sessions, tmp_path):
    Rig([calling("probe")], tools=[returning("x", return_direct=True)], workspace=tmp_path, record="all").run()
    assert "ends in tool calls" in sessions("export", "latest").stderr


def test_markdown_keeps_messages_as_text(sessions, tmp_path):
    Rig(workspace=tmp_path, record="all").run("```\n<script>\x1b")
    sessions("export", "latest", "--format", "markdown", "--out", tmp_path / "out.md")
    assert (tmp_path / "out.md").read_text().startswith("## 1. user\n\n````\n```\n<script>\x1b\n````\n")


def test_control_characters_never_reach_the_terminal(sessions, tmp_path):
    script = [AIMessage(NASTY, tool_calls=[call("probe"), call(NASTY)]), *work(14)]
    tools = [returning(f"{prose(150)}\n{NASTY}\n{prose(4_000)}")]
    Rig(script, window=8_000, workspace=tmp_path, tools=tools, record="all", name="a\x1b").run(NASTY, NASTY)
    requests = [("request", "latest", 2, *more) for more in ([], ["--diff"])]
    for arguments in (("list",), ("show", "latest"), *requests, ("grep", "[red]"), ("export", "latest")):
        for more in (["--json"], ["--format", "markdown"] if "export" in arguments else []):
            output = sessions(*arguments, *more).output
            assert "[red]" in output
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", output)


@pytest.mark.parametrize(
    "arguments",
    [
        ["show", "zz"],
        ["show", "latest", "--cache-read", "inf"],
        ["request", "latest", 0],
        ["request", "latest", 999],
        ["request", "latest", "last"],
        ["grep", ""],
        ["grep", "x", "--session", "zz"],
        ["export", "latest", "--format", "markdown", "--json"],
        ["prune", "--yes"],
        ["prune", "--older-than", "30", "--yes"],
    ],
    ids=str,
)
def test_a_wrong_call_gets_one_line(sessions, rig, arguments):
    done = sessions(*arguments)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_an_empty_workspace(sessions, tmp_path):
    assert data(sessions("list", "--json")) == []
    assert [sessions(*arguments).exit_code for arguments in (["show", "latest"], ["verify"])] == [2, 2]
    pruned = sessions("prune", "--older-than", "30d", "--yes")
    assert pruned.exit_code == 0 and f"{tmp_path} holds nothing" in pruned.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("folder", ["tool_results", "tool_inputs", "session_history", "cuts"])
@pytest.mark.parametrize("harm", ["delete", "change"])
def test_verify_names_the_damaged_file(sessions, rig, tmp_path, folder, harm):
    assert data(sessions("verify", "--json"))["ok"]
    file = min(file for file in files_in(tmp_path) if folder in file.relative_to(tmp_path).parts)
    if harm == "delete":
        file.unlink()
    else:
        file.write_bytes(file.read_bytes().replace(b"e", b"E", 1))
    done = sessions("verify")
    assert done.exit_code == 1
    assert file.name in done.stdout


def rewrite_log(folder, change):
    (log,) = folder.rglob("*.jsonl")
    log.write_bytes(change(log.read_text()).encode())


@pytest.mark.parametrize(
    "change",
    [lambda log: "\ufeff" + log.replace("\n", "\r\n\r\n"), lambda log: log + '{"format":1,"ty'],
    ids=["windows", "torn"],
)
def test_a_log_as_people_and_crashes_leave_it(sessions, rig, tmp_path, change):
    clean = data(sessions("show", "latest", "--json"))
    rewrite_log(tmp_path, change)
    assert data(sessions("show", "latest", "--json")) == clean
    assert sessions("verify").exit_code == 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Build the parser.", "Build the lexer.", "does not match its hash"),
        ("Be brief.", "Be bold.", "does not match its hash"),
        ('"start":0', '"start":"0"', "has lost"),
        ('{"format":1', '{"format":2', "Upgrade"),
    ],
)
def test_a_changed_log_is_never_misread(sessions, rig, tmp_path, old, new, cause):
    rewrite_log(tmp_path, lambda log: log.replace(old, new, 1))
    for done in (sessions("request", "latest", 1), sessions("export", "latest"), sessions("verify")):
        assert done.exit_code == 1
        assert cause in done.output


def test_prune_deletes_only_when_told_to(sessions, rig, tmp_path, monkeypatch):
    everything = files_in(tmp_path)
    age(tmp_path, 10)
    assert data(sessions("prune", "--older-than", "2w", "--yes", "--json"))["files"] == []
    shown = data(sessions("prune", "--older-than", "1w", "--json"))
    assert (shown["deleted"], len(shown["files"])) == (False, len(everything))
    assert "Add --yes" in sessions("prune", "--thread", "t").stdout
    assert files_in(tmp_path) == everything
    monkeypatch.setattr(upkeep, "_confirmed", lambda: True)
    assert "Deleted 1 session" in sessions("prune", "--thread", "t").stdout
    assert files_in(tmp_path) == set()


def test_prune_names_threads_by_their_ids_and_says_that_checkpoints_stay(sessions, tmp_path):
    Rig(workspace=tmp_path).run(thread="Ann:1")
    assert "thread Ann:1\n" in sessions("prune", "--thread", "Ann:1").stdout
    assert data(sessions("prune", "--thread", "Ann:1", "--yes", "--json"))["sessions"][0]["thread"] == "Ann:1"
    assert "Checkpoints are not deleted" in sessions("prune", "--help").stdout


def test_what_json_cannot_hold_is_exported_as_a_string(sessions, tmp_path):
    artifact = {date(2026, 1, 31): (1.5, float("nan")), (1, 2): {3: None}}
    probe = returning(("A table.", artifact), response_format="content_and_artifact")
    Rig([calling("probe")], tools=[probe], workspace=tmp_path, record="all").run()
    exported = data(sessions("export", "latest"))[2]["data"]["artifact"]
    assert exported == {"2026-01-31": [1.5, "nan"], "(1, 2)": {"3": None}}


@pytest.mark.parametrize("name", ["export", "view"])
def test_out_makes_its_folder_and_a_private_file(sessions, rig, tmp_path, name):
    out = tmp_path / "new" / "file"
    assert sessions(name, "latest", "--out", out).exit_code == 0
    assert "Build the parser." in out.read_text("utf-8")
    assert os.name == "nt" or out.stat().st_mode & 0o077 == 0
    done = sessions(name, "latest", "--out", out / "below")
    assert done.exit_code == 1 and "Could not write" in done.stderr


def test_grep_names_a_missing_file_and_searches_the_rest(sessions, rig, tmp_path):
    lost = next(tmp_path.rglob("tool_results/*"))
    lost.unlink()
    done = sessions("grep", "Build the parser.")
    assert done.exit_code == 1 and done.stderr.count(f"{lost.name} is missing") == 1
    assert "whole, first in message 1 (user)" in done.stdout


def test_grep_goes_on_past_an_unreadable_newest_session(sessions, rig, tmp_path):
    (log,) = tmp_path.rglob("*.jsonl")
    age(tmp_path, 1)
    log.with_name("newest.jsonl").write_text('{"format":2}\n')
    done = sessions("grep", "Build the parser.")
    assert done.exit_code == 1 and "session newest was not searched" in done.stderr
    assert f"Session {log.stem}" in done.stdout


def test_diff_does_not_call_recalled_turns_a_shortening(sessions, tmp_path):
    memory = chat_memory(tmp_path, turns=1, retrieve_tokens=300, record="all")
    agent, messages = create_agent(Provider(), [], middleware=memory), []
    for words in ("My heron is called Ambrose.", "It rains.", "It snows.", "What is my heron called?"):
        messages = agent.invoke({"messages": [*messages, HumanMessage(words)]})["messages"]
    found = data(sessions("request", "latest", 4, "--diff", "--json"))
    assert [change["action"] for change in found if "Ambrose" in change["after"]] == ["recalled"]
