"""S3 and LangGraph stores, beyond the contract in tests/workspace."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage, messages_from_dict, messages_to_dict
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from context_compression import load_history
from tests.replay.recordings import long_session, save
from tests.servers import workers
from tests.servers.running import PASSWORD, free_port, table
from tests.support import Rig, calling, prose, work
from tests.workspace.own_store import DictStore
from workspace_fs import BadPathError, WorkspaceError, open_workspace
from workspace_fs.paths import CACHE
from workspace_fs.stores import langgraph_store

LOG = f"{CACHE}/events/log.jsonl"
named = None  # what a command imports


@pytest.fixture(params=["s3_url", "postgres_store"])
def shared(request):
    return request.getfixturevalue(request.param)


@contextmanager
def locked(url, tables):
    import psycopg

    with psycopg.connect(url) as holder:
        holder.execute("SET idle_in_transaction_session_timeout = '60s'")  # so that a hang ends, and fails its test
        holder.execute(f"LOCK TABLE {tables}")
        yield


@pytest.mark.long
@pytest.mark.parametrize("kind", ["s3", "store"])
def test_two_processes_serve_one_thread_in_turn(kind, request):
    url = request.getfixturevalue(f"{kind}_url")
    command = [sys.executable, "-m", workers.__name__, "serve", kind, url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parents[2]}
    writes = [calling("write_file", path=f"part_{n}.py", content=prose(900, n)) for n in range(9)]
    turns = {
        f"Do part {n} of order ZX-{n}417.": [calling("fetch", tokens=5_000 + n), *steps]
        for n, steps in enumerate([writes, work(10), work(10)])
    }
    turns["Which order came first?"] = [calling("recall_search", query="ZX-0417")]
    state, fired, expected = [], set(), []
    with ExitStack() as stack:
        pair = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(2)]
        for number, (words, script) in enumerate(turns.items()):
            process = pair[number % 2]
            print(json.dumps([words, messages_to_dict(script), state]), file=process.stdin, flush=True)
            layers, state = json.loads(process.stdout.readline())
            fired.update(layers)
    state = messages_from_dict(state)
    found = state[-2].content
    assert fired >= {"offload", "truncate", "summary"}
    assert "Do part 0 of order ZX-0417." in found and f"{CACHE}/session_history/" in found

    for words, script in turns.items():
        expected.append((words, []))
        for reply in script:
            args = reply.tool_calls[0]["args"]
            wrote = f"Wrote {len(args.get('content', ''))} characters."
            expected += [(reply.content, [args]), (prose(**args) if "tokens" in args else wrote, [])]
        expected.append(("Done.", []))
    expected[-2] = (found, [])
    history = load_history(url if kind == "s3" else request.getfixturevalue("postgres_store"), state)
    assert len(state) < len(history) / 2, "most of it is only in the workspace"
    assert [(m.content, [call["args"] for call in getattr(m, "tool_calls", [])]) for m in history] == expected


def test_commands_answer_as_on_a_folder(command, shared, tmp_path, monkeypatch):
    def output(*arguments):
        done = command(*arguments)
        assert done.exit_code == 0 and PASSWORD not in done.output, done.output
        return done.stdout

    monkeypatch.setitem(globals(), "named", shared)
    place = shared if isinstance(shared, str) else f"python://{__name__}:named"
    on_store, on_disk = ("--workspace", place), ("--workspace", tmp_path / "back")
    output("bench", save(tmp_path, long_session(24)), "--window", 6000, "--workspace", tmp_path / "first")
    (tmp_path / "first" / "logo.png").write_bytes(bytes(range(256)))
    output("copy", tmp_path / "first", place, "--files")
    output("copy", place, tmp_path / "back")
    assert (tmp_path / "back" / "logo.png").read_bytes() == bytes(range(256))
    name = json.loads(output("sessions", "list", "--json", *on_store))[0]["id"]
    for words in (["list"], ["show", name], ["request", name, 20], ["grep", "value_2 = 1999"], ["export", name]):
        answer = json.loads(output("sessions", *words, "--json", *on_store))
        assert answer and answer == json.loads(output("sessions", *words, "--json", *on_disk))
    output("sessions", "verify", *on_store)
    assert "value_2" in output("search", "value_2", *on_store)
    output("sessions", "prune", "--older-than", "0s", "--yes", *on_store)
    assert open_workspace(shared).areas() == []


@pytest.mark.parametrize("name", ["no_such_module:store", "json:no_such_name", "json:loads", ""])
def test_a_store_that_cannot_be_imported_is_one_line(command, name):
    done = command("sessions", "list", "--workspace", f"python://{name}")
    assert done.exit_code == 2 and "python://module:name" in done.output


def test_writers_that_share_only_the_store_lose_no_line(shared):
    def write(worker):
        workspace = open_workspace(shared)
        for number in range(10):
            workspace.append(LOG, f"{worker} {number}\n")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    lines = open_workspace(shared).read(LOG).splitlines()
    assert sorted(lines, key=lambda line: line[0]) == [f"{worker} {n}" for worker in range(4) for n in range(10)]


def test_an_append_rewrites_nothing_and_mends_a_torn_log():
    store = DictStore()
    workspace = open_workspace(store)
    workspace.write(LOG, "torn")
    workspace.append(LOG, "one\n")
    before = store.files.copy()
    workspace.append(LOG, "two\n")
    assert [data for _, (data, _) in store.files.items() - before.items()] == [b"two\n"]
    assert before.items() < store.files.items()
    assert workspace.read(LOG) == "torn\none\ntwo\n" and [file.path for file in workspace.list(CACHE)] == [LOG]
    workspace.write(LOG, "new\n")
    assert workspace.read(LOG) == "new\n"
    assert set(store.files) == {".cache/workspace-layout", ".cache/shared/events/log.jsonl"}
    with pytest.raises(BadPathError, match="reserved"):
        workspace.write("notes.appended~/1", "x")


def test_odd_names_stay_apart(shared):
    workspace = open_workspace(shared)
    names = ["a", "A", "a b", "á", "%", "%41", "_", "*", "a+b", "a?b#c", "a.b/c.d", "<&>", "{x}~"]
    workspace.write_many({name: name for name in names})
    assert sorted(workspace.read(file.path) for file in workspace.list("/workspace")) == sorted(names)


def test_a_threads_name_goes_with_its_last_file(shared, request):
    def everything():
        if isinstance(shared, str):
            return str(list((request.getfixturevalue("minio_server").data / "agents").rglob("*")))
        return str(shared.search((), limit=1_000))

    views = [open_workspace(shared).for_thread(name) for name in ("ottoline", "barnaby")]
    for view in views:
        view.write(f"{CACHE}/a/b/c", "x")
        view.append(LOG, "x\n")
    for file in views[0].list(CACHE):
        views[0].delete(file.path)
    assert "ottoline" not in everything() and "barnaby" in everything()


def test_a_stores_embeddings_and_expiry_are_not_applied(store_url):
    from langgraph.store.postgres import PostgresStore

    embedded = []
    index = {"dims": 1, "embed": lambda texts: embedded.extend(texts) or [[1.0]] * len(texts)}
    open_workspace(InMemoryStore(index=index)).write("a", "text")
    assert embedded == []
    with PostgresStore.from_conn_string(store_url, ttl={"default_ttl": 1}) as store:
        open_workspace(store).write("a", "text")
        rows = store.conn.execute("SELECT expires_at FROM store").fetchall()
    assert {row["expires_at"] for row in rows} == {None}


class AsyncOnly(BaseStore):
    def __init__(self):
        self.items, self.loop = InMemoryStore(), asyncio.get_running_loop()

    def batch(self, ops):
        raise NotImplementedError

    async def abatch(self, ops):
        assert asyncio.get_running_loop() is self.loop
        return self.items.batch(ops)


@pytest.mark.parametrize("kind", ["own", "postgres"])
async def test_an_async_store_works_on_the_callers_loop(kind, request, caplog):
    async def check(store):
        rig = Rig([calling("fetch", tokens=5_000), *work(12)], window=8_000, workspace=store, prune_state=True)
        rig.model.script.append(calling("recall_search", query="ZX-417"))
        config = {"recursion_limit": 1_000, "configurable": {"thread_id": "a"}}
        state = (await rig.agent.ainvoke({"messages": [HumanMessage("Do order ZX-417.")]}, config))["messages"]
        assert "Do order ZX-417." in state[-2].content and not caplog.records
        history = await asyncio.to_thread(rig.history, state)
        assert len(history) == 30 > len(state) and history[2].content == prose(5_000)
        with pytest.raises(WorkspaceError, match="would block the event loop"):
            rig.workspace.read("a")

    if kind == "own":
        return await check(AsyncOnly())
    from langgraph.store.postgres import AsyncPostgresStore

    async with AsyncPostgresStore.from_conn_string(request.getfixturevalue("store_url")) as store:
        await check(store)


def test_a_held_lock_does_not_hold_up_a_reply(postgres_server, postgres_url, caplog):
    rig = Rig([AIMessage("Hello.")], workspace=f"{postgres_url}&lock_seconds=0.1")
    rig.workspace.write("a", "kept")
    with locked(postgres_server.url, table(postgres_url, "entries")):
        assert rig.run("hi", thread="a")[-1].content == "Hello."
        assert "holds a lock" in caplog.text
        with pytest.raises(WorkspaceError, match="holds a lock"):
            rig.workspace.read("a")
    with (
        locked(postgres_server.url, table(postgres_url, "schema_version")),
        pytest.raises(WorkspaceError, match="lock"),
    ):
        open_workspace(f"{postgres_url}&lock_seconds=0").read("a")
    assert rig.workspace.read("a") == "kept"


def test_a_held_lock_in_seekdb_does_not_hold_up_a_reply(seekdb_server, seekdb_url, caplog):
    import pymysql

    rig = Rig(workspace=f"{seekdb_url}?lock_seconds=0.1")
    rig.workspace.write("a", "kept")
    state = rig.run("hi", thread="a")
    with pymysql.connect(unix_socket=seekdb_server.socket, user="root") as holder:
        holder.cursor().execute("SELECT * FROM agent_workspace.entries FOR UPDATE")
        assert rig.run([*state, HumanMessage("again")], thread="a")[-1].content == "Done."
        assert "holds a lock" in caplog.text
        with pytest.raises(WorkspaceError, match="holds a lock"):
            open_workspace(f"{seekdb_url}?lock_seconds=0").write("a", "lost")
    assert rig.workspace.read("a") == "kept"


def test_a_blocked_langgraph_store_is_waited_for_once(store_url, postgres_store, monkeypatch, caplog):
    rig = Rig([AIMessage("Hello.")], workspace=postgres_store)
    rig.workspace.write("a", "kept")
    with locked(store_url, "store"), monkeypatch.context() as patch:
        patch.setattr(langgraph_store, "WAIT_SECONDS", 0.2)
        with pytest.raises(WorkspaceError, match="did not answer"):
            rig.workspace.read("a")
        with pytest.raises(WorkspaceError, match="still not answered"):
            rig.workspace.read("a")
        assert rig.run("hi", thread="a")[-1].content == "Hello." and "answer" in caplog.text
    rig.workspace._store._objects._overdue.result(60)
    assert rig.workspace.read("a") == "kept"


def test_s3_faults_name_the_cause_and_no_secret(s3_url, minio_server):
    wrong = {
        "bucket does not exist": s3_url.replace("@agents", "@absent"),
        "signature": s3_url.replace(PASSWORD, f"{PASSWORD}x"),
        "sending request": s3_url.replace(f":{minio_server.port}", f":{free_port()}") + "&retry_seconds=0",
    }
    for cause, url in wrong.items():
        workspace = open_workspace(url)
        for operation in (lambda w: w.read("a"), lambda w: w.list("a"), lambda w: w.append(LOG, "x")):
            with pytest.raises(WorkspaceError, match=cause) as error:
                operation(workspace)
            assert PASSWORD not in str(error.value)
    with pytest.raises(WorkspaceError, match="options are endpoint, region"):
        open_workspace(f"{s3_url}&colour=red")


@pytest.mark.parametrize("steps", [0, 12], ids=["a result", "a cut"])
def test_a_replica_with_its_own_folder_warns_once_with_the_fix(steps, tmp_path, caplog):
    first = Rig([calling("fetch", tokens=5_000), *work(steps)], window=8_000, workspace=tmp_path / "1")
    state = first.run(thread="a")
    path = first.workspace.for_thread("a").list(f"{CACHE}/tool_results")[0].path
    first.ask("recall_read", "a", state, path=f"{CACHE}/tool_results/mistyped.txt")
    assert "s3://" not in caplog.text
    second = Rig(window=8_000, workspace=tmp_path / "2")
    if steps:
        second.run([*state, HumanMessage("Go on.")], "a")
        assert "s3://" in caplog.text
    for _ in range(2):
        answer = second.ask("recall_read", "a", state, path=path)
        assert "Do not repeat a call" in answer and "again" not in answer
    assert caplog.text.count("give them all one workspace") == 1
