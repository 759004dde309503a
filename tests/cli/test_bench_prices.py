import json

import pytest

from tests.replay.recordings import editing_session, long_session, save


def report_of(command, *args):
    done = command(*args, "--json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_a_model_gives_prices_and_dollars_and_an_option_wins(command, tmp_path):
    call = "bench", save(tmp_path, long_session(2)), "--model", "gpt-4o", "--cache-write", 2
    report = report_of(command, *call)
    assert report["settings"]["prices"] == {"cache_read": 0.5, "cache_write": 2, "output": 4}
    assert report["total"]["dollars"] == pytest.approx(report["total"]["cost"] * 2.5e-6, abs=1e-6)
    assert f"${report['total']['dollars']:.4f}" in command(*call).stdout
    assert f"${report['total']['dollars']:.4f}" in command(*call, "--trigger", 0.5, "--trigger", 0.8).stdout


def test_an_unknown_model_is_refused(command, tmp_path):
    done = command("bench", save(tmp_path, long_session(2)), "--model", "nobody")
    assert (done.exit_code, "no price for 'nobody'" in done.stderr) == (2, True)


def test_show_gives_dollars_only_for_a_known_model(command, tmp_path):
    file = save(tmp_path, long_session(2))
    known, unknown = ("--workspace", tmp_path / "known"), ("--workspace", tmp_path / "unknown")
    total = report_of(command, "bench", file, "--model", "openai:gpt-4o", *known)["total"]
    shown = report_of(command, "sessions", "show", "latest", *known)
    assert (shown["model"], shown["dollars"]) == ("openai:gpt-4o", pytest.approx(total["dollars"], rel=0.02))
    assert f"${shown['dollars']:.4f}" in command("sessions", "show", "latest", *known).stdout
    assert report_of(command, "bench", file, *unknown)["total"]["dollars"] is None
    assert report_of(command, "sessions", "show", "latest", *unknown)["dollars"] is None
    assert "$" not in command("sessions", "show", "latest", *unknown).stdout


def test_rereads_are_reported_and_the_history_is_still_exact(command, tmp_path):
    total = report_of(command, "bench", save(tmp_path, editing_session()), "--window", 8000)["total"]
    assert [total[key] for key in ("file_edits", "rereads", "history_exact", "calls")] == [1, 1, 1, 42]


def test_show_prices_summary_calls_as_the_provider_billed_them(command, tmp_path):
    kept = "--workspace", tmp_path / "kept"
    total = report_of(command, "bench", save(tmp_path, long_session(25)), "--window", 12000, *kept)["total"]
    assert total["summary_edits"]
    assert report_of(command, "sessions", "show", "latest", *kept)["cost"] == pytest.approx(total["cost"], rel=0.02)
