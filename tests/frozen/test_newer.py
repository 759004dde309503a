"""A format from a later release is refused by name, and is left as it is."""

import json
import re

import pytest
from langchain_core.messages import HumanMessage, messages_from_dict
from langgraph.store.memory import InMemoryStore

from context_compression import ArchiveError, erase, load_history, open_session
from context_compression.sessions.verify import verify
from tests.frozen.samples import frozen, restored
from tests.frozen.test_features import with_items
from tests.memory.users import Assistant
from tests.support import Rig
from tests.workspace.own_store import DictStore
from workspace_fs import WorkspaceError, open_workspace
from workspace_fs.paths import content_path

REFUSAL = r"is in format 99, and this version reads up to \d+\. Upgrade"
NOTE = "/workspace/.cache/note"


@pytest.mark.parametrize("kind", ["s3_url", "langgraph", "own"])
def test_a_newer_layout_of_objects(kind, request):
    place = (
        request.getfixturevalue(kind) if kind == "s3_url" else {"langgraph": InMemoryStore, "own": DictStore}[kind]()
    )
    first = open_workspace(place)
    objects = first._store._objects
    assert first.list("/workspace/.cache") == objects.scan("") == []
    first.append(NOTE, "one")
    assert objects.read(".cache/workspace-layout") == b"1\n"
    objects.write_many({".cache/workspace-layout": b"99\n"})
    uses = [("read", NOTE), ("write", NOTE, ""), ("append", NOTE, "x"), ("exists", NOTE), ("delete", NOTE), ("areas",)]
    for method, *arguments in uses:
        with pytest.raises(WorkspaceError, match="says layout version 99, and this release reads up to 1; upgrade"):
            getattr(open_workspace(place), method)(*arguments)
    assert first.read(NOTE) == "one" and objects.read(".cache/workspace-layout") == b"99\n"


def test_a_newer_record_of_a_threads_id(tmp_path):
    restored("thread-id-1", tmp_path)
    (file,) = tmp_path.rglob("thread.json")
    file.write_text(json.dumps({**json.loads(file.read_text()), "format": 99}))
    with pytest.raises(ArchiveError, match=f"thread.json {REFUSAL}"):
        erase(tmp_path, thread_prefix="änn:")
    assert file.exists() and erase(tmp_path, "änn:1")


def test_a_newer_fact(caplog):
    items = [(namespace, key, {**value, "format": 99}) for namespace, key, value in frozen("remembered-1")]
    assistant = Assistant(store=with_items(InMemoryStore(), items))
    assert "gold plan" not in assistant.shown_to("ada") and "Upgrade context-compression" in caplog.text
    with pytest.raises(ArchiveError, match=REFUSAL):
        assistant.knows()
    assert assistant.memory.forget_all("ada") == 1


def test_a_newer_log(tmp_path):
    restored("user-threads-1", tmp_path)
    (file,) = tmp_path.rglob("*.jsonl")
    file.write_text(file.read_text().replace('"format":1', '"format":99'))
    with pytest.raises(ArchiveError, match=REFUSAL):
        open_session(tmp_path)


@pytest.mark.parametrize("folder", ["session_history", "cuts/any", "summaries"])
def test_a_newer_file(folder):
    area, text = open_workspace("memory://").for_thread("t"), '{"format": 99}'
    area.write(content_path(folder, "session", text, ".json"), text)
    (finding,) = verify(area).damage
    assert "is in format 99" in finding.problem


def with_newer_marks(thread, field, folder):
    state = messages_from_dict(restored("workspace-2", folder)["threads"][thread]["state"])
    for message in state:
        if field in (mark := message.response_metadata.get("context_compression", {})):
            mark["format"] = 99
    return [*state, HumanMessage("Go on.")]


def test_a_newer_record_of_an_offload(tmp_path):
    with pytest.raises(ArchiveError, match=REFUSAL):
        load_history(tmp_path, with_newer_marks("kept", "offloaded", tmp_path))


def test_a_newer_summary_in_pruned_state(tmp_path):
    with pytest.raises(ArchiveError, match=REFUSAL):
        Rig(window=4_000, workspace=tmp_path).run(with_newer_marks("pruned", "resume", tmp_path), "pruned")


def test_a_newer_cut_is_named_and_passed_over_where_state_has_the_whole_history(tmp_path, caplog):
    rig = Rig(window=4_000, workspace=tmp_path)
    assert rig.run(with_newer_marks("kept", "cut", tmp_path), "kept")[-1].content == "Done."
    assert re.search(REFUSAL, caplog.text)
