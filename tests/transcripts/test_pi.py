import pytest

from tests.replay.recordings import load
from tests.transcripts.samples import SAMPLES, STORY, linked, outline, pi, text

LOG = HEADER, *ENTRIES = SAMPLES["pi"]


def test_the_branch_that_was_written_last_is_read_with_all_that_was_compacted(tmp_path):
    abandoned = linked([pi("user", "Delete it."), pi("assistant", [text("Deleted.")])], "e4", "x")
    taken = [
        {"type": "branch_summary", "fromId": "x1", "summary": "Deleting failed."},
        {"type": "compaction", "summary": "So far...", "firstKeptEntryId": "e4"},
        {"type": "model_change"},
        pi("user", "Keep it."),
    ]
    transcript = load(tmp_path, [*LOG, *abandoned, *linked(taken, "e4", "y")])
    assert outline(transcript) == [*STORY, ("human", "Deleting failed.", []), ("human", "Keep it.", [])]
    assert transcript.session_id == "s1"
    assert set(transcript.warnings) == {
        "records on an abandoned branch, left out: 2",
        "the harness's own compactions, left out: 1",
        "bookkeeping records, left out: 1",
    }


def test_a_new_root_replaces_the_first_prompt(tmp_path):
    transcript = load(tmp_path, [HEADER, *linked([pi("user", "Break it.")], prefix="x"), *ENTRIES])
    assert (outline(transcript), transcript.warnings) == (STORY, ("records on an abandoned branch, left out: 1",))


def test_parents_that_form_a_loop_end(tmp_path):
    assert outline(load(tmp_path, [HEADER, {**ENTRIES[0], "parentId": "e4"}, *ENTRIES[1:]])) == STORY


@pytest.mark.parametrize("kind", ["message", "message_end"], ids=["version-1", "json-mode"])
def test_entries_with_no_parents_follow_one_another(tmp_path, kind):
    transcript = load(tmp_path, [HEADER, *({"type": kind, "message": entry["message"]} for entry in ENTRIES)])
    assert (outline(transcript), transcript.warnings) == (STORY, ())


def test_only_what_pi_sends_is_read(tmp_path):
    thinking = {"type": "thinking", "thinking": "Hmm.", "thinkingSignature": "s"}
    entries = [
        pi("system", sections={"preamble": "Be brief.", "skills": None}, toolsAdded=[{}]),
        pi("user", [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]),
        pi("assistant", [text("Half")], stopReason="aborted"),
        pi("bashExecution", command="ls", output="a.py", exitCode=2),
        pi("bashExecution", command="env", output="secret", excludeFromContext=True),
        {"type": "custom_message", "content": "From an extension."},
        pi("novel"),
        pi("assistant", [thinking], api="anthropic-messages"),
        pi("assistant", [thinking], api="openai-responses"),
    ]
    transcript = load(tmp_path, [HEADER, *linked(entries)])
    assert [message.content for message in transcript.messages] == [
        [text("Be brief.")],
        [{"type": "image", "base64": "AAAA", "mime_type": "image/png"}],
        "$ ls\na.py\n[exit_code: 2]",
        "From an extension.",
        [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}],
        [{"type": "reasoning", "reasoning": "Hmm."}],
    ]
    assert set(transcript.warnings) == {
        "tool definitions, left out: 1",
        "replies that failed or were stopped, left out: 1",
        "bookkeeping records, left out: 1",
        "unknown records, left out: 1",
    }
