"""The page and `sessions grep` give one answer, and each line of the page's leads to the match."""

import re

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from context_compression.cli import app
from tests.viewer.runs import chat, forked, released, session_of, zoo

ANIMALS = ["meerkat", "otter", "giraffe", "wombat", "ocelot", "walrus", 'say "badger"', "pelican", "feed_the_yak"]
ANIMALS += ["stoat.py", "LEMUR", "write_file", "tool_results", "unicorn"]


def with_files_missing(folder):
    rig = zoo(workspace=folder)
    for name in ("tool_results", "tool_inputs", "session_history", "cuts"):
        min(folder.rglob(f"{name}/**/*.*")).unlink()
    return rig


SESSIONS = {
    "all": (lambda folder: zoo(workspace=folder), ANIMALS),
    "edits": (lambda folder: zoo(workspace=folder, record="edits"), ANIMALS),
    "pruned": (lambda folder: zoo(workspace=folder, prune_state=True), ANIMALS),
    "damaged": (with_files_missing, ANIMALS),
    "forked": (lambda folder: forked(workspace=folder), ["lighthouse", "harbour", "Start", "Went"]),
    "chat": (chat, ["Ambrose", "It rains", "heron"]),
    "released": (released, ["4d6af4", "Build the parser", "Read the lexer", "part_0", "第一", "runs again build"]),
}


def told_by_grep(rig, folder, word):
    name = session_of(rig).log.id
    done = CliRunner().invoke(app, ["sessions", "grep", word, "-i", "--session", name, "--workspace", str(folder)])
    return [
        re.findall(r"^  (Steps? [\d-]+): (.*?)(?: \(((?:after|on another) .*)\))?$", done.stdout, re.M),
        re.findall(r"^  (Stored at .*), in .*/(.*)$", done.stdout, re.M),
        sorted(re.findall(r"^  In m(essage .*), which came in at (step \d+)", done.stdout, re.M)),
    ]


def told_by_page(page):
    def lines(row, *cells):
        read = "(rows, cells) => rows.map(row => cells.map(cell => row.querySelector(cell).textContent))"
        return [tuple(text.replace("–", "-") for text in line) for line in page.locator(row).evaluate_all(read, cells)]

    messages = lines("#found button:not(.span, .stored)", "b", ".cause")
    return [
        lines("#found .span", "b", ".form", ".cause"),
        lines("#found .stored", "b", ".form"),
        sorted((name[1:], step.removeprefix("reply at ")) for name, step in messages),
    ]


@pytest.mark.parametrize("name", SESSIONS)
def test_the_page_and_grep_give_one_answer(visit, tmp_path, name):
    make, words = SESSIONS[name]
    rig = make(tmp_path / "w")
    page, spans = visit(rig), 0
    for word in words:
        page.get_by_role("searchbox").fill(f"  {word} ")
        answer = told_by_page(page)
        assert answer == told_by_grep(rig, tmp_path / "w", word), word
        spans += len(answer[0])
    assert spans > len(words)


@pytest.mark.parametrize(("name", "width"), [("all", 1400), ("edits", 700), ("forked", 700), ("released", 1400)])
def test_every_result_leads_to_the_match(visit, tmp_path, name, width):
    make, words = SESSIONS[name]
    page = visit(make(tmp_path / "w"))
    page.set_viewport_size({"width": width, "height": 800})
    for word in words:
        page.get_by_role("searchbox").fill(word)
        for result in page.locator("#found button").all()[:5]:
            is_file = "stored" in result.get_attribute("class")
            result.click()
            mark = page.locator("dialog mark" if is_file else "#panel mark").first
            expect(mark, f"{word}: {result.text_content()}").to_be_in_viewport()
            if is_file:
                page.keyboard.press("Escape")
