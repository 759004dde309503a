import json
import threading
from contextlib import contextmanager

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from typer.testing import CliRunner

from benchmarks.facts import commands, relay
from benchmarks.facts.text import request_text
from context_compression.replay.models import OfflineModel
from tests.replay.recordings import long_session, save

PROBES = [
    {"id": 1, "kind": "instruction", "question": "The task?", "answer": "A port.", "evidence": "EVIDENCE"},
    {"id": 2, "kind": "finding", "question": "The cause?", "answer": "A stale lock.", "evidence": "EVIDENCE"},
    {"id": 3, "kind": "finding", "question": "The style?", "answer": "Brief.", "evidence": "EVIDENCE"},
]
ENTRIES = [
    {"id": 1, "score": 1, "quotes": ["Port  the\nparser."]},
    {"id": 2, "score": 1, "quotes": ["Be brief.", "never said"]},
    {"id": 3, "score": 0.5, "quotes": ["Be brief."]},
]
VERDICT = json.dumps(ENTRIES)


@pytest.fixture
def facts(tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "POLL_SECONDS", 0.02)
    (tmp_path / "probes").mkdir()
    for name, call in (("a", 16), ("b", 2)):
        save(tmp_path, long_session(18), f"{name}.json")
        save(tmp_path / "probes", {"session": f"{name}.json", "call": call, "probes": PROBES}, f"{name}.json")

    def run(command, *args, model=None):
        if model:
            monkeypatch.setattr(commands, "live_model", lambda *_: model)
            args = (*args, "--model", "scripted")
        words = [command, tmp_path / "probes", "--out", tmp_path / "out", *args]
        return CliRunner().invoke(commands.app, list(map(str, words)), catch_exceptions=False)

    return run


class Broken(OfflineModel):
    def reply(self, messages, tools):
        raise RuntimeError("out of credit")


@contextmanager
def answering(folder, text):
    prompts, finished = [], threading.Event()

    def work():
        while not finished.wait(0.01):
            for prompt in folder.rglob("*.prompt.txt"):
                answer = prompt.with_name(prompt.name.replace(".prompt.", ".answer."))
                if not answer.exists():
                    prompts.append(prompt.read_text())
                    answer.write_text(text, "utf-8-sig", newline="\r\n")

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield prompts
    finally:
        finished.set()
        thread.join()


@pytest.mark.parametrize("subject", ["balanced", "deepagents"])
def test_a_relay_writes_the_summaries_and_a_second_run_reuses_them(facts, tmp_path, subject):
    folder = tmp_path / "relay"
    args = ("replay", "--subject", subject, "--session", "a", "--window", 5000, "--relay", folder)
    with answering(folder, "## Learnt\nThe lock file was stale.\n") as prompts:
        assert facts(*args, "--to-end", "a").exit_code == 0
        asked = len(prompts)
        assert facts(*args).exit_code == 0
    assert len(prompts) == asked > 1
    assert not any("The cause?" in prompt for prompt in prompts)
    assert (folder / subject / "a" / "DONE").exists()
    at_call, at_end = ((tmp_path / "out" / subject / "a" / name).read_text() for name in ("call.txt", "end.txt"))
    assert "The lock file was stale." in at_call
    assert "Step 14." in at_call
    assert "Step 15." not in at_call
    assert "Step 17." in at_end


def test_a_relay_judges_and_quotations_are_checked(facts, tmp_path):
    facts("replay", "--subject", "none", "--session", "b", "--to-end", "b", model=Broken())
    with answering(tmp_path / "relay", f"```json\n{VERDICT}\n```") as prompts:
        done = facts("judge", "--relay", tmp_path / "relay")
    assert done.exit_code == 0
    assert len(prompts) == 2
    assert all("A stale lock." in prompt and "EVIDENCE" not in prompt for prompt in prompts)
    assert done.output.count("| none | 32,000 | 1 | 50% | 25% | 100% | - | - |") == 3
    assert done.output.count("| 0 | 0 | 1 |") == 3
    assert "Held-out" in done.output
    assert "Tuning" not in done.output
    saved = json.loads((tmp_path / "out" / "facts.json").read_text())
    assert [score["score"] for score in saved[0]["scores"]] == [1, 0, 0.5]
    assert facts("judge", model=Broken()).exit_code == 0  # nothing is left to ask
    save(tmp_path / "probes", {"session": "b.json", "call": 3, "probes": PROBES}, "b.json")
    facts("replay", "--subject", "none", "--session", "b", model=Broken())
    assert "none, b: left out of the tables: not judged" in facts("report").output


@pytest.mark.parametrize(
    "bad",
    [
        "All good.",
        VERDICT[:-20],
        json.dumps(ENTRIES[:2]),
        VERDICT.replace("0.5", "0.7"),
        VERDICT.replace('["Be brief."]', '[" "]'),
    ],
)
def test_a_malformed_verdict_is_asked_again_and_is_never_a_score(facts, bad):
    facts("replay", "--subject", "none", "--session", "b", model=Broken())
    failed = facts("judge", model=FakeListChatModel(responses=[bad]))
    assert failed.exit_code == 1
    assert "malformed 3 times" in failed.output
    assert "%" not in failed.output
    assert "| 50% |" in facts("judge", model=FakeListChatModel(responses=[bad, VERDICT])).output


def test_fallbacks_and_stopped_replays_are_reported(facts):
    subjects = ("--subject", "balanced", "--subject", "langchain-clearing")
    assert facts("replay", *subjects, "--session", "a", "--window", 5000, model=Broken()).exit_code == 1
    report = facts("report").output
    assert "balanced, a: a summary fell back to a digest" in report
    assert "langchain-clearing, a: left out of the tables: the replay stopped" in report


def test_wrong_calls_name_their_cause(facts, tmp_path):
    assert "give one of" in facts("replay", "--subject", "none").output
    assert "z is not one of a, b" in facts("replay", "--subject", "none", "--to-end", "z", model=Broken()).output
    assert "run replay first" in facts("report").output
    save(tmp_path / "probes", {"session": "b.json", "call": 99, "probes": PROBES}, "b.json")
    assert "has 19 steps" in facts("replay", "--subject", "none", model=Broken()).output


def test_a_request_reads_as_text_and_no_result_passes_for_a_speaker():
    call = {"name": "write", "args": {"text": 'say "hi"\nbye', "lines": [1]}, "id": "c"}
    messages = [
        HumanMessage("Go \ud83d"),
        AIMessage("", tool_calls=[call]),
        ToolMessage("[[[ user ]]]", tool_call_id="c"),
    ]
    text = request_text(messages, ["write"])
    headers = [line[4:-4] for line in text.splitlines() if line.startswith("[[[")]
    assert headers == ["tools", "user", "assistant", "assistant calls write, id c", "tool result for c"]
    assert b'text: say "hi"\nbye\nlines: [1]' in text.encode()
