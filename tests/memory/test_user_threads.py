"""Search and retrieval across one user's threads, and never another's."""

import gc
import shutil

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.store.memory import InMemoryStore

from context_compression import erase
from tests.memory.chats import Chat, small_talk
from tests.support import STORED, Rig, calling, count, whole
from tests.workspace.own_store import DictStore
from workspace_fs.stores.memory import MemoryStore

ORDER = "My order number is ZX-4471."
ASKED = "What was my order number?"


def shop(**options):
    return Chat(**{"turns": 3, "retrieve_tokens": 300, "user_separator": ":", **options})


def start(rig, thread, words, *replies, how="stream"):
    rig.model.script[:] = replies
    return rig.run([HumanMessage(words)], thread, how)


def shown(chat, thread, words=ASKED, how="stream"):
    start(chat, thread, words, how=how)
    return whole(chat.model.requests[-1])


def use(rig, thread, tool, **arguments):
    return start(rig, thread, f"Look it up: {tool}.", calling(tool, **arguments))[-2].content


@pytest.mark.parametrize("how", ["stream", "astream"])
def test_a_one_turn_thread_is_recalled_in_the_first_turn_of_the_next(tmp_path, how):
    chat = shop(workspace=tmp_path)
    start(chat, "ann:monday", ORDER, "It ships on Friday.", how=how)
    chat.restart()
    request = shown(chat, "ann:tuesday", how=how)
    assert ORDER in request and "It ships on Friday." in request and "another conversation" in request
    assert count(request) <= 300 + count(ASKED)


def test_the_model_finds_it_and_reads_on_even_after_that_thread_has_grown():
    rig = Rig(user_separator=":")
    monday = start(rig, "ann:monday", ORDER, "It ships on Friday.")
    found = use(rig, "ann:tuesday", "recall_search", query="order number")
    assert ORDER in found
    path = STORED.search(found)[0]
    rig.run([*monday, HumanMessage("Make it blue.")], "ann:monday")
    page = use(rig, "ann:tuesday", "recall_read", path=path)
    assert ORDER in page and "Make it blue." in page
    assert "Make it blue." in use(rig, "ann:tuesday", "recall_search", query="blue", path=path)
    for thread in ("anna:tuesday", "ann", None):
        assert ORDER not in use(rig, thread, "recall_read", path=path)
        assert ORDER not in use(rig, thread, "recall_search", query="order", path=path)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("anna:1", "ann:1"),
        ("Ann:1", "ann:1"),
        ("ann_x:1", "ann:1"),
        ("acme:bob:1", "acme:ann:1"),
        ("acme:bob:1", "acme:1"),
        ("张三:1", "李四:1"),
        ("u" * 30 + "a:1", "u" * 30 + "b:1"),
    ],
)
def test_users_with_similar_ids_share_nothing(theirs, ours):
    chat = shop()
    start(chat, theirs, ORDER)
    start(chat, ours + "0", "My order number is AB-1.")
    request, found = shown(chat, ours), use(chat, ours, "recall_search", query="order number")
    assert "AB-1" in request and "AB-1" in found and "ZX-4471" not in request + found
    assert "ZX-4471" in shown(chat, theirs + "0")


@pytest.mark.parametrize(("first", "second"), [(":1", ":2"), (" :1", " :2"), ("ann", "ann:1"), (None, None)])
def test_an_id_that_names_no_user_shares_nothing(first, second):
    chat = shop()
    start(chat, first, ORDER)
    assert "ZX-4471" not in shown(chat, second)


def test_it_is_off_unless_chosen(tmp_path):
    chat = shop(workspace=tmp_path, user_separator=None)
    start(chat, "ann:monday", ORDER)
    assert "ZX-4471" not in shown(chat, "ann:tuesday") + use(chat, "ann:2", "recall_search", query="order")
    assert not holding(tmp_path, "ZX-4471")


def test_the_model_is_told_only_when_it_is_on():
    def description(**options):
        return Rig(**options).agent.nodes["tools"].bound.tools_by_name["recall_search"].description

    assert "other conversations" in description(user_separator=":") and "other conversations" not in description()


def test_own_archives_and_other_threads_are_recalled_together():
    chat = shop()
    start(chat, "ann:monday", ORDER)
    chat.say("My second order number is QQ-9.", thread="ann:tuesday")
    for turn in range(6):
        chat.say(*small_talk(turn), thread="ann:tuesday")
    chat.say(ASKED, thread="ann:tuesday")
    last = chat.model.requests[-1][-1].text
    assert last.count("QQ-9") == 1 and last.index("ZX-4471") < last.index("QQ-9")


def test_what_was_edited_away_is_not_recalled():
    chat = shop()
    opening = [HumanMessage("Hello.", id="1"), AIMessage("Hi.", id="2")]
    chat.run([*opening, HumanMessage(ORDER)], "ann:monday")
    assert "ZX-4471" in shown(chat, "ann:tuesday")
    chat.run([*opening, HumanMessage("My order number is AB-1.")], "ann:monday")
    request = shown(chat, "ann:wednesday")
    assert "AB-1" in request and "ZX-4471" not in request


def test_an_edited_first_message_is_not_recalled_until_it_is_restored():
    chat = shop()
    for number, (kept, gone) in enumerate([("ZX-4471", "AB-1"), ("AB-1", "ZX-4471"), ("ZX-4471", "AB-1")]):
        chat.run([HumanMessage(f"My order number is {kept}.", id="1")], "ann:monday")
        request = shown(chat, f"ann:{number}")
        assert kept in request and gone not in request


@pytest.mark.parametrize("choice", [{"thread_prefix": "ann:"}, {"thread_id": "ann:monday"}])
def test_erasing_leaves_no_copy_in_memory_and_spares_similar_users(choice):
    chat = shop(workspace=(store := InMemoryStore()))
    orders = {"ann": f"GONE-{len(str(choice))}", "anna": "KEPT-1", "Ann": "KEPT-2"}
    for user, order in orders.items():
        start(chat, f"{user}:monday", f"My order number is {order}.")
        assert order in shown(chat, f"{user}:tuesday")
    assert is_in_memory(orders["ann"])
    erase(store, **choice)
    assert not is_in_memory(orders["ann"])
    for user, order in orders.items():
        request = shown(chat, f"{user}:wednesday")
        assert [each for each in orders.values() if each in request] == ([] if user == "ann" else [order])


@pytest.mark.parametrize("first", ["the erasure", "the search"])
def test_a_search_during_an_erasure_leaves_no_copy_in_memory(first):
    class Interrupted(DictStore):
        before_delete = after_read = None

        def delete(self, key):
            work, self.before_delete = self.before_delete, None
            if work:
                work()
            super().delete(key)

        def read(self, key):
            data = super().read(key)
            if self.after_read and "ann_monday" in key:
                work, self.after_read = self.after_read, None
                work()
            return data

    chat, order = shop(workspace=(store := Interrupted())), f"RACE-{len(first)}"
    start(chat, "ann:monday", f"My order number is {order}.")
    steps = [lambda: erase(store, "ann:monday"), lambda: use(chat, "ann:tuesday", "recall_search", query="order")]
    chat.options["retrieve_tokens"] = 0
    chat.restart()
    if first == "the erasure":
        store.before_delete = steps.pop()
    else:
        store.after_read = steps.pop(0)
    steps[0]()
    assert not is_in_memory(order)


def test_redacted_text_is_not_kept_for_other_threads(tmp_path):
    chat = shop(workspace=tmp_path, redact=lambda text: text.replace("ZX-4471", "[masked]"))
    start(chat, "ann:monday", ORDER)
    assert "[masked]" in shown(chat, "ann:tuesday") and not holding(tmp_path, "ZX-4471")


def test_all_of_a_user_is_in_their_threads_and_goes_with_them(tmp_path):
    chat = shop(workspace=tmp_path)
    start(chat, "ann:monday", ORDER)
    assert "ZX-4471" in shown(chat, "ann:tuesday")
    assert holding(tmp_path, "ZX-4471")
    for thread in ("ann:monday", "ann:tuesday"):
        shutil.rmtree(tmp_path / ".cache/threads" / chat.workspace.for_thread(thread).area)
    assert {file.name for file in tmp_path.rglob("*") if file.is_file()} <= {".gitignore", "workspace-layout"}
    assert "ZX-4471" not in shown(chat, "ann:wednesday")


def is_in_memory(words):
    gc.collect()
    return any(words in repr(each._top) for each in gc.get_objects() if type(each) is MemoryStore)


def holding(folder, words):
    return [file for file in folder.rglob("*") if file.is_file() and words.encode() in file.read_bytes()]
