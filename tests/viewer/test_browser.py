"""The page, in Chromium."""

import re
import shutil
from urllib.parse import quote

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage
from playwright.sync_api import expect

from context_compression.viewer import stored
from tests.support import Provider, Rig, call, calling, prose, returning, summarizer, text, whole, work
from tests.viewer.runs import BURIED, EARLY, chat, first_step, forked, long_run, released, session_of, zoo

MARKUP = '</script><!--<script>document.title="ran"</script><img src=x onerror="document.title=`ran`">&amp; $data'


def expect_step(page, number):
    expect(page.get_by_role("slider")).to_have_attribute("aria-valuenow", str(number))


def open_every_message(page):
    while (closed := page.locator("#panel details:not([open])")).count():
        closed.evaluate_all("rows => rows.forEach(row => row.open = true)")
        expect(page.locator("#panel [open] > summary:only-child")).to_have_count(0)


def tab(page, name):
    return page.get_by_role("button", name=name, exact=True)


def expect_tab(page, name):
    expect(tab(page, name)).to_have_attribute("aria-pressed", "true")


def click_on(page, mark):
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_clicking_through_a_session(visit, run):
    page = visit(run)
    expect(page.locator("#figures")).to_contain_text(f"{len(run.model.requests)} steps")
    expect(page.locator("#chart .mark")).to_have_count(len(run.fired))

    click_on(page, page.locator(".mark.c-truncate").first)
    expect_step(page, first_step(run, "truncate"))
    moved = page.locator(".change", has_text=EARLY)
    expect(moved.locator(".before")).to_contain_text(EARLY)
    expect(moved.locator(".after")).to_contain_text("[moved to /workspace/")

    page.locator("#compressions button", has_text="Summary").first.click()
    expect(page.locator(".before").first).to_contain_text("Build the parser.")
    expect(page.locator(".after").first).to_contain_text("Ship the parser")

    click_on(page, page.locator(".tick.centred", has_text="20"))
    expect_step(page, 20)
    open_every_message(page)
    rows = page.locator("#request .message:not(.section, .names)").evaluate_all(
        "rows => rows.map(row => row.querySelector('pre').textContent)"
    )
    del rows[1]  # the tool schemas
    for row, sent in zip(rows, run.model.requests[19], strict=True):
        assert row == sent.content or not sent.content or sent.content.startswith(f"{row}\n\nWhat the user has said")

    click_on(page, page.locator(".mark.c-offload"))
    expect(page.locator(".after")).not_to_contain_text(BURIED)
    page.locator(".after").get_by_role("link").click()
    expect(page.get_by_role("dialog")).to_contain_text(BURIED)
    page.get_by_role("button", name="Close").click()

    squeezed = page.locator(".window").evaluate("line => line.getBBox().y")
    page.get_by_role("button", name="One scale").click()
    assert page.locator(".window").evaluate("line => line.getBBox().y") > squeezed


def test_the_keyboard_alone_searches_and_steps(visit, run):
    page = visit(run)
    press = page.keyboard.press
    had_it = [number for number, sent in enumerate(run.model.requests, 1) if EARLY in whole(sent)]
    press("/")
    page.keyboard.type(EARLY.upper())
    headline = f"In {len(had_it)} of {len(run.model.requests)} requests, whole in {len(had_it)}"
    expect(page.locator("#found h2")).to_have_text(headline)
    expect(page.locator("#found .span").last).to_contain_text(re.compile(f"{had_it[-1] + 1}–.*after layer 2 truncate"))
    press("Enter")
    expect_step(page, had_it[0])
    expect(page.locator("#panel mark")).to_be_in_viewport()

    press("/")
    page.keyboard.type(BURIED)
    expect(page.locator("#found")).to_contain_text("No request had it")
    press("Enter")
    expect(page.locator("dialog mark")).to_be_in_viewport()
    press("Escape")
    expect(page.locator("#found .stored")).to_be_focused()
    press("Escape")
    expect(page.locator("#found")).to_be_hidden()
    expect(page.get_by_role("searchbox")).to_have_value("")

    truncated = first_step(run, "truncate")
    moves = [("Home", 1), ("ArrowLeft", 1), ("ArrowRight", 2), ("]", truncated), ("[", 2)]
    for key, number in [*moves, ("End", len(run.model.requests))]:
        press(key)
        expect_step(page, number)
    for key, name in [("r", "Request"), ("n", "Notes and names"), ("b", "Before and after")]:
        for _ in range(2):
            press(key)
            expect_tab(page, name)
    expect(page.locator("#panel")).to_contain_text("Nothing was compressed")

    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(12, 15, 22)")
    press("t")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 249)")


def test_typing_just_after_closing_a_file_does_not_open_it_again(visit, run):
    page = visit(run, f"#q={quote(BURIED)}")
    page.locator("#found .stored").click()
    page.get_by_role("dialog").evaluate("""dialog => {
        const query = document.getElementById("query");
        dialog.close();
        query.value = "buried";
        query.dispatchEvent(new Event("input"));
    }""")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_markup_stays_text(visit):
    odd = f"{MARKUP} \u2028\x00\ud83d"
    script = [AIMessage(MARKUP, tool_calls=[call("probe"), call(MARKUP, note=MARKUP)]), odd]
    rig = Rig(script, tools=[returning(f"{MARKUP}\n{prose(9_000)}")], system_prompt=MARKUP, record="all")
    rig.run(MARKUP, thread=MARKUP)
    page = visit(rig)
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("#about")).to_contain_text(MARKUP)
    expect(page.locator("#legend")).to_contain_text(MARKUP)
    page.get_by_role("button", name="Request", exact=True).click()
    page.get_by_role("searchbox").fill(MARKUP)
    open_every_message(page)
    expect(page.locator("#panel .message", has=page.locator("mark"))).to_have_count(len(rig.last) + 1)
    assert MARKUP in text(rig.last[-1])
    page.locator("#panel").get_by_role("link").click()
    expect(page.locator("dialog mark")).to_have_text(MARKUP)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.title().startswith("Session ")

    fields = "&".join(f"{name}={quote(MARKUP)}" for name in ("step", "tab", "message", "q", "file", "theme"))
    page = visit(rig, f"#{fields}")
    expect(page.get_by_role("searchbox")).to_have_value(MARKUP)
    expect(page.locator("#found mark").first).to_have_text(MARKUP)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.title().startswith("Session ")


def test_the_page_says_what_it_lacks(visit, monkeypatch):
    monkeypatch.setattr(stored, "FILE_CHARS", 4_000)
    rig = Rig([calling("fetch", tokens=9_000)])
    rig.run()
    page = visit(rig)
    page.get_by_role("button", name="Request", exact=True).click()
    expect(page.locator("#panel")).to_contain_text('3 messages was not recorded. Run the agent with record="all"')
    page.get_by_role("searchbox").fill("Build the parser")
    expect(page.locator("#found")).to_contain_text("Text that was not recorded is not searched")
    page.locator("summary", has_text="offloaded").click()
    page.get_by_role("link", name="Open").click()
    expect(page.get_by_role("dialog")).to_contain_text(f"{len(prose(9_000)) - 4_000:,} characters left out")


def test_a_damaged_workspace_still_opens(visit, tmp_path):
    rig = long_run(workspace=tmp_path / "w")
    for name in ("cuts", "session_history", "tool_results"):
        shutil.rmtree(next((tmp_path / "w").rglob(name)))
    page = visit(rig)
    page.locator("#problems summary").click()
    for name in ("cuts", "session_history", "tool_results"):
        expect(page.locator("#problems")).to_contain_text(f"/.cache/{name}/")
    page.get_by_role("searchbox").fill("Be brief")
    expect(page.locator("#found")).to_contain_text("not in the recorded text")
    expect(page.locator("#panel")).to_contain_text("This request cannot be rebuilt")
    page.locator("#compressions button").first.click()
    page.locator(".after").get_by_role("link").click()
    expect(page.get_by_role("dialog")).to_contain_text("is missing from")


def test_a_chat_shows_what_its_window_dropped_and_what_came_back(visit):
    page = visit(chat())
    expect_step(page, 4)
    expect(page.locator(".change", has_text="Nothing is sent").locator(".before")).to_contain_text("It snows.")
    expect(page.locator(".change", has_text="Ambrose").locator(".after .badge")).to_have_text("recalled")


def test_the_address_holds_the_step_tab_search_file_and_theme(visit, run):
    page = visit(run, "#step=5")
    expect_step(page, 5)
    page.keyboard.press("g")
    page.keyboard.type("7\n")
    expect_step(page, 7)
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    tab(page, "Notes and names").click()
    page.get_by_role("searchbox").press_sequentially(BURIED)
    tab(page, "Theme").click()
    page.locator("#found .stored").click()

    page.reload()
    expect(page.locator("dialog mark")).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.get_by_role("searchbox")).to_have_value(BURIED)
    expect_tab(page, "Notes and names")
    expect_step(page, 10)

    # All the typing is one entry, and so are the three arrows.
    page.go_back()
    expect(page.locator("#found")).to_be_hidden()
    page.go_back()
    expect_tab(page, "Request")
    for number in (7, 5):
        page.go_back()
        expect_step(page, number)
    page.go_forward()
    expect_step(page, 7)
    expect(page.locator("body")).to_have_css("background-color", "rgb(12, 15, 22)")


def test_a_held_arrow_ends_in_the_address(visit, run):
    page = visit(run, "#step=1")
    keys = ["ArrowRight", "ArrowLeft"] * 110 + ["ArrowRight"] * 2  # Chromium takes 200 changes in 10 seconds
    page.evaluate("keys => keys.forEach(key => dispatchEvent(new KeyboardEvent('keydown', { key })))", keys)
    expect(page).to_have_url(re.compile("#step=3&tab=request$"))


def test_a_step_that_does_not_exist_is_the_nearest_that_does(visit, run):
    last = len(run.model.requests)
    page = visit(run, "#step=99999&tab=constructor&file=__proto__&message=-1&%")
    expect_step(page, last)
    expect_tab(page, "Request")
    for typed, number in [("0", 1), ("3", 3), ("", 3), ("1000", last)]:
        page.get_by_label("Go to step").fill(typed)
        page.keyboard.press("Enter")
        expect_step(page, number)
        expect(page.get_by_label("Go to step")).to_have_value(str(number))
    page.evaluate("location.hash = 'step=2'")
    expect_step(page, 2)


def test_each_round_of_notes_is_beside_what_it_was_taken_from(visit):
    rig = zoo()
    notes = session_of(rig).cut(session_of(rig).log.steps[-1]).summary.notebook.notes
    page = visit(rig, f"#step={first_step(rig, 'summary')}&tab=changes")
    expect(page.locator(".change", has_text="List of names").locator(".after")).to_contain_text("feed_the_yak")
    page.get_by_role("slider").press("End")
    page.keyboard.press("n")
    expect(page.locator(".round")).to_have_count(len(notes))
    end = next(note.end for note in notes if note.start == 0)
    first = page.locator(".round", has_text=f"on messages 1–{end}")
    first.locator("summary").click()
    expect(first.locator(".after")).to_contain_text("Read of a pelican")
    expect(first.locator(".before .position")).to_have_text([str(n) for n in range(1, end + 1)])
    first.locator(".before summary", has_text="small").last.click()
    expect(first.locator(".before")).to_contain_text("walrus, pelican")
    page.locator(".names summary").click()
    expect(page.locator(".names")).to_contain_text("feed_the_yak")


def test_notes_that_were_merged_can_still_be_read(visit):
    written = iter(range(100))
    notes = summarizer(lambda _: f"## Learnt\n- Remark {next(written)}. {prose(60)}")
    rig = Rig(work(40), window=8_000, record="all", summary_model=notes, notes_tokens=300)
    rig.run()
    assert "Remark 0." not in whole(rig.last)
    page = visit(rig, "#tab=notes&q=Remark+0.")
    expect(page.locator(".round[open]")).to_contain_text("no longer sent as written")
    expect(page.locator(".round[open] .after mark")).to_be_visible()
    expect(page.locator(".round[open] .before")).to_contain_text("Build the parser.")


def test_a_summary_is_read_whole_and_leads_to_its_archives(visit):
    page = visit(zoo())
    for _ in range(10):
        page.keyboard.press("Tab")
    expect(page.locator(".after .summary > summary")).to_be_focused()
    open_every_message(page)
    slots = page.locator(".after:has(.summary), .after .summary *")
    assert not slots.evaluate_all("all => all.some(box => box.scrollHeight > box.clientHeight + 1 && box.clientHeight)")
    assert page.locator(".after .summary").bounding_box()["height"] > 1_100

    page.locator(".after").get_by_role("link", name="session_history").click()
    while page.locator("dialog .position").first.inner_text() != "1":
        page.locator("dialog .opens").get_by_role("link").click()
    expect(page.locator("dialog .message").first).to_contain_text("Mind the otter.")
    page.locator("dialog summary").first.focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator("dialog summary").nth(1)).to_be_focused()


def test_the_window_is_shown_for_the_step_and_for_the_session(visit):
    rig = Rig([calling("fetch", tokens=9_000)], record="all")
    rig.run()
    first, second = session_of(rig).log.steps
    page = visit(rig, "#step=1")
    expect(page.locator("#figures dt").nth(3)).to_have_text("1 compression")
    expect(page.locator("#makeup th")).to_have_text(["", "Step 1", "All steps"])
    share = round(200 * first.schema_tokens / (first.tokens + second.tokens))
    schemas = page.locator("#makeup tr", has_text="Tool schemas").locator("td")
    expect(schemas).to_have_text(["Tool schemas", str(first.schema_tokens), f"{share}%"])


def test_a_search_first_counts_the_requests_that_had_the_text_in_any_form(visit):
    rig = zoo()
    page = visit(rig)
    for words, is_whole in [("pelican", lambda sent: "walrus, pelican" in sent), ("ocelot", lambda sent: False)]:
        had_it = [sent for sent in map(whole, rig.model.requests) if words in sent]
        page.get_by_role("searchbox").fill(words)
        headline = f"In {len(had_it)} of {len(rig.model.requests)} requests, whole in"
        expect(page.locator("#found h2")).to_have_text(f"{headline} {sum(map(is_whole, had_it)) or 'none'}")


def test_a_window_that_a_refusal_showed_is_in_the_header_and_the_chart(visit):
    def refusal(sent, window):
        return ContextOverflowError(f"prompt is too long: {sent} tokens > {window} maximum")

    model = Provider(work(14, tokens=2_500), window=32_000, profile={"max_input_tokens": 128_000}, refusal=refusal)
    rig = Rig(model=model)
    rig.run()
    assert model.refused
    page = visit(rig)
    expect(page.locator("#figures div").nth(2)).to_have_text(re.compile(r"3[01]\S*K largest requestin a window of 32K"))
    expect(page.locator(".window-label")).to_have_text("Context window: 32K")


def test_a_narrow_window_keeps_results_and_labels_in_sight(visit, run):
    page = visit(run)
    page.set_viewport_size({"width": 700, "height": 800})
    page.locator("#compressions button", has_text="Truncate").first.click()
    for name in ("Before", "After"):
        expect(page.locator(".change").first.get_by_role("heading", name=name)).to_be_in_viewport()
    page.keyboard.press("/")
    page.keyboard.type(EARLY)
    expect(page.locator("#found .span").first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_forks_and_failed_calls_are_marked(visit):
    page = visit(forked())
    expect(page.locator("#figures")).to_contain_text("5 steps, 1 failed")
    expect(page.locator("#panel")).to_contain_text("this step carries on from step 2")
    expect(page.locator("#request .message:has(.new)")).to_contain_text(["Went left.", "Onward."])
    page.get_by_role("link", name="step 2").click()
    expect_step(page, 2)
    click_on(page, page.locator(".mark.c-failed"))
    expect_step(page, 3)
    expect(page.locator("#panel")).to_contain_text(re.compile("This call failed: .*RuntimeError"))
    expect(page.locator("#panel")).not_to_contain_text("lighthouse")
    page.keyboard.press("b")
    expect(page.locator("#panel")).to_contain_text("Nothing was compressed")


@pytest.mark.parametrize("thread", ["kept", "pruned"])
def test_the_first_release_put_names_on_a_result_and_they_are_shown_apart(visit, tmp_path, thread):
    page = visit(released(tmp_path / "w", thread), "#step=12&tab=changes")
    rows = page.locator(".change", has_text="List of names").locator(".after summary")
    expect(rows).to_contain_text(["21fetch", "added to message 21"])
    page.keyboard.press("r")
    open_every_message(page)
    expect(page.locator("#request .message", has_text="<names>").locator(".kind")).to_have_text("List of names")
    page.keyboard.press("n")
    expect(page.locator(".round .after")).to_contain_text("Session goal: Ship the parser")
    expect(page.locator(".round .before .message")).to_have_count(15)
