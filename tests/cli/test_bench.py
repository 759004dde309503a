import csv
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.replay.recordings import long_session, save, say, step

SESSIONS = Path(__file__).parents[3] / "shared" / "data" / "sessions"


def test_a_long_session_fits_and_is_rebuilt(command, tmp_path):
    done = command("bench", save(tmp_path, long_session()), "--window", 8000, "--json")
    assert done.exit_code == 0, done.output
    report = json.loads(done.stdout)
    total, (session,) = report["total"], report["sessions"]
    assert (total["completed"], total["history_exact"], total["task_kept"]) == (1, 1, 1)
    assert (total["rejected_requests"], total["broken_pairs"]) == (0, 0)
    assert max(session["tokens"]) <= 8000 < max(session["uncompressed_tokens"])
    calls = {edit["layer"]: edit["step"] - 1 for edit in session["edits"]}
    assert calls["offload"] == 3
    assert session["tokens"][calls["summary"]] < session["tokens"][calls["summary"] - 1]


def test_json_names_threads_steps_and_edits_as_sessions_does(command, tmp_path):
    kept = "--workspace", tmp_path / "kept", "--json"
    (session,) = json.loads(command("bench", save(tmp_path, long_session(3)), "--window", 8000, *kept).stdout)[
        "sessions"
    ]
    shown = json.loads(command("sessions", "show", "latest", *kept).stdout)
    edits = [{"step": turn["step"], **edit} for turn in shown["timeline"] for edit in turn["edits"]]
    assert edits and session["edits"] == edits
    assert session["thread"] == shown["thread"]


def test_names_stay_text_in_every_output(command, tmp_path):
    name = "=1+[red]<b>&\x1b[2J"
    done = command("bench", save(tmp_path, long_session(2), f"{name}.json"), "--out", tmp_path / "out")
    assert done.exit_code == 0, done.output
    assert "\x1b[2J" not in done.output
    assert r"=1+[red]<b>&\x1b[2J" in done.stdout
    assert "not task success" in " ".join(done.stdout.split())
    with (tmp_path / "out/bench.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["name"] == f"'{name}"
    assert r"=1+[red]<b>&\x1b[2J" in ElementTree.parse(tmp_path / "out/bench.svg").getroot().itertext()
    assert json.loads((tmp_path / "out/bench.json").read_text())["sessions"][0]["name"] == name


def test_a_bad_file_does_not_stop_the_others(command, tmp_path):
    save(tmp_path, {"not": "a session"}, "a.json")
    save(tmp_path, long_session(2), "b.json")
    done = command("bench", tmp_path, "--json")
    assert done.exit_code == 1
    assert "a.json: no OpenAI or LangChain messages" in done.stderr
    assert json.loads(done.stdout)["total"]["completed"] == 1


def test_each_run_has_its_own_thread_in_a_kept_workspace(command, tmp_path):
    file = save(tmp_path, long_session(2))
    for _ in range(2):
        assert command("bench", file, "--workspace", tmp_path / "kept", "--trigger", 50000).exit_code == 0
    assert len(list((tmp_path / "kept/.cache/threads").iterdir())) == 2


@pytest.mark.parametrize(
    "wrong",
    [
        "missing.json",
        "--trigger=1.5",
        "--trigger=soon",
        "--trigger=nan",
        "--trigger=200000",
        "--preset=x",
        "--window=0",
        pytest.param(f"--window={10**400}", id="vast"),
    ],
)
def test_a_wrong_call_exits_with_2(command, tmp_path, wrong):
    done = command("bench", save(tmp_path, long_session(1)), wrong)
    assert done.exit_code == 2
    assert wrong.strip("-").partition("=")[0] in done.stderr
    assert "CompressionConfig" not in done.stderr and "\\n" not in done.stderr


def test_help_does_not_import_langchain():
    arguments = [sys.executable, "-X", "importtime", "-m", "context_compression.cli", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "bench" in done.stdout
    assert "typer" in done.stderr
    assert "langchain" not in done.stderr


@pytest.mark.skipif(not SESSIONS.is_dir(), reason="the recorded sessions are not in the repository")
@pytest.mark.parametrize("name", ["openhands-fastjson2-2775", "opencode-planning-1", "swe-agent-moto-6055"])
def test_real_sessions(command, name):
    done = command("bench", SESSIONS / f"{name}.json.gz", "--window", 32000, "--json")
    total = json.loads(done.stdout)["total"]
    assert (total["history_exact"], total["task_kept"]) == (1, 1)
    assert (total["rejected_requests"], total["broken_pairs"]) == (0, 0)


def test_one_of_a_thing_is_singular(command, tmp_path):
    output = command("bench", save(tmp_path, long_session(0))).output
    assert "1 of 1 session, 1 step" in output
    assert not re.search(r"\b1 (step|session)s", output)


def test_a_session_that_no_agent_can_be_built_for_does_not_stop_the_others(command, tmp_path):
    save(tmp_path, [say("user", "Go."), *step("c", name="read\0"), say("assistant", "Done.")], "a.json")
    save(tmp_path, long_session(1), "b.json")
    done = command("bench", tmp_path, "--out", tmp_path / "out")
    assert done.exit_code == 1
    assert "a: stopped after 0 steps" in done.stderr and "1 of 2 sessions" in done.stdout
