"""`bench` on what an agent with the layers leaves behind: its checkpoints, its messages and its workspace."""

import json
import shlex
import shutil

import pytest
from langchain_core.messages import convert_to_openai_messages, messages_to_dict
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.replay.recordings import save
from tests.support import Rig, calling, work

WORKSPACE = ".agent-workspace"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    script = [calling("fetch", tokens=5_000), calling("recall_search", query="build")]
    script += [calling("recall_read", path="/workspace/.cache/tool_results/none.txt"), *work(16)]
    with SqliteSaver.from_conn_string(str(folder / "ck.sqlite")) as saver:
        rig = Rig(script, window=8_000, workspace=folder / WORKSPACE, checkpointer=saver)
        return folder, rig, rig.run(thread="t")


@pytest.fixture
def app(recorded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(recorded[0], tmp_path / "app")


@pytest.fixture
def bench(command):
    def sessions(*arguments):
        done = command("bench", *arguments, "--window", 8_000, "--json")
        assert (done.exit_code, "warning" in done.stderr) == (0, False), done.stderr
        return json.loads(done.stdout)["sessions"]

    return sessions


def replays_the_result_whole(session):
    return session["uncompressed_tokens"][1] > 5_000 and session["edits"][0]["layer"] == "offload"


@pytest.mark.parametrize("place", ["beside", "current", "named"])
def test_offloaded_results_are_found(bench, app, tmp_path, place):
    (app / WORKSPACE).rename({"beside": app / WORKSPACE, "current": WORKSPACE, "named": "named"}[place])
    (session,) = bench(app / "ck.sqlite", *(["--workspace", "named"] if place == "named" else []))
    assert replays_the_result_whole(session)


@pytest.mark.parametrize("dump", [messages_to_dict, convert_to_openai_messages])
def test_saved_messages_get_their_results_too(bench, app, recorded, dump):
    (session,) = bench(save(app, dump(recorded[2])))
    assert replays_the_result_whole(session)


def test_the_warning_for_a_result_that_is_not_found_gives_a_command_that_works(command, bench, app):
    (app / WORKSPACE).rename("elsewhere")
    warning = command("bench", app / "ck.sqlite").stderr.splitlines()[0]
    assert "kept as previews: 1" in warning
    advised = warning.partition("run: context-compression ")[2].replace("WORKSPACE", "elsewhere")
    assert command(*shlex.split(advised)).exit_code == 0
    assert replays_the_result_whole(*bench(app / "ck.sqlite"))


def test_calls_of_the_recall_tools_leave_them_in_the_request(command, bench, app, recorded, caplog):
    bench(app / "ck.sqlite", "--workspace", "kept")
    assert "always_include" not in caplog.text
    sent = json.loads(command("sessions", "request", "latest", 4, "--workspace", "kept", "--json").stdout)
    assert all(tool["function"]["description"] for tool in sent["tools"] if "recall" in tool["function"]["name"])
    assert [message["content"] for message in sent["messages"][4::2]] == [m.content for m in recorded[2][4:8:2]]


def test_a_session_is_replayed_once(bench, app, recorded):
    archives = [event["archive"] for event in recorded[1].events if event["layer"] == "summary"]
    assert len(archives) > 1
    for paths in ([app / WORKSPACE], (app / WORKSPACE).glob(".cache/threads/*"), app.rglob("session_*.json")):
        (session,) = bench(*paths)
        assert archives[-1].endswith(f"/{session['name']}.json")
    assert [session["name"] for session in bench(app)] == ["ck"]


def test_a_workspace_with_no_archive_says_what_to_do(command, tmp_path):
    Rig(workspace=tmp_path, record="all").run()
    done = command("bench", tmp_path)
    assert done.exit_code == 2 and "sessions export" in done.stderr
