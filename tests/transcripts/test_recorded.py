"""Files that the harnesses themselves wrote. They are not in the repository."""

from pathlib import Path

import pytest

from context_compression.sessions.transcripts import read_transcripts
from context_compression.sessions.transcripts.repair import NO_RESULT

NATIVE = Path(__file__).parents[3] / "shared" / "data" / "native"


@pytest.mark.skipif(not NATIVE.is_dir(), reason="the recorded sessions are absent")
@pytest.mark.parametrize(
    ("name", "messages", "replies", "user_turns"),
    [
        ("atif-openhands.json", 7, 2, 1),
        ("atif-terminus2-summarization.json", 17, 7, 2),
        ("claude-code-confab-shares.jsonl", 81, 31, 4),
        ("claude-code-sound-recorder.jsonl", 115, 36, 8),
        ("codex-rollout-chatbot-ui.jsonl", 80, 39, 2),
        ("deer-flow-zh-football-site.thread.json", 39, 20, 2),
        ("mini-swe-agent-django-15738.traj.json", 231, 115, 1),
        ("openhands-ponyc-4595.jsonl", 47, 23, 1),
        ("swe-agent-marshmallow-1867.traj", 28, 13, 1),
    ],
)
def test_counts(name, messages, replies, user_turns):
    (transcript,) = read_transcripts(NATIVE / f"{name}.gz")
    kinds = [message.type for message in transcript.messages if message.content != NO_RESULT]
    assert (len(kinds), kinds.count("ai"), kinds.count("human")) == (messages, replies, user_turns)
    assert not [warning for warning in transcript.warnings if "unknown" in warning]
