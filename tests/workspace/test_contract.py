"""What every store must do."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pytest
from blockbuster import blockbuster_ctx

from workspace_fs import WorkspaceError, open_workspace
from workspace_fs.errors import BadPathError, CorruptFileError, MissingFileError
from workspace_fs.paths import CACHE, STORED_PATH, content_path, is_stored_text

NOTE = f"{CACHE}/events/note"


@pytest.mark.parametrize("text", ["", "a\r\nb\rc\n", "\ufeff超时😀", "\0", "\ud83d\ude00\udc80"], ids=ascii)
def test_text_comes_back_exactly(workspace, text):
    for path in ("src/文件.txt", content_path("messages", "x", text)):
        workspace.write(path, text)
        assert workspace.read(path) == text


def test_a_missing_file_is_named(workspace):
    with pytest.raises(MissingFileError) as error:
        workspace.read(NOTE)
    assert NOTE in str(error.value) and workspace.location in str(error.value)


def test_changed_content_is_detected(workspace):
    path = content_path("session_history", "session", "[1]", ".json")
    workspace.write(path, "[2]")
    with pytest.raises(CorruptFileError, match=path):
        workspace.read(path)


def test_list_replace_and_delete(workspace):
    assert workspace.list("d") == []
    workspace.write_many({"d/z": "old", "d/a/b": "é", "d2/c": ""})
    workspace.write("d/z", "1")
    assert [file[:2] for file in workspace.list("d")] == [("/workspace/d/a/b", 2), ("/workspace/d/z", 1)]
    assert workspace.exists("d/z") and not workspace.exists("d")
    workspace.delete("d/z")
    workspace.delete("d/z")
    assert not workspace.exists("d/z")


def test_files_and_folders_do_not_replace_each_other(workspace):
    workspace.write("d/f", "kept")
    for path in ("d", "d/f/g", "/workspace", CACHE):
        with pytest.raises(WorkspaceError):
            workspace.write(path, "x")
    for operation in (workspace.read, workspace.delete):
        with pytest.raises(WorkspaceError):
            operation("d")
    assert workspace.read("d/f") == "kept"


def test_concurrent_appends_stay_whole(workspace):
    lines = [f"{n} {'x' * 5000}" for n in range(100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda line: workspace.append(NOTE, line + "\n"), lines))
    assert sorted(workspace.read(NOTE).splitlines()) == sorted(lines)


@pytest.mark.parametrize("private_files", [False, True])
def test_only_an_event_log_is_mended_by_an_append(workspace, private_files):
    view = workspace.for_thread("a", private_files=private_files)
    for path in ("events/data.jsonl", f"{CACHE}/data.jsonl"):
        view.write(path, '{"a"')
        view.append(path, ": ")
        view.append(path, "1}\n")
        assert view.read(path) == '{"a": 1}\n'


def test_each_thread_has_its_own_cache(workspace):
    ids = [None, "", "None", "shared", "a", "A", "../a", "a" * 999, "超时", 0]
    for thread in ids:
        workspace.for_thread(thread).write(NOTE, repr(thread))
    assert [workspace.for_thread(thread).read(NOTE) for thread in ids] == list(map(repr, ids))
    assert sorted(area.read(NOTE) for area in workspace.areas()) == sorted(map(repr, ids))
    assert [area.is_shared for area in workspace.areas()].count(True) == 1
    assert workspace.for_thread(0).area == workspace.for_thread("0").area
    assert not [file for file in workspace.list("/workspace") if ".cache" in file.path]


def test_an_emptied_area_is_not_listed(workspace):
    workspace.for_thread("a").write(NOTE, "x")
    workspace.for_thread("a").delete(NOTE)
    assert workspace.areas() == []


@pytest.mark.parametrize(
    "path",
    [
        "../x",
        "/x",
        "/workspace2/x",
        "a/../../x",
        "a\\b",
        "a\0",
        ".CACHE/x",
        ".cache./x",
        "\ud800",
        "a/" * 600,
    ],
    ids=lambda path: ascii(path[:20]),
)
def test_bad_paths_are_refused(workspace, path):
    for operation in (workspace.read, workspace.exists, workspace.list, workspace.delete):
        with pytest.raises(BadPathError):
            operation(path)
    for operation in (workspace.write, workspace.append):
        with pytest.raises(BadPathError):
            operation(path, "x")


def test_an_argument_of_the_wrong_type_is_named(memory):
    for operation in (memory.write, memory.append):
        with pytest.raises(TypeError, match="text is a string, not bytes"):
            operation("a", b"x")
    with pytest.raises(TypeError, match="path in a workspace is a string, not PurePosixPath"):
        memory.read(PurePosixPath("a"))
    assert memory.list("") == []


async def test_async_twins_leave_the_loop_free(workspace):
    with blockbuster_ctx():
        assert open_workspace("relative").location.endswith("relative")
        await workspace.awrite(NOTE, "x")
        assert await workspace.aread(NOTE) == "x"
        assert [file.path for file in await workspace.alist(CACHE)] == [NOTE]
        await workspace.adelete(NOTE)
        assert not await workspace.aexists(NOTE)


@pytest.mark.parametrize("stem", ["", "../Read File", "超时", "x" * 99])
def test_content_paths_are_safe_and_recognised(stem):
    text = "é" * 1_500_000
    path = content_path("tool_results", stem, text)
    assert path.endswith(f"_{hashlib.sha256(text.encode()).hexdigest()[:16]}.txt")
    assert STORED_PATH.findall(f"See {path}.") == [path]
    assert is_stored_text(path) and not is_stored_text(f"{CACHE}/tool_results/../events/x")
