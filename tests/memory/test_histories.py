"""Chat-history files can be resumed, replayed and inspected."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, messages_to_dict
from langgraph.checkpoint.memory import InMemorySaver
from typer.testing import CliRunner

from context_compression.cli import app
from context_compression.memory import load_chat
from context_compression.sessions.transcripts import TranscriptError
from tests.memory.chats import Chat
from tests.support import calling, exchange, said, whole

MESSAGES = [
    HumanMessage("我是素食者. What is in the fridge?"),
    *exchange("look", "Three leeks", place="fridge"),
    AIMessage("Leeks."),
    HumanMessage("Thanks."),
    AIMessage("You are welcome."),
]
STORED = messages_to_dict(MESSAGES)
FILES = {
    "langchain.js": ({"": {"s1": {"messages": STORED}}}, "s1"),
    "plain": ({"s1": [{"type": item["type"], **item["data"]} for item in STORED]}, "s1"),
    "messages_to_dict": (STORED, None),
}


def save(folder, document):
    path = folder / "chats.json"
    path.write_text(json.dumps(document, ensure_ascii=False, indent=1), "utf-8-sig", newline="\r\n")
    return path


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("form", FILES)
def test_resume(form, tmp_path):
    document, session = FILES[form]
    path = save(tmp_path, document)
    chat = Chat(turns=3, checkpointer=InMemorySaver())
    chat.run([*load_chat(path, session), HumanMessage("Dinner?")], "t")
    assert said(chat.last[:-1]) == said(MESSAGES)
    state = chat.run([*load_chat(path, session), HumanMessage("Dessert?")], "t")
    assert "leeks" not in whole(chat.last)
    assert len(state) == len(MESSAGES) + 4 and said(chat.history(state)[: len(MESSAGES)]) == said(MESSAGES)


@pytest.mark.parametrize("form", FILES)
def test_replay_and_inspect(form, tmp_path):
    workspace = "--workspace", tmp_path / "replay"
    command("bench", save(tmp_path, FILES[form][0]), *workspace)
    (session,) = json.loads(command("sessions", "list", "--json", *workspace))
    request = command("sessions", "request", session["id"], 3, *workspace)
    assert "我是素食者" in request and "Three leeks" in request and "Thanks." in request


def test_a_chat_is_never_guessed(tmp_path):
    chats = {user: {"s1": {"messages": [{"type": "human", "data": {"content": user}}]}} for user in ("", "ada")}
    path = save(tmp_path, chats)
    assert [load_chat(path, "s1", user_id=user)[0].content for user in chats] == ["", "ada"]
    with pytest.raises(TranscriptError, match=r"2 chats match.*'s1', 's1' of user 'ada'"):
        load_chat(path, "s1")
    with pytest.raises(TranscriptError, match="no chat has session_id='s2'"):
        load_chat(path, "s2")
    with pytest.raises(TranscriptError, match=r"missing\.json: cannot be read"):
        load_chat(tmp_path / "missing.json")


def test_a_chat_that_stopped_in_a_tool_call_is_repaired_aloud(tmp_path, caplog):
    chat = Chat()
    chat.run([*load_chat(save(tmp_path, messages_to_dict([MESSAGES[0], calling("look")]))), HumanMessage("Well?")])
    assert chat.last[2].type == "tool" and "unanswered calls" in caplog.text
