import pytest
from langchain_core.messages import messages_to_dict

from context_compression.sessions.transcripts import TranscriptError, read_transcripts
from tests.replay.recordings import save
from tests.transcripts.samples import MESSAGES, STORY, outline

STORED = messages_to_dict(MESSAGES)
PLAIN = [{"type": item["type"], **item["data"]} for item in STORED]


def test_langchain_js_keeps_users_apart(tmp_path):
    chat = {"messages": STORED, "context": {"title": "Fix"}}
    transcripts = read_transcripts(save(tmp_path, {"": {"s1": chat, "s2": chat}, "u7": {"s1": chat}}))
    assert [(t.name, t.user_id, t.session_id) for t in transcripts] == [
        ("session#s1", None, "s1"),
        ("session#s2", None, "s2"),
        ("session#u7:s1", "u7", "s1"),
    ]
    assert all(outline(t) == STORY and not t.warnings for t in transcripts)


@pytest.mark.parametrize("ids", [["s1"], ["s1", "s2"], ["history", "messages", "s3"]])
@pytest.mark.parametrize("messages", [PLAIN, STORED], ids=["plain", "stored"])
def test_a_transcript_for_each_session_id(tmp_path, ids, messages):
    transcripts = read_transcripts(save(tmp_path, dict.fromkeys(ids, messages)))
    assert [(t.session_id, outline(t)) for t in transcripts] == [(name, STORY) for name in ids]


def test_chats_with_no_reply_are_counted_or_kept(tmp_path):
    path = save(tmp_path, {"full": PLAIN, "new": PLAIN[:1], "cleared": [], "version": 2})
    (full,) = read_transcripts(path)
    assert set(full.warnings) == {"sessions with no assistant message, left out: 2", "unknown records, left out: 1"}
    kept = read_transcripts(path, require_reply=False)
    assert {t.session_id: len(t.messages) for t in kept} == {"full": 5, "new": 1, "cleared": 0}


def test_an_error_says_which_chat(tmp_path):
    with pytest.raises(TranscriptError, match="session 2: record 2: content"):
        read_transcripts(save(tmp_path, {"s1": PLAIN, "s2": [PLAIN[0], {"type": "ai", "content": 5}]}))
