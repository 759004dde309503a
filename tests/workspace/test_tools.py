import re

import pytest
from blockbuster import blockbuster_ctx

from tests.workspace.scripted import agent_for, call_all, fails, results, succeeds
from workspace_fs import access, file_tools
from workspace_fs.paths import CACHE, content_path
from workspace_fs.threads import current_thread_id

STORED = content_path("tool_results", "fetch", "secret\0\ud800")


@pytest.fixture
def tools(workspace):
    return file_tools(workspace)


def test_write_edit_and_find(tools):
    succeeds(tools, "write_file", path="src/a/app.py", content="one\ntwo\n")
    succeeds(tools, "write_file", path="src/node_modules/b.py", content="three")
    succeeds(tools, "edit_file", path="/workspace/src/a/app.py", old_string="two", new_string="Three")
    assert "\none\nThree\n" in succeeds(tools, "read_file", path="src/a/app.py")
    assert succeeds(tools, "ls", path="src/a") == "app.py (10 bytes)"
    assert succeeds(tools, "glob", pattern="**/*.{py,js}") == "/workspace/src/a/app.py"
    assert succeeds(tools, "glob", pattern="*.py").startswith("No files")
    found = succeeds(tools, "grep", pattern="^three$", glob="*.py", ignore_case=True)
    assert found == "/workspace/src/a/app.py:2:Three"


@pytest.mark.parametrize(
    ("pattern", "lines"),
    [(r"^\s*def", [4]), (r"\s+$", [5]), (r"x[^!]*pass", []), (r"^$", [2, 3]), (r"pass|\)", [4, 5])],
)
def test_grep_gives_only_lines_that_match(memory, pattern, lines):
    memory.write("f", "x = 1\n\n\ndef f():\n    pass \n")
    found = succeeds(file_tools(memory), "grep", pattern=pattern)
    assert re.findall(r"/f:(\d+):", found) == list(map(str, lines))


def test_an_edit_needs_one_match(workspace, tools):
    workspace.write("f", "aaa b b")
    for old, cause in [("b", "more than once"), ("aa", "more than once"), ("c", "not in"), ("", "empty")]:
        assert cause in fails(tools, "edit_file", path="f", old_string=old, new_string="x")
    succeeds(tools, "edit_file", path="f", old_string="b", new_string="x", replace_all=True)
    assert workspace.read("f") == "aaa x x"


def test_windows_files_keep_their_form(workspace, tools):
    workspace.write("f", "\ufeffa\r\nb\r\nc\r\n")
    assert succeeds(tools, "grep", pattern="^a$") == "/workspace/f:1:a"
    succeeds(tools, "edit_file", path="f", old_string="a\nb", new_string="x\ny")
    succeeds(tools, "edit_file", path="f", old_string="c", new_string="c\nd")
    assert workspace.read("f") == "\ufeffx\r\ny\r\nc\r\nd\r\n"


def test_parallel_edits_all_land(workspace, tools):
    workspace.write("f", "".join(f"<{n}>" for n in range(20)))
    call_all(tools, [("edit_file", {"path": "f", "old_string": f"<{n}>", "new_string": "."}) for n in range(20)])
    assert workspace.read("f") == "." * 20


def test_stored_text_opens_only_in_its_thread(workspace, tools):
    workspace.for_thread("a").write(STORED, "secret\0\ud800")
    assert "secret\0\ufffd" in succeeds(tools, "read_file", "a", path=STORED)
    assert STORED in succeeds(tools, "grep", "a", pattern="secret", path=CACHE)
    real_path = STORED.replace(CACHE, f"{CACHE}/threads/{workspace.for_thread('a').area}")
    for thread in ("b", None):
        fails(tools, "read_file", thread, path=STORED)
        fails(tools, "read_file", thread, path=real_path)
        assert succeeds(tools, "grep", thread, pattern="secret") == "No matches."
    assert succeeds(tools, "grep", "b", pattern="secret", path=CACHE) == "No matches."


def test_the_cache_is_read_only_and_its_records_are_hidden(workspace, tools):
    workspace.for_thread("a").write_many({STORED: "secret\0\ud800", f"{CACHE}/events/log": "x"})
    assert "read-only" in fails(tools, "write_file", "a", path=f"x/../{STORED[11:]}", content="")
    assert "read-only" in fails(tools, "edit_file", "a", path=STORED, old_string="secret", new_string="")
    fails(tools, "read_file", "a", path=f"{CACHE}/tool_results/../events/log")
    assert succeeds(tools, "glob", "a", pattern="**", path=CACHE) == STORED


def test_without_a_thread_the_cache_opens_only_by_exact_path(workspace, tools):
    assert current_thread_id() is None
    workspace.write(STORED, "secret\0\ud800")
    assert "secret" in succeeds(tools, "read_file", path=STORED)
    for folder in (CACHE, f"{CACHE}/tool_results"):
        for name, args in [("ls", {}), ("glob", {"pattern": "**"}), ("grep", {"pattern": "s"})]:
            assert "exact path" in fails(tools, name, path=folder, **args)


def test_project_files_are_common_unless_private(workspace, tools):
    private = file_tools(workspace, private_files=True)
    succeeds(tools, "write_file", "a", path="common", content="x")
    succeeds(private, "write_file", "a", path="own", content="x")
    succeeds(tools, "read_file", "b", path="common")
    assert succeeds(private, "glob", "a", pattern="**") == "/workspace/own"
    fails(private, "read_file", "b", path="own")
    fails(tools, "read_file", "b", path="own")


@pytest.mark.parametrize(("thread", "private_files"), [("a", False), ("a", True), (None, True)])
def test_a_view_whose_privacy_would_be_ignored_is_refused(memory, thread, private_files):
    with pytest.raises(ValueError, match=r"thread_id.*private_files=True"):
        file_tools(memory.for_thread(thread, private_files=private_files))


def test_long_output_is_paged_without_loss(workspace, tools):
    workspace.write("f", "".join(f"hit {n} {'x' * 80}\n" for n in range(400)))
    seen, offsets = [], ["0"]
    while offsets:
        page = succeeds(tools, "grep", pattern="hit", offset=int(offsets[0]))
        assert len(page) < 16_200
        seen += re.findall(r"hit (\d+)", page)
        offsets = re.findall(r"offset=(\d+)", page)
    assert seen == [str(n) for n in range(400)]


def test_a_match_in_a_huge_line_can_be_reached(workspace, tools):
    workspace.write("f", "x" * 99_000 + "needle" + "x" * 99_000)
    [start] = re.findall(r"start_char=(\d+)", succeeds(tools, "grep", pattern="needle"))
    page = succeeds(tools, "read_file", path="f", start_char=int(start))
    assert "needle" in page and len(page) < 16_200


def test_binary_files_and_faults_are_tool_errors(disk, root):
    root.mkdir()
    (root / "image").write_bytes(b"a\xff")
    (root / "program").write_bytes(b"a\0")
    tools = file_tools(disk)
    assert "binary" in fails(tools, "read_file", path="image")
    assert "binary" in fails(tools, "grep", pattern="a", path="program")
    assert "Skipped 2" in succeeds(tools, "grep", pattern="a")
    assert "outside" in fails(tools, "read_file", path="../x")
    assert str(root) not in fails(tools, "write_file", path="image/x", content="")


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(a|aa)+$", "out of time"),
        ("(", "Invalid"),
        ("(" * 499 + ")" * 499, "Invalid"),
        ("((a{999}){999}){999}", "repeats"),
        ("(" * 40 + "a" + ")+" * 40, "repeats"),
        ("(?:" + "[ab]c" * 190 + "){150000}", "repeats"),
        ("(?R)", "Recursive"),
        ("(?x)a{9 999 999}", "Verbose"),
    ],
    ids=lambda value: value[:20],
)
def test_no_pattern_hangs_grep(memory, monkeypatch, pattern, cause):
    monkeypatch.setattr(access, "SEARCH_SECONDS", 0.2)
    memory.write("f", "a" * 200 + "!")
    assert cause in fails(file_tools(memory), "grep", pattern=pattern)


def test_no_pattern_hangs_glob(memory):
    memory.write("a/" * 40 + "a" * 200, "")
    tools = file_tools(memory)
    assert "No files" in succeeds(tools, "glob", pattern="**/" * 40 + "*a" * 40 + "b")
    assert "alternatives" in fails(tools, "glob", pattern="{a,b}" * 40)


async def test_async_runs_know_their_thread_and_leave_the_loop_free(workspace, tools):
    workspace.for_thread(7).write(STORED, "secret\0\ud800")
    agent = agent_for(tools, [("read_file", {"path": STORED}), ("write_file", {"path": "f", "content": "x"})])
    with blockbuster_ctx():
        state = await agent.ainvoke({"messages": "go"}, {"configurable": {"thread_id": 7}})
    assert [result.status for result in results(state)] == ["success", "success"]
    assert workspace.read("f") == "x"
