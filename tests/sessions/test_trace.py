import pytest
from langchain_core.messages import AIMessage, HumanMessage

from context_compression.sessions.trace import trace
from tests.sessions.support import session_of
from tests.support import Rig, call, calling, returning, whole, work, writing
from tests.viewer.runs import buried, chat, forked, zoo


def run(record):
    tools = [returning(buried("giraffe", 5_000), "big"), returning(buried("walrus", 1_200), "small")]
    write = AIMessage("I saw a heron.", tool_calls=[call("write_file", path="a.py", content=buried("badger", 900))])
    rig = Rig(
        [calling("big"), calling("small"), write, *writing(6), *work(10)],
        window=8_000,
        tools=tools,
        record=record,
        truncate_to=0.6,
    )
    return rig, rig.run("Mind the otter.", "t")


@pytest.fixture(scope="module", params=["all", "edits"])
def rig(request):
    return run(request.param)[0]


@pytest.mark.parametrize(
    ("word", "entered", "layer"),
    [("giraffe", 2, "offload"), ("walrus", 3, "summary"), ("badger", 3, "truncate"), ("heron", 3, "summary")],
)
def test_a_string_left_at_the_first_request_that_lacks_it(rig, word, entered, layer):
    found = trace(session_of(rig), word)
    (match,) = found.matches
    holding = [step for step, request in enumerate(rig.model.requests, 1) if word in whole(request)]
    assert (match.entered, match.left, match.layer) == (entered, max(holding, default=entered - 1) + 1, layer)
    assert word in match.excerpt
    assert word in rig.stored(match.path, "t")
    assert found.visible_in == []


def test_the_users_words_never_leave(rig):
    found = trace(session_of(rig), "THE OTTER.", ignore_case=True)
    assert [(match.entered, match.left) for match in found.matches] == [(1, None)]
    assert found.visible_in == ["the summary"]
    assert trace(session_of(rig), "THE OTTER.").matches == []
    assert bool(found.unsearched) == (rig.options["record"] == "edits")


def test_a_match_on_an_abandoned_branch_says_so():
    rig, state = run("all")
    rig.run([*state[:3], HumanMessage("Stop.")], "t")
    assert [trace(session_of(rig), word).matches[0].last_branch for word in ("giraffe", "walrus")] == [True, False]


@pytest.fixture(scope="module")
def animals():
    return zoo()


@pytest.mark.parametrize(
    ("word", "fates", "stored_by"),
    [
        ("meerkat", [("whole", None)], []),
        ("otter", [("whole", None)], ["summary"]),
        ("giraffe", [], ["offload"]),
        ("wombat", [], []),
        ("ocelot", [("preview", None), ("", "summary")], ["offload", "summary"]),
        ("walrus", [("whole", None), ("", "summary")], ["summary"]),
        ('say "badger"', [("whole", None), ("", "truncate")], ["truncate", "summary"]),
        ("pelican", [("whole", None), ("notes", "summary")], ["summary"]),
        ("feed_the_yak", [("whole", None), ("names", "summary")], ["summary"]),
        ("stoat.py", [("whole", None), ("notes", "summary")], ["summary"]),
        ("lemur", [("whole", None), ("", "summary"), ("whole", None), ("", "summary")], ["summary"]),
    ],
)
def test_spans_cover_exactly_the_requests_that_had_it(animals, word, fates, stored_by):
    found = trace(session_of(animals), word)
    assert [(" ".join(span.forms), span.layer) for span in found.spans] == fates
    had_it = [step for step, sent in enumerate(animals.model.requests, 1) if word in whole(sent).replace('\\"', '"')]
    assert [step for s in found.spans if s.forms for step in range(s.first_step, s.last_step + 1)] == had_it
    assert list(dict.fromkeys(file.layer for file in found.stored)) == stored_by
    edits = session_of(animals).log.edits
    for file in found.stored:
        assert word in animals.stored(file.path, "t").replace('\\"', '"')
        assert (file.layer, file.step) in [(edit["layer"], edit["step"]) for edit in edits]


def test_text_that_was_never_recorded_is_known_from_the_file_it_went_to():
    write = calling("write_file", path="a.py", content=buried("badger", 900))
    rig = Rig([write, *writing(8)], window=8_000, truncate_to=0.6)
    rig.run()
    assert set(rig.fired) == {"truncate"}
    had_it = [step for step, sent in enumerate(rig.model.requests, 1) if "badger" in whole(sent)]
    present, gone = trace(session_of(rig), "badger").spans
    assert (present.first_step, present.last_step, present.forms) == (had_it[0], had_it[-1], ["whole"])
    assert (gone.forms, gone.layer, gone.recorded) == ([], "truncate", False)


def test_a_lost_cut_is_not_blamed_on_a_layer():
    rig = zoo()
    step = next(step for step in session_of(rig).log.steps if step.cut)
    rig.workspace.for_thread("t").delete(step.cut)
    found = trace(session_of(rig), "walrus")
    unknown = found.spans[1]
    assert (unknown.first_step, unknown.forms, unknown.layer, unknown.recorded) == (step.number, [], None, False)
    assert [problem.partition(" ")[0] for problem in found.problems] == [step.cut]


def test_a_fork_is_not_blamed_on_a_layer():
    spans = trace(session_of(forked()), "lighthouse").spans
    assert [(span.first_step, span.last_step, span.forms, span.layer, span.forked) for span in spans] == [
        (2, 2, ["whole"], None, False),
        (3, 4, [], None, True),
        (5, 5, ["whole"], None, True),
    ]


def test_a_turn_that_a_chat_retrieves_is_whole_again():
    spans = trace(session_of(chat()), "Ambrose").spans
    assert [(span.forms, span.layer) for span in spans] == [(["whole"], None), ([], "window"), (["whole"], None)]
    assert (spans[-1].first_step, spans[-1].subject) == (4, "message 7 (user)")
