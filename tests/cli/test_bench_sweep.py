import csv
import json

import pytest

from context_compression.cli.sweep import verdict
from tests.replay.recordings import long_session, save, say, step


def row(trigger, cost, recall, completed=2):
    edits = {"offload_edits": 0, "truncate_edits": 1, "summary_edits": 0, "last_resort_edits": 0}
    counts = {"sessions": 2, "calls": 9, "completed": completed, "history_exact": completed}
    setting = {"preset": "balanced", "trigger": trigger, "trigger_tokens": trigger * 1000}
    return {**setting, **counts, **edits, "cost": cost, "cost_ratio": cost / 100, "far_recall": recall}


def test_each_setting_gives_what_it_would_alone(command, tmp_path):
    call = ("bench", save(tmp_path, long_session(20)), "--window", 12000, "--cache-read", 1, "--cache-write", 1)
    done = command(*call, "--trigger", 0.4, "--trigger", 0.85, "--trigger", "0.40", "--out", tmp_path / "out")
    assert done.exit_code == 0, done.output
    early, late = json.loads((tmp_path / "out/sweep.json").read_text())["sweep"]
    alone = json.loads(command(*call, "--json").stdout)["total"]["cost"]
    # Each run has a new thread id, and so an archive name whose hash takes a few tokens more or fewer.
    assert early["cost"] < 0.9 * late["cost"] and late["cost"] == pytest.approx(alone, rel=0.002)
    assert "Cheapest: --preset balanced --trigger 0.4," in done.stdout
    with (tmp_path / "out/sweep.csv").open(newline="") as file:
        assert [line["trigger"] for line in csv.DictReader(file)] == ["0.4", "0.85"]


def test_sweep_fills_in_what_is_left_out(command, tmp_path):
    report = json.loads(command("bench", save(tmp_path, long_session(1)), "--sweep", "--trigger", 0.6, "--json").stdout)
    assert [(row["preset"], row["trigger"]) for row in report["sweep"]] == [("balanced", 0.6), ("economy", 0.6)]
    assert "too short" in report["verdict"]


def test_one_bad_setting_stops_it_before_any_replay(command, tmp_path):
    done = command("bench", save(tmp_path, long_session(1)), "--preset", "economy", "--preset", "thrifty")
    assert (done.exit_code, "steps" in done.stderr, "preset" in done.stderr) == (2, False, True)


def test_the_verdict_prices_recall_and_passes_over_failures():
    text = verdict([row(0.1, 5, 1.0, completed=1), row(0.25, 40, 0.9), row(0.5, 60, 0.99), row(0.85, 80, 0.99)])
    assert text == (
        "Cheapest: --preset balanced --trigger 0.25, at 0.40 of the uncompressed cost and 90% far recall. "
        "Best recall: --preset balanced --trigger 0.5, with 99% at 0.60 of the uncompressed cost."
    )
    assert "--trigger 0.85" in verdict([row(0.5, 60.01, 0.9), row(0.85, 60.02, 0.9)])
    assert "none is recommended" in verdict([row(0.1, 5, 1.0, completed=1)])


def test_a_warning_of_the_layers_is_given_once(command, tmp_path, caplog):
    records = [say("user", "Go.")]
    for n in range(40):  # the stand-in's notes list every name, however short they should be
        records += step(f"c{n}", " ".join(f"name_{n}_{i}" for i in range(15)) + " word" * 1600)
    files = [save(tmp_path, records, name) for name in ("a.json", "b.json")]
    done = command("bench", *files, "--window", 16000, "--sweep", "--preset", "balanced")
    assert caplog.text.count("could not be merged") > 1
    assert done.stderr.count("could not be merged") == 1
