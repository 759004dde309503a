"""Which records of an event log are read, and which count as damage."""

import json

import pytest
from langchain_core.messages import HumanMessage

from context_compression.sessions.events import log_path
from context_compression.sessions.log import SessionLog
from tests.support import Rig
from workspace_fs import open_workspace

EDIT = {"type": "edit", "layer": "offload", "tokens_before": 9, "tokens_after": 1}


def messages(*items):
    logged = [{"chain": f"c{n}", "role": "assistant", "tokens": 1} | item for n, item in enumerate(items)]
    return {"type": "messages", "after": "", "start": 0, "messages": logged}


def read(*records):
    workspace = open_workspace("memory://")
    workspace.write(log_path("s"), "".join(json.dumps({"format": 1, "time": 5} | r) + "\n" for r in records))
    return SessionLog(workspace, "s")


def test_unknown_fields_and_types_of_record_pass():
    log = read({"type": "later", "x": 1}, EDIT | {"why": [1]}, messages({"calls": [{"id": "a", "tool": "t", "x": 2}]}))
    assert log.unreadable_lines == 0
    assert log.edits == [EDIT | {"format": 1, "time": 5, "why": [1], "paths": [], "indices": [], "step": 1}]
    assert log.nodes["c0"].calls == [{"id": "a", "tool": "t", "x": 2}]


def test_any_text_passes_unchanged():
    odd = "a\0\ud800"
    log = read({"type": odd}, messages({"id": odd, "message": {odd: odd}}), {"type": "fault", "error": odd})
    assert (log.unreadable_lines, log.nodes["c0"].id, log.nodes["c0"].record) == (0, odd, {odd: odd})
    assert log.faults[0]["error"] == odd


def test_a_call_may_lack_an_id():
    log = read(messages({"calls": [{"tool": "a"}, {"id": "x", "tool": "b"}]}, {"role": "tool", "call": "x"}))
    assert log.nodes["c1"].tool == "b"


@pytest.mark.parametrize(
    "record",
    [
        {},
        {"type": ["edit"]},
        {"type": "fault"},
        *(EDIT | {"time": time} for time in ("5", -1, 1e99, float("nan"), None)),
        EDIT | {"tokens_after": "1"},
        EDIT | {"paths": None},
        EDIT | {"paths": [1]},
        messages({"tokens": "1"}),
        messages({"calls": [{"id": "a"}]}),
    ],
    ids=str,
)
def test_a_record_of_the_wrong_shape_is_counted_and_skipped(record):
    log = read(record, EDIT)
    assert (log.unreadable_lines, len(log.edits), log.nodes) == (1, 1, {})


def test_a_log_that_was_saved_on_windows_is_not_told_everything_again(tmp_path):
    rig = Rig(workspace=tmp_path, record="all")
    state = rig.run("Swordfish.", "t")
    (log,) = tmp_path.rglob("*.jsonl")
    log.write_text(log.read_text(), encoding="utf-8-sig", newline="\r\n")
    rig.restart()
    rig.run([*state, HumanMessage("Go on.")], "t")
    assert log.read_bytes().count(b"Swordfish.") == 1
