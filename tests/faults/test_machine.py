"""The five promises hold after every step of random conversations. `MACHINE_LENGTH=100` runs 100 times as many."""

import dataclasses
import logging
import os

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from context_compression.core import policy, summary
from context_compression.core.budget import Room
from context_compression.engine import cutter, notes
from tests.faults.machine import Conversation
from workspace_fs import Workspace

EXAMPLES, QUICK_EXAMPLES = 20, 6
LENGTH = float(os.environ.get("MACHINE_LENGTH", 1))


def run(examples):
    options = settings(
        max_examples=examples,
        stateful_step_count=16,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(int(os.environ.get("MACHINE_SEED", 0)))(lambda: Conversation()), settings=options)


def test_the_five_promises_hold_after_every_step(pytestconfig, caplog):
    # A captured warning holds its error, and so its conversation: a long run would take gigabytes.
    caplog.set_level(logging.ERROR, "context_compression")
    run(int((EXAMPLES if pytestconfig.getoption("long") else QUICK_EXAMPLES) * LENGTH))


def overrate_the_window(patch):
    budget = Room.budget
    patch.setattr(
        Room, "budget", lambda room, config: budget(dataclasses.replace(room, window=room.window * 2), config)
    )


def cut_without_storing(patch):
    write = Workspace.write_many
    patch.setattr(
        Workspace, "write_many", lambda self, files: write(self, {k: v for k, v in files.items() if "/tool_" not in k})
    )


def leave_the_task_out(patch):
    render = summary.render_words
    patch.setattr(summary, "render_words", lambda said, count: render(said[1:], count))


def edit_in_silence(patch):
    patch.setattr(cutter, "announce", lambda *args, **details: None)


def edit_early_and_often(patch):
    budget = Room.budget
    patch.setattr(Room, "budget", lambda room, config: budget(room, config.model_copy(update={"trigger": 0.4})))


def clear_results_without_notes(patch):
    truncate = policy.truncate
    patch.setattr(policy, "truncate", lambda *args, clears_results: truncate(*args, clears_results=True))


def never_catch_up(patch):
    catch_up = notes.NoteTaker._catch_up
    patch.setattr(notes.NoteTaker, "_catch_up", lambda self, unread: catch_up(self, []))


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        (overrate_the_window, "Fits"),
        (cut_without_storing, "Lossless"),
        (leave_the_task_out, "On goal"),
        (edit_in_silence, "Cheap: the prefix changed"),
        (edit_early_and_often, "Cheap: an edit"),
        (clear_results_without_notes, "Remembers"),
        (never_catch_up, "Remembers"),
    ],
)
def test_breaking_a_promise_fails_the_machine(sabotage, complaint, monkeypatch):
    sabotage(monkeypatch)
    with pytest.raises(AssertionError, match=f"^{complaint}"):
        run(EXAMPLES)
