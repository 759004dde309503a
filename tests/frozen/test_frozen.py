"""What a release wrote still opens. The JSON files here are added to, never rewritten."""

import logging
import re

import pytest
from langchain_core.messages import HumanMessage, messages_from_dict
from langgraph.store.memory import InMemoryStore
from typer.testing import CliRunner

from context_compression import load_history, open_session
from context_compression.cli import app
from context_compression.sessions.log import SessionLog, listed_sessions
from tests.frozen.index import contents, indexed_area, unpacked
from tests.frozen.samples import HERE, frozen, plain, restored
from tests.memory.users import Assistant
from tests.support import Rig
from workspace_fs import open_workspace
from workspace_fs.search.index import INDEX_VERSION
from workspace_fs.stores.sql_schema import TABLES


@pytest.fixture(params=["workspace-1", "workspace-2"])
def threads(tmp_path, request):
    return restored(request.param, tmp_path)["threads"]


@pytest.mark.parametrize("thread", ["kept", "pruned", "chat"])
def test_a_frozen_session_opens_whole(thread, threads, tmp_path):
    recorded = threads[thread]
    history = load_history(tmp_path, messages_from_dict(recorded["state"]))
    assert plain(history) == recorded["history"]
    logs = (SessionLog(listed.workspace, listed.id) for listed in listed_sessions(open_workspace(tmp_path)))
    session = open_session(tmp_path, next(log.id for log in logs if log.thread == thread))
    assert plain(session.history()) == recorded["history"]
    assert plain(session.request(session.steps)) == recorded["last_request"]
    assert thread == "chat" or session.history()[2].artifact == {"key": (1, b"\xff")}


@pytest.mark.parametrize("thread", ["kept", "pruned"])
def test_frozen_state_resumes_with_the_same_prefix_and_no_new_summary(thread, threads, tmp_path, caplog):
    # From format 2 a cut names its window, and does not bind a larger one.
    window = threads[thread].get("window", 32_000)
    rig, before = Rig(window=window, workspace=tmp_path), threads[thread]["last_request"]
    with caplog.at_level(logging.WARNING):
        rig.run([*messages_from_dict(threads[thread]["state"]), HumanMessage("Go on.")], thread)
    assert plain(rig.last)[: len(before)] == before
    assert rig.events == [] and caplog.text == ""


def test_a_frozen_workspace_verifies_and_can_be_searched(threads, tmp_path):
    assert CliRunner().invoke(app, ["sessions", "verify", "--workspace", str(tmp_path)]).exit_code == 0
    assert "第一" in open_workspace(tmp_path).for_thread("kept").search("第一")[0].text


def test_frozen_facts_are_shown():
    store = InMemoryStore()
    for namespace, key, value in frozen("facts-1"):
        store.put(tuple(namespace), key, value)
    assert "I am vegetarian" in Assistant(store=store).shown_to("ada")


@pytest.mark.parametrize("url", ["postgres_url", "seekdb_url"])
def test_frozen_tables_open(url, request):
    sample, url = frozen("sql-1"), request.getfixturevalue(url)
    columns = {table.name: table.columns.split() for table in TABLES}
    assert all(columns[name] == table["columns"].split() for name, table in sample.items()), "write a migration"

    def restore(db):
        for name, table in sample.items():
            db.run(f"DELETE FROM @{name}")
            rows = [[bytes.fromhex(v["hex"]) if isinstance(v, dict) else v for v in row] for row in table["rows"]]
            db.insert(f"@{name}", rows)

    open_workspace(url)._store._database.write(restore)
    assert open_workspace(url).for_thread("t").read("/workspace/.cache/note") == "one\0two"


def test_a_frozen_index_is_used_as_it_is_and_holds_what_a_new_one_would(tmp_path):
    (old, old_file), (new, new_file) = indexed_area(tmp_path / "old"), indexed_area(tmp_path / "new")
    old_file.write_bytes(unpacked(frozen("index-2")))
    version, rows = contents(old_file)
    for query in ("第一", "parser", "check the build", ""):
        assert old.search(query) == new.search(query) != []
    assert contents(old_file) == contents(new_file)
    assert version != INDEX_VERSION or rows == contents(new_file)[1], "raise INDEX_VERSION"


def test_no_sample_holds_a_path_or_an_address_of_the_machine_that_wrote_it():
    texts = {file.name: file.read_text("utf-8") for file in HERE.glob("*.json")}
    texts["index-2.json"] = unpacked(frozen("index-2")).decode("latin-1")
    local = re.compile(r"/(?:tmp|home|Users|var|work)/|127\.0\.0\.1|localhost|\b[A-Z]:\\\\")
    assert [name for name, text in texts.items() if local.search(text)] == []
