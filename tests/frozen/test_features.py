"""Samples of what single features and stores write: each opens whole, is found by search, and carries on."""

import logging

import pytest
from langchain.agents.middleware import PIIMiddleware
from langchain_core.messages import HumanMessage, messages_from_dict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from context_compression import erase, load_history, open_session
from context_compression.sessions.verify import verify
from tests.frozen.samples import frozen, plain, restored
from tests.layers.test_notes import note_taker, read_on, seals_in
from tests.memory.chats import Chat
from tests.memory.users import Assistant
from tests.sdk import conftest as sdk
from tests.sdk.loops import APIS, TASK
from tests.support import STORED, Rig, calling, prose, summarizer, whole, work
from tests.workspace.own_store import DictStore
from workspace_fs import open_workspace

server, start = sdk.server, sdk.start


@pytest.fixture(autouse=True)
def no_warnings(caplog):
    """What cannot be read is often skipped with a warning, and made again."""
    yield
    ours = [record for record in caplog.get_records("call") if record.name in ("context_compression", "workspace_fs")]
    assert [record.getMessage() for record in ours if record.levelno >= logging.WARNING] == []


def opened(sample, workspace):
    """The sample's state, once its history has been found whole and its files sound."""
    state = messages_from_dict(sample["state"])
    assert plain(load_history(workspace, state)) == sample["history"]
    verdict = verify(open_workspace(workspace))
    assert verdict.sessions == 1 and verdict.damage == verdict.warnings == []
    return state


def found(workspace, query, thread="t"):
    return "\n".join(hit.text for hit in open_workspace(workspace).for_thread(thread).search(query))


def test_a_compacted_thread_goes_on_from_its_summary(tmp_path):
    sample = restored("compacted-2", tmp_path)
    rig = Rig(window=sample["window"], workspace=tmp_path, checkpointer=InMemorySaver())
    rig.agent.update_state({"configurable": {"thread_id": "t"}}, {"messages": opened(sample, tmp_path)}, "model")
    assert "Build the parser." in found(tmp_path, "parser")
    state = rig.run("Go on.", "t")
    assert plain(rig.last) == sample["next_request"] and len(rig.last) < len(sample["state"])
    assert rig.summary_model.requests == [] and plain(rig.history(state))[:-2] == sample["history"]


def test_notes_that_were_taken_early_are_used_and_not_taken_again(tmp_path):
    sample = restored("early-notes-2", tmp_path)
    state = opened(sample, tmp_path)
    rig = Rig(window=sample["window"], workspace=tmp_path, summary_model=summarizer(note_taker), background_notes=True)
    pages = sum(message.type == "tool" for message in state)
    state = read_on(rig, pages, pages + 4, state)
    assert "summary" in rig.fired and seals_in(rig.last) == set(range(pages + 4))
    assert not any("Page 0 begins" in whole(request) for request in rig.summary_model.requests)
    assert "The seal of depot 0 is 7000" in found(tmp_path, "7000")
    assert plain(rig.history(state))[: len(sample["history"])] == sample["history"]


def test_stored_media_are_given_back_and_the_users_picture_outlasts_the_next_summary(tmp_path):
    sample = restored("media-2", tmp_path)
    state = opened(sample, tmp_path)
    assert "The screen." in found(tmp_path, "screen")
    rig = Rig(work(7, tokens=400, say=150), window=sample["window"], workspace=tmp_path, prune_state=True)
    rig.run([*state, HumanMessage("Go on.")], "t")
    assert "summary" in rig.fired and sample["asked"] in rig.last[0].content
    (file,) = (file for file in rig.workspace.for_thread("t").list("/workspace/.cache") if "/media_" in file.path)
    assert Rig(workspace=tmp_path).ask("recall_read", "t", path=file.path)[1:] == [sample["seen"]]


def test_a_result_that_waited_to_be_screened_is_offloaded(tmp_path):
    sample = restored("screened-2", tmp_path)
    outer = [PIIMiddleware("email", apply_to_tool_results=True)]
    rig = Rig(max_input_tokens=sample["window"], workspace=tmp_path, outer=outer)
    state = rig.run(opened(sample, tmp_path), "t")
    assert rig.fired == ["offload"] and rig.stored(STORED.search(state[2].content)[0], "t") == prose(1_500)
    assert plain(rig.history(state))[:-1] == sample["history"]


@pytest.mark.parametrize("api", APIS)
def test_an_sdk_thread_goes_on_with_the_same_prefix_and_no_new_summary(api, start, tmp_path):
    recorded, events = restored("sdk-2", tmp_path)["threads"][api], []
    steps, before = open_session(tmp_path, api).steps, recorded["last_request"]
    archived = open_session(tmp_path, api).history(partial=True)
    assert [archived[0].text, archived[2].text] == [TASK, prose(1_200)]
    options = {"workspace": tmp_path, "thread_id": api, "on_event": events.append}
    loop = start(api, [calling("recall_search", query="never touch", path=None)], window=4_000, **options)
    loop.history = recorded["history"]
    loop.say("Go on.")
    ((_, answer),) = loop.step()
    assert loop.sent[0][: len(before)] == before and len(before) < len(recorded["history"]) - 4
    assert events == [] and loop.server.summaries == [] and TASK in answer
    assert open_session(tmp_path, api).steps == steps + 1 and verify(loop.workspace).damage == []


def test_what_a_user_said_is_recalled_in_their_next_thread(tmp_path):
    restored("user-threads-1", tmp_path)
    chat = Chat(workspace=tmp_path, turns=3, retrieve_tokens=300, user_separator=":")
    chat.say("What was my order?", thread="ann:2")
    assert "My order is ZX-4471." in whole(chat.last) and "It ships Friday." in whole(chat.last)


def test_a_thread_with_only_private_files_is_known_by_its_id(tmp_path):
    restored("thread-id-1", tmp_path)
    area = open_workspace(tmp_path).for_thread("änn:1", private_files=True)
    assert area.read("/workspace/plan.md") == "Private."
    assert erase(tmp_path, thread_prefix="änn:").threads == ["änn:1"] and not area.exists("/workspace/plan.md")


def with_items(store, items):
    for namespace, key, value in items:
        store.put(tuple(namespace), key, value)
    return store


def test_a_remembered_fact_is_shown_and_is_replaced_by_the_same_text():
    assistant = Assistant(store=with_items(InMemoryStore(), frozen("remembered-1")))
    assert "Is on the gold plan" in assistant.shown_to("ada")
    (fact,) = assistant.memory.facts("ada")
    assert fact.essential and (fact.quote, fact.message_id) == ("", None)
    assert assistant.memory.remember("ada", fact.text).id == fact.id and assistant.knows() == [fact.text]


@pytest.mark.parametrize("kind", ["s3_url", "own store", "in memory", "postgres_store"])
def test_a_thread_in_an_object_store_opens_and_goes_on(kind, request):
    if kind in ("s3_url", "own store"):
        sample = frozen("s3-1")
        if kind == "own store":
            place = store = DictStore()
        else:
            place = request.getfixturevalue(kind)
            store = open_workspace(place)._store._objects
        store.write_many({key: text.encode() for key, text in sample["objects"].items()})
    else:
        sample = frozen("langgraph-store-1")
        place = with_items(InMemoryStore() if kind == "in memory" else request.getfixturevalue(kind), sample["items"])
    state, steps = opened(sample, place), open_session(place, "t").steps
    assert "第一" in found(place, "第一") and steps == sum(kind == "ai" for kind, *_ in sample["history"])
    rig = Rig(window=sample["window"], workspace=place, prune_state=True)
    assert rig.stored("/workspace/.cache/note", "t") == "one\0two"
    rig.run([*state, HumanMessage("Go on.")], "t")
    assert plain(rig.last)[: len(sample["last_request"])] == sample["last_request"] and rig.events == []
    assert open_session(place, "t").steps == steps + 1
