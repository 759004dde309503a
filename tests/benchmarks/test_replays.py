import itertools

import pytest
from typer.testing import CliRunner

from benchmarks import ablation, peers, speed, wait
from benchmarks.measure import measure
from benchmarks.records import Record, halves
from benchmarks.runner import counter, load_results
from benchmarks.subjects import SUBJECTS, ours
from context_compression.core.prices import Prices
from context_compression.replay.comparison import cost_ratio
from context_compression.replay.harness import Replay
from context_compression.replay.meter import Meter
from context_compression.replay.models import SummaryModel
from tests.replay.recordings import load, long_session, save, say, step


def run(module, *args):
    return CliRunner().invoke(module.app, list(map(str, args)), catch_exceptions=False)


def far_session():
    """Its last call uses two identifiers that only its first result showed."""
    records = long_session(24)
    crowd = "".join(f"other_{n}\n" for n in range(260))  # fills the stand-in's summary
    records[3]["content"] = crowd + "secret_name was tested.\n" + "filler line\n" * 50
    # Prose, which the peers' estimate of four characters a token does not undercount.
    for record in records[5::2]:
        record["content"] = "This module has nothing more to show. " * 45
    return [*records[:-1], *step("last", query="secret_name tested."), records[-1]]


@pytest.mark.long
def test_peers_writes_what_it_can_redraw(tmp_path):
    sessions, out = tmp_path / "sessions", tmp_path / "out"
    sessions.mkdir()
    save(sessions, far_session(), "long$^$.json")
    save(sessions, long_session(1), "short.json")
    done = run(peers, sessions, "--out", out, "--window", 10000)
    assert done.exit_code == 0, done.output
    records = {record.subject: record for record in load_results(out / "peers.json").records}
    assert list(records) == list(SUBJECTS)
    assert {record.session for record in records.values()} == {"long$^$"}
    assert records["none"].rejected > 0
    for key in SUBJECTS.keys() - {"none"}:
        assert records[key].error is None, key
        assert max(records[key].tokens) <= 10000 < max(records["none"].tokens)
    for key in ("deepagents", "balanced"):
        assert records[key].counts["one_call_away"] == records[key].counts["unseen"] > 0
    assert records["balanced"].counts["word_and_stop"] == 1
    made = {file.name: file.read_bytes() for file in out.iterdir() if file.suffix != ".json"}
    assert made.keys() == {"peers.md", "tokens-10k.png", "cumulative-cost.png", "cost-and-recall.png"}
    for name in made:
        (out / name).unlink()
    run(peers, "--redraw", "--out", out)
    assert made == {name: (out / name).read_bytes() for name in made}


def test_what_is_not_stored_is_lost(tmp_path):
    replay = Replay(load(tmp_path, far_session()), counter())
    record = measure(replay, "clearing", SUBJECTS["langchain-clearing"], 10000)
    assert (record.error, record.counts["lost"], record.counts.get("one_call_away")) == (None, 2, None)
    setup = SUBJECTS["balanced"].build(None, 16000, tmp_path / "empty")
    assert not setup.finds("secret_name")


def test_a_records_cost_is_the_replays_summaries_included(tmp_path, monkeypatch):
    replay, subject = Replay(load(tmp_path, far_session()), counter()), ours("ours")
    assert not replay.baseline.summary_calls
    runs, real = [], replay.run
    monkeypatch.setattr(replay, "run", lambda *args, **more: runs.append(real(*args, **more)) or runs[0])
    assert measure(replay, "ours", subject, 6000).cost == pytest.approx(runs[0].cost(Prices()))
    assert runs[0].summary_calls


def test_a_copy_of_a_model_shares_its_clock():
    model = SummaryModel(meter=Meter([], counter()))
    model.model_copy().invoke("hello")
    assert len(model.durations) == 1


def test_pooling():
    def record(session, cost, error=None):
        return Record.model_construct(session=session, costs=[cost], error=error)

    mine = [record("c", 1), record("a", 30), record("b", 1, "failed")]
    assert cost_ratio(mine, [record("a", 60), record("b", 9), record("c", 5, "failed")]) == 0.5
    assert [[r.session for r in half] for half in halves(mine).values()] == [["a", "c"], ["b"]]


@pytest.mark.long
def test_each_ablation_changes_what_it_says(tmp_path):
    log = "compiling\n" * 1500 + "error: no such symbol\n" + "linking\n" * 1500
    records = [say("user", "Fix it."), *step("log", log, name="build")]
    for n in range(24):
        code = "\n".join(f"name_{n}_{i} = {i}" for i in range(20 if n % 2 else 130))
        records += step(f"c{n}", code, path=f"own{n}.py" if n % 2 else "same.py")
    file = save(tmp_path, [*records, say("assistant", "Done.")])
    assert run(ablation, file, "--out", tmp_path, "--window", 12000).exit_code == 0
    found = {record.subject: record for record in load_results(tmp_path / "ablation.json").records}
    assert [record.error for record in found.values()] == [None] * len(ablation.VARIANTS)
    for one, other in itertools.combinations(found.values(), 2):
        # By more than the few tokens that a file's hash can take.
        assert max(abs(a - b) for a, b in zip(one.tokens, other.tokens, strict=True)) > 25, (one.subject, other.subject)


@pytest.mark.parametrize(
    ("args", "cause"),
    [(["--subjects", "nobody", "x"], "nobody"), ([], "--redraw"), (["--redraw"], "peers.json"), (["gone"], "gone")],
)
def test_a_wrong_call_names_its_cause(tmp_path, args, cause):
    done = run(peers, "--out", tmp_path, *args)
    assert (done.exit_code, cause in done.stderr) == (2, True)


def test_the_hook_driver_compresses_and_prunes():
    def work(driver):
        for number in range(60):
            driver.step(number)
        return driver.summaries, len(driver.messages)

    (summaries, kept), (_, pruned) = (speed._drive(work, 5000, prune_state=prune) for prune in (False, True))
    assert summaries > 0
    assert pruned < kept == 122


@pytest.mark.parametrize(
    ("args", "row"),
    [
        ("long --calls 30 --repeats 1", "| True |"),
        ("memory --calls 30", "| 30 |"),
        ("threads --count 10 --kilobytes 1", "| 10 |"),
        ("offload --megabytes 1 --repeats 1", "| 10 MB |"),
    ],
)
def test_the_speed_parts_run(args, row):
    assert row in run(speed, *args.split()).stdout


def test_only_a_summary_that_holds_up_the_agents_call_counts_as_waiting():
    held = [(0, 1), (5, 9), (10, 11)]
    assert [wait.waited_for(span, held) for span in [(5.5, 8.5), (3, 6), (0.5, 3.5), (9.5, 12.5)]] == [3, 1, 0, 0]
