import csv
import json
import sys

import pytest

from benchmarks.measure import measure
from benchmarks.runner import counter
from benchmarks.subjects import SUBJECTS
from context_compression.replay.harness import Replay
from tests.replay.recordings import load, long_session, save, say, step


def rows_of(done):
    assert done.exit_code == 0, done.output
    return {row["subject"]: row for row in json.loads(done.stdout)["comparison"]}


def prose_session(rounds):
    """The peers' estimate of four characters a token does not undercount it."""
    records = [say("user", "Read it all.")]
    for n in range(rounds):
        records += step(f"c{n}", "This module has nothing more to show. " * 90, path=f"src/m{n}.py")
    return [*records, say("assistant", "Done.")]


def test_the_figures_are_those_of_the_benchmarks(command, tmp_path):
    rows = rows_of(command("bench", save(tmp_path, prose_session(10)), "--window", 6000, "--peers", "--json"))
    assert list(rows) == ["no compression", *list(SUBJECTS)[1:]]
    assert rows["no compression"]["rejected_requests"] > 0 == rows["balanced"]["rejected_requests"]
    assert rows["deepagents"]["task_kept"] < 1 == rows["balanced"]["task_kept"]
    replay = Replay(load(tmp_path, prose_session(10)), counter())
    theirs, ours = (measure(replay, key, SUBJECTS[key], 6000, search=False) for key in ("deepagents", "balanced"))
    assert rows["deepagents"]["cost"] == pytest.approx(theirs.cost)
    # The hash in an archive's name takes a few tokens more or fewer.
    assert rows["balanced"]["cost_vs_deepagents"] == pytest.approx(ours.cost / theirs.cost, rel=0.01)


def test_a_session_that_a_peer_fails_does_not_make_it_cheap(command, tmp_path):
    for folder, records in (("hard", long_session(3)), ("easy", prose_session(1))):
        (tmp_path / folder).mkdir()
        save(tmp_path / folder, records)  # the same name, twice
    flags = "--window", 8000, "--peers", "--preset", "economy"
    done = command("bench", tmp_path / "easy", tmp_path / "hard", *flags, "--out", tmp_path / "out")
    assert done.exit_code == 0, done.output
    assert "langchain-clearing stopped after 3 steps" in done.stderr and "* 1 of 2" in done.stdout
    rows = {row["subject"]: row for row in json.loads((tmp_path / "out/comparison.json").read_text())["comparison"]}
    failed = rows["langchain-clearing"]
    alone = rows_of(command("bench", tmp_path / "easy", *flags, "--json"))["langchain-clearing"]
    assert (failed["completed"], failed["rejected_requests"], len(failed["failures"])) == (1, 1, 1)
    assert (failed["cost"], failed["cost_vs_deepagents"]) == (alone["cost"], alone["cost_vs_deepagents"])
    assert (rows["economy"]["completed"], "balanced" in rows) == (2, False)
    with (tmp_path / "out/comparison.csv").open(newline="") as file:
        assert [line["subject"] for line in csv.DictReader(file)] == list(rows)


def test_options_change_only_ours_and_prices_change_all(command, tmp_path):
    call = "bench", save(tmp_path, prose_session(2)), "--peers", "--preset", "balanced", "--model", "gpt-4o"
    plain, changed = (rows_of(command(*call, "--json", *more)) for more in ((), ("--set", "compact_tool=true")))
    assert [name for name in plain if plain[name] != changed[name]] == ["balanced"]
    assert all(row["dollars"] == pytest.approx(row["cost"] * 2.5e-6, abs=1e-6) for row in plain.values())
    shown = " ".join(command(*call, "--trigger", 0.5).stdout.split())
    assert "balanced at 0.5" in shown and f"deepagents ${plain['deepagents']['dollars']:.4f}" in shown
    assert "No session outgrows" in shown


def test_a_window_that_nothing_fits_is_reported(command, tmp_path):
    done = command("bench", save(tmp_path, prose_session(1)), "--window", 1, "--peers", "--model", "gpt-4o")
    assert (done.exit_code, done.stdout.count("* 0 of 1")) == (1, 6)


def test_curves_are_refused(command, tmp_path):
    done = command("bench", save(tmp_path, prose_session(1)), "--peers", "--curves", 2)
    assert (done.exit_code, "draws no curves" in done.stderr) == (2, True)


def test_only_peers_needs_the_extra(command, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "context_compression.replay.peers")
    monkeypatch.setitem(sys.modules, "langmem.short_term", None)
    file = save(tmp_path, prose_session(1))
    done = command("bench", file, "--peers")
    assert (done.exit_code, "pip install '.[bench]'" in done.stderr, "steps" in done.stderr) == (1, True, False)
    assert command("bench", file).exit_code == 0
