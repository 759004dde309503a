"""A summary keeps the notes that are true, and names only the files that were written."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from tests.memory.chats import Chat
from tests.support import exchange, prose, summarizer, text, whole


def summary_of(rounds, answer=None):
    chat = Chat(turns=1, summary_model=summarizer(answer))
    chat.run([HumanMessage("Go."), *rounds, AIMessage("Done."), HumanMessage("Next.")])
    return text(chat.last[0])


@pytest.mark.parametrize(
    ("shown", "note"),
    [
        ("src/app.py", "修改了src/app.py"),
        ("src/app.py", "Fixed ./src/app.py"),
        ("src\\app.py", "Fixed src/app.py"),
        ("React or Next.js", "Compared React/Next.js"),
        ("import { quote } from './pricing'", "Prices come from pricing.ts."),
        ('require("../lib/pricing")', "Prices come from lib/pricing.js."),
        ("from shop.pricing import quote", "Prices come from shop/pricing.py."),
        ("import pricing", "Prices come from pricing.py."),
        ("pub mod pricing;", "Prices come from pricing.rs."),
        ("config", "The config now defaults to {} when missing."),
    ],
)
def test_a_true_note_is_kept(shown, note):
    for answer in (note, f"## Changed\n- {note}"):
        assert note in summary_of(exchange("look", shown), answer)


@pytest.mark.parametrize(
    ("note", "left"),
    [
        ("- Rewrote pricing.py; the tests pass.", "- the tests pass."),
        ("- The tests pass; rewrote pricing.py.", "- The tests pass"),
        ("1. Rewrote pricing.py.", "- The price is right."),
        ("  * Rewrote pricing.py. The tests pass.", "  * The tests pass."),
    ],
)
def test_an_invented_path_leaves_the_rest_of_its_item_in_the_list(note, left):
    summary = summary_of(exchange("look", "The pricing is fine."), f"## Changed\n{note}\n- The price is right.")
    assert f"## Changed\n{left}\n" in summary and "pricing.py" not in summary


def test_an_invented_path_costs_only_its_own_sentence_in_chinese():
    summary = summary_of([], "用户喜欢简短的回答。修改了src/ghost.py文件。")
    assert "用户喜欢简短的回答。" in summary and "ghost" not in summary


@pytest.mark.parametrize(("rule", "quote"), [("我吃素", "我吃素"), ("Solo platos de <10 €.", "Solo platos de ‹10 €.")])
def test_a_quotation_counts_as_the_model_was_shown_it(rule, quote):
    said = [f"Tell me a little about topic number {n}, if you would." for n in range(60)]
    said[20] = f"{rule} {prose(30)}"
    notes = f"## Rules\n- {quote}\n## State\nGoal: Chat"
    chat = Chat(turns=1, user_tokens=300, summary_model=summarizer(notes))
    chat.run([message for words in said for message in (HumanMessage(words), AIMessage("Ok."))][:-1])
    assert rule in whole(chat.last) and said[21] not in whole(chat.last)


@pytest.mark.parametrize(
    ("name", "args", "files"),
    [
        ("python", {"code": "n = 3\nprint(1 << n > limit)"}, []),
        ("bash", {"command": "wc <<< word > count\nls"}, []),
        ("bash", {"command": "psql <<SQL > /dev/null\nselect 1;\nSQL"}, []),
        ("grep", {"path": "src", "pattern": "|".join(f"name_{n}" for n in range(50))}, []),
        ("run", {"path": "web", "command": "npm run create-release"}, []),
        ("bash", {"command": "bash -c 'cat > a.py <<END-PY\nx = 1 << n\nEND-PY'"}, ["Files created: a.py"]),
        ("search_replace", {"path": "a.py", "old": "a", "new": "b"}, ["Files changed: a.py"]),
    ],
)
def test_only_a_write_is_listed_as_one(name, args, files):
    summary = summary_of(exchange(name, "Ok.", **args))
    assert [line for line in summary.splitlines() if line.startswith("Files ")] == files
