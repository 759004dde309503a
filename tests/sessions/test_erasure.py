"""Erasing a user, checked by reading all that each store holds without the workspace's help."""

import asyncio
import gc
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from langgraph.store.memory import InMemoryStore
from typer.testing import CliRunner

from context_compression import aerase, erase, open_session, prune_sessions
from context_compression.cli import app
from context_compression.engine.clock import Clock, using_clock
from context_compression.sessions.verify import verify
from tests.search.support import Topics
from tests.servers.running import table
from tests.sessions.support import age, busy, exactly
from tests.support import NOTES, Provider, Rig, calling, prose, returning, work
from tests.workspace.own_store import DictStore
from workspace_fs import WorkspaceError, open_workspace
from workspace_fs.areas import erase_area, leases_on
from workspace_fs.paths import CACHE, THREAD_ID


def folder_dump(folder):
    return b"\n".join(bytes(path) + (path.read_bytes() if path.is_file() else b"") for path in folder.rglob("*"))


def tables_dump(server, schema):
    tables = server.sql(f"SELECT tablename FROM pg_tables WHERE schemaname = '{schema}'")
    return repr([server.sql(f"SELECT * FROM {schema}.{name}") for (name,) in tables]).encode()


def seekdb_dump(server):
    tables = server.sql("SHOW TABLES FROM agent_workspace")
    return repr([server.sql(f"SELECT * FROM agent_workspace.{name}") for (name,) in tables]).encode()


def bucket_dump(store):
    paths = [file["path"] for file in store._bucket.list(store._prefix or None).collect()]
    return b"\n".join(path.encode() + bytes(store._bucket.get(path).bytes()) for path in paths)


def _items(store):
    return [item.dict() for item in store.search((), limit=10**6)]


@pytest.fixture(params=["disk", "memory", "own", "in_memory_store", "postgres", "postgres_store", "s3", "seekdb"])
def place(request, tmp_path):
    """A workspace, and a function that gives every name and byte in its store."""
    get = request.getfixturevalue
    if request.param == "disk":
        return open_workspace(tmp_path), lambda: folder_dump(tmp_path)
    if request.param == "memory":
        workspace = open_workspace("memory://")
        return workspace, lambda: repr(workspace._store._top).encode()
    if request.param == "own":
        store = DictStore()
        return open_workspace(store), lambda: repr(store.files).encode()
    if request.param == "in_memory_store":
        store = InMemoryStore()
        return open_workspace(store), lambda: repr((store.list_namespaces(limit=10**6), _items(store))).encode()
    if request.param == "postgres_store":
        get("long_run_only")
        schema = get("store_url").rpartition("%3D")[2]
        return open_workspace(get("postgres_store")), lambda: tables_dump(get("postgres_server"), schema)
    if request.param == "s3":
        workspace = open_workspace(get("s3_url"))
        return workspace, lambda: bucket_dump(workspace._store._objects)
    if request.param == "seekdb":
        return open_workspace(get("seekdb_url")), lambda: seekdb_dump(get("seekdb_server"))
    url = get("postgres_url")
    return open_workspace(url), lambda: tables_dump(get("postgres_server"), url.partition("schema=")[2])


def serve(workspace, thread, secret):
    """All three layers, a private file and a search. One large result is the same for every user."""
    rig = busy(workspace=workspace, tools=[returning(f"{secret} {prose(3_000)}")], prune_state=True)
    rig.model.script.insert(0, calling("probe"))
    state = rig.run(f"My code is {secret}.", thread)
    assert {"offload", "truncate", "summary"} <= set(rig.fired)
    workspace.for_thread(thread, private_files=True).write("notes/todo.txt", secret)
    assert workspace.for_thread(thread).search(secret)
    return rig, state


def contents(area):
    return {file.path: area.read(file.path) for file in area.list(CACHE)}


def test_no_trace_of_an_erased_user_and_all_of_another(place):
    workspace, dump = place
    serve(workspace, "zelda:1", "quokkasecret")
    workspace.for_thread("zelda:files", private_files=True).append("only.txt", "quokkasecret")
    rig, state = serve(workspace, "bob:1", "wombatsecret")
    workspace.write("common.txt", "for all")
    before, history = contents(workspace.for_thread("bob:1")), exactly(rig.history(state))
    assert b"zelda" in dump() and b"quokkasecret" in dump()

    erased = erase(workspace, thread_prefix="zelda:")

    assert (erased.threads, erased.unidentified) == (["zelda:1", "zelda:files"], [])
    assert erased.files > 5 and erased.bytes > 10_000
    assert b"zelda" not in dump() and b"quokka" not in dump() and b"wombatsecret" in dump()
    assert contents(workspace.for_thread("bob:1")) == before and exactly(rig.history(state)) == history
    assert workspace.for_thread("bob:1").search("wombatsecret") and not verify(workspace).damage
    assert not erase(workspace, thread_prefix="zelda:")

    assert asyncio.run(aerase(workspace, "bob:1")).threads == ["bob:1"]
    assert b"bob" not in dump() and b"wombat" not in dump() and prose(4_000, 99)[:40].encode() not in dump()
    assert workspace.read("common.txt") == "for all"
    assert not workspace.for_thread("zelda:1").search("quokkasecret")


@pytest.mark.parametrize("kind", ["postgres", "seekdb"])
def test_an_erased_users_vectors_go_and_anothers_stay(kind, request, caplog):
    server, model = request.getfixturevalue(f"{kind}_server"), Topics("quokka", "wombat marsupial")
    if kind == "postgres":
        server.require_pgvector()
    workspace = open_workspace(url := server.empty_url(), embeddings=model)
    for thread, secret in (("zelda:1", "quokkasecret"), ("bob:1", "wombatsecret")):
        rig = Rig([calling("probe")], workspace=workspace, tools=[returning(f"{secret} {prose(9_000)}")])
        assert secret in rig.ask("recall_search", thread, rig.run(thread=thread), query=secret)
    query = f"SELECT * FROM {table(url, 'search_vectors')} ORDER BY area, digest"
    before, embedded = server.sql(query), len(model.embedded)
    bobs = [row for row in before if "bob" in row[0]]
    assert 0 < len(bobs) < len(before)

    erase(workspace, thread_prefix="zelda:")

    assert server.sql(query) == bobs
    assert "wombatsecret" in rig.ask("recall_search", "bob:1", query="marsupial")
    assert len(model.embedded) == embedded and not caplog.records


@pytest.mark.parametrize("moment", ["versions", "put", "put_vectors"])
@pytest.mark.parametrize("goes_on", [False, True])
def test_a_search_in_flight_brings_nothing_back(place, moment, goes_on, monkeypatch):
    def erase_first(index, *arguments):
        monkeypatch.undo()
        # Not `erase`, which would also end this process's leases: another process cannot.
        erase_area(area)
        if goes_on:
            area.write(f"{CACHE}/messages/new.txt", "afresh")
        return getattr(index, moment)(*arguments)

    workspace, dump = open_workspace(place[0], embeddings=Topics("quokka")), place[1]
    area = workspace.for_thread("zelda:1")
    Rig([calling("probe")], workspace=workspace, tools=[returning(f"quokkasecret {prose(9_000)}")]).run(
        thread="zelda:1"
    )
    monkeypatch.setattr(type(area._index()), moment, erase_first)
    area.search("quokkasecret")
    assert b"quokka" not in dump() and b"probe" not in dump() and (b"zelda" in dump()) == goes_on


@pytest.mark.long
def test_erasing_while_others_search(place):
    def search():
        while not done.is_set():
            area.search("quokkasecret")

    workspace, dump = place
    area = workspace.for_thread("zelda:1")
    for turn in range(8):
        done, rig = threading.Event(), Rig([calling("fetch", tokens=9_000)], workspace=workspace)
        rig.run("quokkasecret", "zelda:1")
        with ThreadPoolExecutor() as pool:
            searches = [pool.submit(search) for _ in range(3)]
            try:
                done.wait(turn / 100)
                assert erase(workspace, thread_prefix="zelda:")
            finally:
                done.set()
        assert [each.result() for each in searches] and b"zelda" not in dump()


LONG = "tenant-0123456789-0123456789-user-"
IDS = [
    "ada:1",
    "ada:",
    "ada",
    "Ada:1",
    "ada_1",
    "ada-1",
    "adam:1",
    f"{LONG}1/a",
    f"{LONG}12/a",
    "李:1",
    "王:1",
    'a"\\\n',
]


@pytest.mark.parametrize("prefix", ["ada:", "ada", "Ada", "ada_", f"{LONG}1/", "李", 'a"\\', "%", "x"])
def test_a_prefix_is_matched_against_real_ids(prefix):
    rig = Rig()
    for thread in [*IDS, None]:
        rig.run("Hello.", thread)
    going = sorted(thread for thread in IDS if thread.startswith(prefix))
    assert erase(rig.workspace, thread_prefix=prefix).threads == going
    staying = {rig.workspace.for_thread(thread).area for thread in [*IDS, None] if thread not in going}
    assert {area.area for area in rig.workspace.areas()} == staying


@pytest.mark.parametrize(
    "choice", [{}, {"thread_prefix": ""}, {"thread_prefix": " "}, {"thread_id": "a", "thread_prefix": "a"}]
)
def test_a_wrong_choice_erases_nothing(choice):
    rig = Rig()
    rig.run(thread="a")
    with pytest.raises(ValueError, match="prefix"):
        erase(rig.workspace, **choice)
    assert rig.workspace.areas()


def test_no_match_says_so_and_creates_nothing(tmp_path, caplog):
    assert not erase(tmp_path / "none", "ada")
    assert "has no thread with that id" in caplog.text and not list(tmp_path.iterdir())


def test_an_area_with_no_recorded_id_is_reported_and_kept(caplog):
    workspace = open_workspace("memory://")
    area = workspace.for_thread("ada:old", private_files=True)
    area.write("a.txt", "text")
    area.delete(THREAD_ID)  # as an earlier release left it
    assert erase(workspace, thread_prefix="ada:").unidentified == [area.area]
    assert "erase those threads by id" in caplog.text and area.exists("a.txt")
    assert erase(workspace, "ada:old") and not workspace.areas()


def test_an_interrupted_erasure_can_be_repeated():
    class Failing(DictStore):
        is_down = False

        def delete(self, key):
            if self.is_down and "/tool_results/" in key:
                raise OSError("down")
            super().delete(key)

    store = Failing()
    Rig([calling("fetch", tokens=9_000)], workspace=store).run(thread="ada:1")
    store.is_down = True
    with pytest.raises(WorkspaceError, match="down"):
        erase(store, thread_prefix="ada:")
    store.is_down = False
    assert erase(store, thread_prefix="ada:") and list(store.files) == [".cache/workspace-layout"]


def test_pruning_by_age_then_erasing_leaves_no_name(tmp_path):
    rig = Rig([calling("fetch", tokens=9_000)], workspace=tmp_path)
    rig.run(thread="zelda:1")
    rig.run(thread="zelda:2")
    old = {open_session(tmp_path, thread).id for thread in ("zelda:1", "zelda:2")}
    age(tmp_path, 40)
    rig.workspace.for_thread("zelda:2").write(f"{CACHE}/tool_results/recent.txt", "outlasts its log")
    rig.run(thread="bob")
    assert set(prune_sessions(tmp_path, timedelta(days=30))) == old
    assert erase(tmp_path, thread_prefix="zelda:").threads == ["zelda:2"]
    assert b"zelda" not in folder_dump(tmp_path) and open_session(tmp_path).thread == "bob"
    with pytest.raises(TypeError, match="timedelta"):
        prune_sessions(tmp_path, 30)
    with pytest.raises(ValueError, match="negative"):
        prune_sessions(tmp_path, timedelta(days=-1))


def test_the_engine_lets_go_and_the_id_can_start_afresh():
    rig = Rig(record="all")
    rig.run("Hello.", "ada")
    held = weakref.ref(leases_on(rig.workspace)[0])
    erase(rig.workspace, "ada")
    gc.collect()
    assert held() is None
    state = rig.run("Hello.", "ada")
    assert exactly(open_session(rig.workspace).history()) == exactly(state)


def test_a_reply_in_flight_brings_nothing_back(tmp_path):
    def answer(request):
        erase(tmp_path, thread_prefix="zelda:")
        return "Noted."

    state = Rig(model=Provider(otherwise=answer), workspace=tmp_path, record="all").run("Hello.", "zelda:1")
    assert state[-1].content == "Noted." and b"zelda" not in folder_dump(tmp_path)


class HeldClock(Clock):
    """Keeps timers for the test to fire, and the threads of notes for it to wait for."""

    def __init__(self):
        super().__init__()
        self.timers, self.threads = [], []

    def call_at(self, when, work):
        self.timers.append(work)

    def call_soon(self, work):
        self.threads.append(threading.Thread(target=work, daemon=True))
        self.threads[-1].start()


def test_notes_in_flight_bring_nothing_back_even_if_the_id_is_used_again(tmp_path):
    asked, release = threading.Event(), threading.Event()

    def notes(request):
        asked.set()
        release.wait(20)
        return NOTES.replace("lexer", "quokkasecret")

    steps = iter(work(30))
    model = Provider(otherwise=lambda request: "Done." if clock.threads else next(steps), window=32_000)
    rig = Rig(model=model, workspace=tmp_path, background_notes=True, summary_model=Provider(otherwise=notes))
    with using_clock(clock := HeldClock()):
        rig.run(thread="zelda")
        assert asked.wait(20)
        erase(tmp_path, "zelda")
        rig.run(thread="zelda")  # the same session id, so a log is there again
        release.set()
        for thread in clock.threads:
            thread.join()
        assert b"quokka" not in folder_dump(tmp_path)
        erase(tmp_path, "zelda")
        started = len(clock.threads)
        assert clock.timers
        for timer in clock.timers:
            timer()
    assert len(clock.threads) == started and b"zelda" not in folder_dump(tmp_path)


def test_the_command(tmp_path):
    def prune(*arguments):
        return CliRunner().invoke(app, ["sessions", "prune", *arguments, "--workspace", str(tmp_path)])

    rig = Rig(workspace=tmp_path)
    for thread in ("zelda:1", "zelda:2", "bob", "bobby"):
        rig.run(thread=thread)
    before = folder_dump(tmp_path)
    assert "To erase: 2 threads" in prune("--thread-prefix", "zelda:").stdout
    for wrong in (["--thread-prefix", ""], ["--erase"], ["--thread-prefix", "z", "--older-than", "1d"]):
        assert prune(*wrong, "--yes").exit_code == 2
    for option in ("--thread", "--thread-prefix"):
        assert "has no thread" in " ".join(prune(option, "eve", "--yes").stderr.split())
    assert folder_dump(tmp_path) == before
    done = json.loads(prune("--thread-prefix", "zelda:", "--yes", "--json").stdout)
    assert done["deleted"] and done["threads"] == ["zelda:1", "zelda:2"] and b"zelda" not in folder_dump(tmp_path)
    assert "Erased 1 thread," in prune("--thread", "bob", "--erase", "--yes").stdout
    assert [area.area for area in rig.workspace.areas()] == [rig.workspace.for_thread("bobby").area]
    rig.workspace.for_thread("bobcat").write(f"{CACHE}/tool_results/a.txt", "whose?")
    unsure = prune("--thread-prefix", "bob", "--yes")
    assert unsure.exit_code == 1 and "Staying: bobcat_" in unsure.stdout


class SelfErasingStore(DictStore):
    def erase(self, key):
        for name in [name for name in self.files if name.startswith(f"{key}/")]:
            self.delete(name)


@pytest.mark.parametrize("kind", [InMemoryStore, SelfErasingStore])
def test_a_local_index_goes_however_the_store_was_opened(kind):
    store = kind()
    rig = Rig([calling("probe")], workspace=store, tools=[returning(f"quokkasecret {prose(9_000)}")])
    assert "quokkasecret" in rig.ask("recall_search", "zelda:1", rig.run(thread="zelda:1"), query="quokkasecret")
    area = rig.workspace.for_thread("zelda:1")
    index = weakref.ref(area._store.index(area._key(CACHE)))
    bobs = weakref.ref(rig.workspace.for_thread("bob:1")._index())
    assert erase(store, thread_prefix="zelda:")
    gc.collect()
    assert index() is None and bobs() is not None
