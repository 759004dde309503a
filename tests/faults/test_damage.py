"""Stored records that are missing, corrupt or from a later release are reported by name."""

import json
import re

import pytest

from context_compression import ArchiveError
from tests.faults.promises import within_reach
from tests.faults.stores import files
from tests.faults.test_storage import WINDOW, talk
from tests.support import STORED, Rig, calling, fetching, prose, said, summarizer, text, whole, work, writing
from workspace_fs.paths import content_path

MARK = "context_compression"
DAMAGE = {
    "missing": lambda area, path: area.delete(path),
    "corrupt": lambda area, path: area.write(path, area.read(path)[:-40]),
}


def marked(message, **changes):
    return message.model_copy(update={"response_metadata": {MARK: message.response_metadata[MARK] | changes}})


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.parametrize("folder", ["session_history", "tool_results"])
def test_a_damaged_archive_or_result_is_named_and_the_run_goes_on(kind, folder):
    rig = Rig([calling("fetch", tokens=5_000)], window=WINDOW, prune_state=True)
    messages = rig.run(talk(9_000))
    [path] = files(rig.workspace, folder)
    DAMAGE[kind](rig.workspace, path)

    with pytest.raises(ArchiveError, match=f"{re.escape(path)}.*{kind}"):
        rig.history(messages)
    answer = rig.ask("recall_read", history=messages, path=path)
    assert path in answer and {"missing": "out of reach"}.get(kind, kind) in answer


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"format": 2}, "is in format 2"),
        ({"previous": 7}, "is corrupt"),
        ({"original_messages": [{"role": "narrator"}]}, "is corrupt"),
    ],
)
def test_an_archive_that_this_release_cannot_read_is_named(changes, complaint):
    rig = Rig(window=WINDOW)
    text = json.dumps({"format": 1, "previous": None, "start": 0, "chain": "", "original_messages": []} | changes)
    rig.workspace.write(path := content_path("session_history", "session", text, ".json"), text)
    assert f"{path} {complaint}" in rig.ask("recall_read", path=path)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [({"format": 3}, "is in format 3"), ({"blocks": 3}, "is corrupt"), ({"blocks": []}, "is corrupt")],
)
def test_a_pointer_that_this_release_cannot_read_is_named(changes, complaint):
    rig = Rig([calling("fetch", tokens=5_000)], window=WINDOW)
    messages = rig.run()
    messages[2] = marked(messages[2], **changes)
    with pytest.raises(ArchiveError, match=f"pointer to {rig.events[0]['paths'][0]} {complaint}"):
        rig.history(messages)


@pytest.mark.parametrize("kind", [*DAMAGE, "in format 3"])
def test_a_damaged_cut_is_named_and_made_again_for_free(kind, caplog):
    rig = Rig(work(9, say=1_500), window=WINDOW)
    messages = rig.run()
    paid, path = len(rig.summary_model.requests), rig.events[-1]["cut"]
    assert paid > 1
    DAMAGE.get(kind, lambda area, path: area.write(path, '{"format": 3}'))(rig.workspace, path)
    rig.restart()

    rig.run([*messages, "Go on."])
    assert f"{path} is {kind}" in caplog.text and len(rig.summary_model.requests) == paid


@pytest.mark.parametrize("restarts", [False, True])
def test_a_digest_tells_what_was_written_and_holds_no_path_that_is_lost_with_the_workspace(restarts):
    rig = Rig([*writing(8), *fetching(6)], window=8_000, summary_model=summarizer(ConnectionError("down")))
    messages = rig.run()
    assert rig.fired[0] == "truncate" and rig.fired[-1] == "summary"
    for path in files(rig.workspace):
        rig.workspace.delete(path)
    if restarts:
        rig.restart()

    rig.run([*messages, "Go on."])
    assert within_reach(rig.workspace, whole(rig.last))
    assert '"src/new_4.py", "content": "' + prose(900, 1_004)[:20] in text(rig.last[0])


def test_a_path_that_notes_quote_and_that_was_lost_leads_on_to_the_archive():
    writer = summarizer(lambda request: f"Wrote {STORED.findall(whole(request))[0]}")
    rig = Rig([*writing(8), *fetching(6)], window=8_000, summary_model=writer)
    messages = rig.run()
    for path in files(rig.workspace):
        rig.workspace.delete(path)
    messages = rig.run([*messages, "Go on."])
    (quoted,) = re.findall(r"\S+/tool_inputs/new_0_\S+", text(rig.last[0]))

    assert "recall_search" in rig.ask("recall_read", history=messages, path=quoted)
    found = rig.ask("recall_search", history=messages, query="src/new_0.py")
    assert prose(900, 1_000)[:40] in rig.ask("recall_read", history=messages, path=STORED.findall(found)[0])


def test_a_cut_that_was_altered_but_still_parses_is_not_used(caplog):
    rig = Rig(window=WINDOW)
    messages = rig.run(talk(9_000))
    path = rig.events[-1]["cut"]
    rig.workspace.write(path, rig.workspace.read(path).replace("Step 0", "Stop 0"))
    rig.restart()

    rig.run([*messages, "Go on."])
    assert f"{path} is corrupt" in caplog.text and "Step 0" in rig.last[0].content


@pytest.mark.parametrize(("changes", "complaint"), [({"format": 3}, "in format 3"), ({"cut": "?"}, "corrupt")])
def test_damaged_metadata_on_a_reply_is_named_and_costs_nothing(changes, complaint, caplog):
    rig = Rig(window=WINDOW)
    *messages, reply = rig.run(talk(9_000))
    rig.restart()
    rig.run([*messages, marked(reply, **changes), "Go on."])
    assert f"{reply.id} is {complaint}" in caplog.text and len(rig.summary_model.requests) == 1


@pytest.mark.parametrize("changes", [{"cut": "?"}, {"cut": {}}, {"path": None}])
@pytest.mark.parametrize("copy_is_lost", [False, True])
def test_damaged_metadata_on_a_pruning_summary_loses_nothing(changes, copy_is_lost, caplog):
    rig = Rig(window=WINDOW, prune_state=True)
    summary, *kept = rig.run(given := talk(9_000))
    if copy_is_lost:
        rig.workspace.delete(*files(rig.workspace, "summaries"))

    messages = rig.run([marked(summary, **changes), *kept, *talk(9_000)])
    assert f"{summary.id} is corrupt" in caplog.text and "Step 0." in rig.last[0].content
    assert len(messages) < len(given)
    assert said(rig.history(messages)) == said([*given, kept[-1]]) * 2


def test_a_pruning_summary_from_a_later_release_is_refused():
    rig = Rig(window=WINDOW, prune_state=True)
    summary, *kept = rig.run(talk(9_000))
    with pytest.raises(ArchiveError, match=f"{summary.id} is in format 3"):
        rig.run([marked(summary, format=3), *kept, "Go on."])
