"""Pruning never breaks a session that it keeps."""

import os
import time
from types import SimpleNamespace

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool

from context_compression.sessions import retention
from context_compression.sessions.log import SessionLog, listed_sessions
from context_compression.sessions.retention import plan_prune
from context_compression.sessions.verify import verify
from tests.sessions.support import DAY, age, busy, exactly, files_in, requests_of, session_of
from tests.support import STORED, Rig, calling, prose, whole
from workspace_fs import open_workspace
from workspace_fs.paths import content_path


def prune(folder, days=7, **options):
    plan = plan_prune(open_workspace(folder), before=time.time() - days * DAY, **options)
    plan.carry_out()
    return plan


def touch_log(folder, session):
    os.utime(next(folder.rglob(f"{session}.jsonl")))


@pytest.mark.parametrize("thread", [None, "t"])
@pytest.mark.parametrize("record", ["edits", "all"])
def test_shared_files_stay_and_the_rest_goes(tmp_path, thread, record):
    options = {"workspace": tmp_path, "prune_state": True, "record": record}
    kept = busy(**options)
    state = kept.run("The kept task.", thread)
    name, needed, history = session_of(kept).log.id, files_in(tmp_path), exactly(kept.history(state))
    busy(20, **options).run("The old task, which reads the same documents.", thread)
    age(tmp_path, 30)
    touch_log(tmp_path, name)
    assert len(prune(tmp_path).sessions) == 1
    assert files_in(tmp_path) == needed
    assert verify(kept.workspace).damage == []
    assert exactly(kept.history(state)) == history
    age(tmp_path, 30)
    prune(tmp_path)
    assert files_in(tmp_path) == set()


def test_a_thread_goes_whole_and_others_are_untouched(tmp_path):
    kept = busy(workspace=tmp_path)
    kept.run(thread="kept")
    kept.workspace.write("notes.md", "a project file")
    needed = files_in(tmp_path)
    busy(workspace=tmp_path, prune_state=True).run(thread="gone")
    plan_prune(kept.workspace, thread="gone").carry_out()
    assert files_in(tmp_path) == needed
    assert kept.workspace.read("notes.md") == "a project file"
    assert requests_of(session_of(kept)) == list(map(exactly, kept.model.requests))


@pytest.mark.parametrize("prune_state", [False, True])
def test_content_that_another_thread_points_to_stays(tmp_path, prune_state):
    rig = busy(workspace=tmp_path, record="edits", prune_state=prune_state)
    state = rig.run([*rig.run(thread="old"), HumanMessage("Carry on here.")], "new")
    history = exactly(rig.history(state))
    plan_prune(rig.workspace, thread="old").carry_out()
    assert len(listed_sessions(rig.workspace)) == 1
    assert exactly(rig.history(state)) == history


def test_what_a_running_session_has_just_stored_stays(tmp_path):
    rig = busy(2, workspace=tmp_path)
    rig.run()
    (result,) = rig.workspace.list("/workspace/.cache/tool_results")
    stale, fresh = (content_path("tool_results", "x", text) for text in ("stale", "fresh"))
    rig.workspace.write(stale, "stale")
    folder = tmp_path / ".cache" / "shared" / "tool_results"
    (folder / f".{'a' * 16}.partial").touch()
    age(tmp_path, 30)
    (folder / f".{'b' * 16}.partial").touch()
    rig.workspace.write_many({fresh: "fresh", result.path: rig.workspace.read(result.path)})
    prune(tmp_path, days=0)
    kept = {f".{'b' * 16}.partial", *map(os.path.basename, (fresh, result.path))}
    assert {file.name for file in files_in(tmp_path)} == kept


def test_a_kept_log_with_lost_lines_keeps_its_whole_area(tmp_path):
    rig = busy(workspace=tmp_path, prune_state=True)
    state = rig.run(thread="t")
    age(tmp_path, 30)
    (log,) = tmp_path.rglob("*.jsonl")
    log.write_text(log.read_text()[:50])
    assert prune(tmp_path).files == []
    assert len(rig.history(state)) == 32


def test_a_session_that_woke_up_after_the_plan_was_shown_stays(tmp_path):
    rig = busy(2, workspace=tmp_path)
    state = rig.run(thread="t")
    age(tmp_path, 30)
    shown = plan_prune(rig.workspace, thread="t")
    rig.run([*state, HumanMessage("Back again.")], "t")
    assert shown.sessions
    assert plan_prune(rig.workspace, thread="t", approved=shown).files == []


def test_a_result_that_a_subagent_handed_to_a_kept_session_stays(tmp_path, monkeypatch):
    helper = Rig([calling("fetch", tokens=9_000)], workspace=tmp_path)

    def delegate():
        return f"It is all in {STORED.search(whole(helper.run('Fetch it.', 't')))[0]}"

    parent = Rig([calling("delegate")], workspace=tmp_path, tools=[tool(delegate, description="Delegate.")])
    path = STORED.search(whole(parent.run(thread="t")))[0]
    (idle,) = (s for s in listed_sessions(parent.workspace) if SessionLog(s.workspace, s.id).edits)
    os.utime(next(tmp_path.rglob(f"{idle.id}.jsonl")), (0, 0))
    two_days_on = time.time() + 2 * DAY
    monkeypatch.setattr(retention, "time", SimpleNamespace(time=lambda: two_days_on))
    assert [listed.id for listed in prune(tmp_path, days=1).sessions] == [idle.id]
    assert parent.stored(path, "t") == prose(9_000)
    prune(tmp_path, days=-1)
    assert files_in(tmp_path) == set()


def test_a_needed_file_that_cannot_be_read_keeps_its_whole_area(tmp_path):
    rig = busy(30, workspace=tmp_path, record="edits", prune_state=True)
    state = rig.run([*rig.run(thread="old"), HumanMessage("Carry on here.")], "new")
    history = exactly(rig.history(state))
    originals = {file: file.read_bytes() for file in tmp_path.rglob("session_*.json")}
    for file, data in originals.items():
        file.write_bytes(data + b"\n")  # as an editor saves it
    age(tmp_path, 30)
    plan_prune(rig.workspace, thread="old").carry_out()
    for file, data in originals.items():
        if file.exists():
            file.write_bytes(data)
    assert exactly(rig.history(state)) == history
