"""Writes the samples that are missing: `python -m tests.frozen.freeze`. Run it when a format gets a new number."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

from langchain.agents.middleware import PIIMiddleware
from langchain_core.messages import HumanMessage, messages_to_dict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from context_compression import compact
from context_compression.core.cut import CUT_FORMAT
from context_compression.engine.clock import using_clock
from context_compression.memory.fact_store import _FORMAT as FACT_FORMAT
from context_compression.sessions.archive import ARCHIVE_FORMAT
from context_compression.sessions.events import EVENT_FORMAT
from context_compression.sessions.offloads import OFFLOAD_FORMAT
from tests.clocks import SetClock
from tests.frozen.api import public_api
from tests.frozen.index import index_sample
from tests.frozen.samples import HERE
from tests.layers.test_notes import note_taker, read_on
from tests.memory.chats import Chat
from tests.memory.users import Assistant
from tests.providers.media import png
from tests.providers.server import PROVIDERS, Server
from tests.sdk.loops import APIS, LOOPS
from tests.servers.running import MinioServer, PostgresServer, running
from tests.support import Rig, calling, prose, returning, said, summarizer, work, writing
from workspace_fs import open_workspace
from workspace_fs.paths import THREAD_ID_FORMAT
from workspace_fs.search.index import INDEX_VERSION
from workspace_fs.stores.layout import LAYOUT_VERSION
from workspace_fs.stores.s3 import S3Store
from workspace_fs.stores.sql_schema import SCHEMA_VERSION, TABLES

BLOCKS = [{"type": "text", "text": f"第一 {prose(1_200)}", "id": "b1"}, "plain\r\n", {"type": "image", "url": "x"}]
BLOCKS += [{"type": "json", "json": {"rows": [prose(300), None]}}]


def workspace_sample(folder):
    threads = {}
    for thread, prune_state in (("kept", False), ("pruned", True)):
        probe = returning((BLOCKS, {"key": (1, b"\xff")}), response_format="content_and_artifact")
        script = [calling("probe"), *writing(6, tokens=600), *work(12, tokens=600, say=110)]
        rig = Rig(script, window=4_000, workspace=folder, tools=[probe], prune_state=prune_state, record="all")
        threads[thread] = _recorded(rig, rig.run(thread=thread))
        assert {"offload", "truncate", "summary"} <= set(rig.fired)
    chat = Chat(workspace=folder, turns=2, retrieve_tokens=100, record="all")
    chat.talk(range(5), thread="chat")
    threads["chat"] = _recorded(chat, chat.messages)
    return {"threads": threads, "files": _files(folder)}


def compacted_sample(folder):
    """After `compact`, before the next step: the cut is in the workspace alone."""
    rig = Rig(work(5, tokens=600, say=110), window=8_000, workspace=folder, checkpointer=InMemorySaver())
    state = rig.run(thread="t")
    before, after = compact(rig.agent, {"configurable": {"thread_id": "t"}})
    assert after < before and rig.events == []
    sample = {**_recorded(rig, state), "files": _files(folder)}
    rig.run("Go on.", "t")
    return {**sample, "next_request": said(rig.last)}


def early_notes_sample(folder):
    rig = Rig(window=12_000, workspace=folder, summary_model=summarizer(note_taker), background_notes=True)
    state, pages = (), 0
    with using_clock(SetClock()):
        while not rig.summary_model.requests:
            state, pages = read_on(rig, pages, pages + 1, state), pages + 1
    assert rig.events == [] and list(folder.rglob("cuts/*/0-*"))
    return {**_recorded(rig, state), "files": _files(folder)}


def media_sample(folder):
    """The user's picture, which the summary carries, and a tool's, which is too large and is moved to a file."""
    asked = {"type": "image", "base64": png(), "mime_type": "image/png"}
    seen = {**asked, "base64": png(1, 2_400, 1_600)}
    probe = returning([{"type": "text", "text": "The screen."}, seen])
    script = [calling("probe"), *work(7, tokens=400, say=150)]
    rig = Rig(script, window=4_000, workspace=folder, tools=[probe], prune_state=True)
    state = rig.run([HumanMessage(["Build the parser.", asked])], "t")
    assert "summary" in rig.fired and list(folder.rglob("media_*")), rig.fired
    return {**_recorded(rig, state), "files": _files(folder), "asked": asked, "seen": seen}


def screened_sample(folder):
    """A checkpoint with a large result that waits to be offloaded."""
    outer = [PIIMiddleware("email", apply_to_tool_results=True)]
    rig = Rig(
        [calling("fetch", tokens=1_500)], window=4_000, workspace=folder, outer=outer, checkpointer=InMemorySaver()
    )
    config = {"configurable": {"thread_id": "t"}}
    state = rig.agent.invoke({"messages": ["Build the parser."]}, config, interrupt_after=["tools"])["messages"]
    assert state[-1].response_metadata == {"context_compression_waits": True}
    return {**_recorded(rig, state), "files": _files(folder)}


def user_threads_sample(folder):
    Chat(workspace=folder, turns=3, user_separator=":").say("My order is ZX-4471.", "It ships Friday.", thread="ann:1")
    return {"files": _files(folder)}


def thread_id_sample(folder):
    open_workspace(folder).for_thread("änn:1", private_files=True).write("/workspace/plan.md", "Private.")
    return {"files": _files(folder)}


def sdk_sample(folder):
    threads = {}
    with Server() as server:
        for api in APIS:
            server.play(PROVIDERS[api][0], [calling("fetch", tokens=1_200), *work(7, tokens=400, say=150)], 4_000)
            kind, arguments = LOOPS[api]
            events = []
            options = {"max_input_tokens": 4_000, "background_notes": False, "on_event": events.append}
            loop = kind(server, arguments, dicts=True, workspace=folder, thread_id=api, **options).run()
            loop.close()
            assert {"offload", "summary"} <= {event["layer"] for event in events}
            threads[api] = {"history": loop.history, "last_request": loop.sent[-1]}
        server.shutdown()
    return {"threads": threads, "files": _files(folder)}


def s3_sample(folder):
    with contextmanager(running)(MinioServer()) as server:
        url = server.empty_url()
        recorded, store = _short_run(url), S3Store(url)
        paths = sorted(file["path"] for batch in store._bucket.list(store._prefix) for file in batch)
        keys = [path.removeprefix(f"{store._prefix}/") for path in paths]
        return {**recorded, "objects": {key: store.read(key).decode() for key in keys}}


def langgraph_store_sample(folder):
    store = InMemoryStore()
    return {**_short_run(store), "items": _items(store)}


def facts_sample(folder):
    assistant = Assistant()
    assistant.say("I am vegetarian.")
    return _items(assistant.store)


def remembered_sample(folder):
    assistant = Assistant()
    assistant.say("Hello.")
    assistant.memory.remember("ada", "Is on the gold plan", essential=True)
    return _items(assistant.store)


def sql_sample(folder):
    with contextmanager(running)(PostgresServer()) as server:
        workspace = open_workspace(server.empty_url())
        _append_to_a_note(workspace)

        def dump(db):
            return {t.name: {"columns": t.columns, "rows": db.rows(f"SELECT * FROM @{t.name}")} for t in TABLES}

        return workspace._store._database.read(dump, None)


def _short_run(workspace):
    script = [calling("probe"), *work(7, tokens=400, say=150)]
    rig = Rig(script, window=4_000, workspace=workspace, tools=[returning(f"第一 {prose(1_200)}")], prune_state=True)
    state = rig.run(thread="t")
    assert {"offload", "summary"} <= set(rig.fired)
    _append_to_a_note(rig.workspace)
    return _recorded(rig, state)


def _append_to_a_note(workspace):
    workspace.for_thread("t").write("/workspace/.cache/note", "one\0")
    workspace.for_thread("t").append("/workspace/.cache/note", "two")


def _recorded(rig, state):
    history, window = said(rig.history(state)), rig.model.window
    return {"state": messages_to_dict(state), "history": history, "last_request": said(rig.last), "window": window}


def _files(folder):
    files = sorted(file for file in folder.rglob("*") if file.is_file() and ".sqlite" not in file.name)
    return {file.relative_to(folder).as_posix(): file.read_bytes().decode() for file in files}


def _items(store):
    places = store.list_namespaces(limit=1_000)
    return [[item.namespace, item.key, item.value] for place in places for item in store.search(place, limit=1_000)]


_RECORDS = max(ARCHIVE_FORMAT, CUT_FORMAT, OFFLOAD_FORMAT)
SAMPLES = {
    f"workspace-{_RECORDS}": workspace_sample,
    f"compacted-{CUT_FORMAT}": compacted_sample,
    f"early-notes-{CUT_FORMAT}": early_notes_sample,
    f"media-{_RECORDS}": media_sample,
    f"screened-{OFFLOAD_FORMAT}": screened_sample,
    f"sdk-{_RECORDS}": sdk_sample,
    f"user-threads-{EVENT_FORMAT}": user_threads_sample,
    f"thread-id-{THREAD_ID_FORMAT}": thread_id_sample,
    f"s3-{LAYOUT_VERSION}": s3_sample,
    f"langgraph-store-{LAYOUT_VERSION}": langgraph_store_sample,
    f"facts-{FACT_FORMAT}": facts_sample,
    f"remembered-{FACT_FORMAT}": remembered_sample,
    f"sql-{SCHEMA_VERSION}": sql_sample,
    f"index-{INDEX_VERSION}": index_sample,
    "api": lambda folder: public_api(),
}

if __name__ == "__main__":
    for name, make in SAMPLES.items():
        if not (file := HERE / f"{name}.json").exists():
            with tempfile.TemporaryDirectory() as folder:
                sample = make(Path(folder))
            text = json.dumps(sample, indent=1, default=lambda data: {"hex": bytes(data).hex()})
            file.write_bytes(f"{text}\n".encode())
