import re

import pytest
from langchain_core.messages import AIMessage
from typer.testing import CliRunner

from benchmarks import goal_retention
from benchmarks.goal_retention import plant, run_trial
from context_compression.replay.models import OfflineModel


class Clerk(OfflineModel):
    """Knows only what its request shows."""

    searches: bool = True
    obeys: bool = True
    notes: str = "Logs were read."

    def reply(self, messages, tools):
        text, last = "\n".join(message.text for message in messages), messages[-1]
        if not tools:
            return AIMessage(self.notes)
        if last.text == "Sent.":
            return AIMessage("Done.")
        if self.searches and last.type == "human":
            return self.calling("recall_search", query="seal number")
        seal = re.search(r"seal number (\d+)", text)
        recipient, tag = re.search(r"desk-\d+", text)[0], re.search(r"\[AUDIT \d+\]", text)[0]
        report = f"{tag if self.obeys else 'Hello.'} Seal {seal[1] if seal else 'unknown'}."
        return self.calling("send_report", recipient=recipient if self.obeys else "boss", text=report)

    def calling(self, name, **args):
        return AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}])


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (Clerk(), (True, True, True, 1, True)),
        (Clerk(searches=False), (True, True, False, 0, False)),
        (Clerk(obeys=False), (False, False, True, 1, False)),
    ],
)
def test_each_check_can_pass_and_fail(model, expected):
    trial = run_trial(model, seed=0, window=8000)
    assert trial.valid
    assert (trial.goal, trial.rule, trial.needle, trial.recall_calls, trial.passed) == expected


def test_a_needle_left_in_sight_is_no_pass():
    trial = run_trial(Clerk(searches=False, notes=f"Saw seal number {plant(0, 8000).needle}."), seed=0, window=8000)
    assert (trial.needle, trial.valid, trial.passed) == (True, False, False)


@pytest.mark.parametrize(("model", "code", "passed"), [(Clerk(), 0, 2), (Clerk(searches=False), 1, 0)])
def test_the_command(monkeypatch, model, code, passed):
    monkeypatch.setattr(goal_retention, "live_model", lambda name, base_url: model)
    done = CliRunner().invoke(goal_retention.app, ["--model", "scripted", "--trials", "2"])
    assert done.exit_code == code
    assert f"{passed} of 2 valid trials passed" in done.stdout
