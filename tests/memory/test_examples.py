import json
import runpy
import sys
from pathlib import Path

import pytest

from tests.memory.redis_server import RedisServer
from tests.servers.running import running
from tests.support import Provider, whole

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # LangChain is retiring its chat histories


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Each run builds its own agent, middleware and connections, as a new process would."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(example, *arguments):
        monkeypatch.setattr(sys, "argv", [example, *arguments])
        runpy.run_path(str(EXAMPLES / example), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def redis_server(tmp_path):
    yield from running(RedisServer(tmp_path))


@pytest.mark.parametrize(
    ("example", "option", "place"),
    [
        ("chat_resume.py", "--database", "chat.sqlite"),
        ("chat_resume.py", "--database", "postgres_server"),
        ("chat_history.py", "--history", "chats"),
        ("chat_history.py", "--history", "sqlite:///chats.db"),
        ("chat_history.py", "--history", "redis_server"),
    ],
)
def test_a_chat_resumes_after_its_first_turn_was_archived(example, option, place, run, request, tmp_path):
    where = option, request.getfixturevalue(place).url if place.endswith("_server") else place
    for words in ["I am vegetarian.", "Two", "Three", "Four", "Five"]:
        run(example, words, *where)
    (archive,) = tmp_path.rglob("session_*.json")
    assert json.loads(archive.read_text("utf-8"))["original_messages"][0]["content"] == "I am vegetarian."
    assert run(example, "Dinner?", *where) == "[12 messages] What I know: you are vegetarian.\n"
    assert run(example, "Dinner?", *where, "--thread", "../other") == "[2 messages] What I know: nothing yet.\n"


def test_two_users_are_kept_apart(run):
    printed = run("chat_users.py")
    assert "bob:monday> I live in Oslo.\n  What I know: you live in Oslo.\n" in printed
    assert "ada:friday> What is for dinner?\n  What I know: you are vegetarian.\n" in printed
    assert "bob:friday> What is for dinner?\n  What I know: you live in Oslo.\n" in printed
    assert "ada:sunday> What is for dinner?\n  What I know: nothing yet.\n" in printed


def test_the_printout_shows_tokens_and_the_last_request(run, monkeypatch):
    model = Provider(otherwise=lambda request: "{}" if len(request) == 1 else "A long answer. " * 100)
    monkeypatch.setattr("chat_model.init_chat_model", {"provider:name": model}.get)
    table, _, remembered = run("chat_tokens.py", "--model", "provider:name").partition("\n\n")
    rows = [line.split() for line in table.splitlines()[1:]]
    _, in_chat, sent, messages, _ = rows[-1]
    assert len(rows) == 12 and all(row[-1] == "yes" for row in rows)
    assert int(sent) < int(in_chat) and int(messages) == len(model.requests[-1])
    assert all(line in remembered for line in whole(model.requests[-1]).splitlines())
