import json
import os

import pytest

from tests.servers.running import PASSWORD
from workspace_fs import WorkspaceError, open_workspace
from workspace_fs.copy import copy_workspace
from workspace_fs.paths import CACHE, content_path
from workspace_fs.stores.memory import MemoryStore
from workspace_fs.workspace import Workspace

LOG = f"{CACHE}/events/log.jsonl"
RESULT = content_path("tool_results", "r", "a\0b")


@pytest.fixture
def source(tmp_path):
    workspace = open_workspace(tmp_path / "source")
    for thread in (None, "alice", "超时"):
        workspace.for_thread(thread).write(RESULT, "a\0b")
        workspace.for_thread(thread).append(LOG, f'"{thread}"\n')
    workspace.write("src/app.py", "print()\n")
    return workspace


def cache_of(workspace):
    return {(area.area, file.path): area.read(file.path) for area in workspace.areas() for file in area.list(CACHE)}


def test_a_copy_passes_through_every_store_unchanged(command, source, postgres_url, seekdb_url, tmp_path):
    (tmp_path / "source" / "logo.png").write_bytes(bytes(range(256)))
    os.utime(tmp_path / "source" / ".cache" / "shared" / "events" / "log.jsonl", (1e9, 1e9))
    stops = [source.location, postgres_url, seekdb_url, tmp_path / "back"]
    for origin, target, options in zip(stops, stops[1:], (["--files"], [], []), strict=False):
        done = command("copy", origin, target, "--json", *options)
        assert done.exit_code == 0 and PASSWORD not in done.output, done.output
        assert (json.loads(done.stdout)["areas"], json.loads(done.stdout)["copied"]) == (3, 8)
        assert cache_of(open_workspace(target)) == cache_of(source)
        assert open_workspace(target).list(f"{CACHE}/events")[0].modified == 1e9
    assert (tmp_path / "back" / "logo.png").read_bytes() == bytes(range(256))


def test_a_folder_keeps_its_project_files_unless_asked(command, source, tmp_path):
    done = command("copy", source.location, tmp_path / "target")
    assert done.exit_code == 0 and "Copied 6 files" in done.stdout
    assert not (tmp_path / "target" / "src").exists()


def test_a_second_copy_adds_only_what_is_new(source):
    target = open_workspace("memory://")
    copy_workspace(source, target)
    source.append(LOG, '"later"\n')
    report = copy_workspace(source, target)
    assert (report.copied, report.already_there) == (1, 5)
    assert cache_of(target) == cache_of(source)


def test_different_content_stops_the_copy_before_it_writes(command, source, tmp_path):
    target = open_workspace(tmp_path / "target")
    target.for_thread("alice").append(LOG, '"theirs"\n')
    before = cache_of(target)
    done = command("copy", source.location, target.location)
    assert done.exit_code == 1 and "different content" in done.stderr and "log.jsonl" in done.stderr
    assert cache_of(target) == before


def test_a_file_in_the_place_of_a_folder_stops_the_copy_before_it_writes(source):
    target = open_workspace("memory://")
    target.write("src", "theirs")
    with pytest.raises(WorkspaceError, match=r"Nothing was copied.* at src\.$"):
        copy_workspace(source, target, folder_files=True)
    assert target.areas() == []


def test_a_store_that_changes_what_it_is_given_fails_the_check(source):
    class Lossy(MemoryStore):
        def write_many(self, files):
            super().write_many({key: data.replace(b"\0", b" ") for key, data in files.items()})

    with pytest.raises(WorkspaceError, match="differs from what was written"):
        copy_workspace(source, Workspace(Lossy()))


def test_a_damaged_file_is_copied_with_a_warning(command, source, tmp_path):
    source.write(RESULT, "changed")
    done = command("copy", source.location, tmp_path / "target")
    assert done.exit_code == 0 and "does not match the hash" in done.stderr


def test_a_torn_log_does_not_spoil_the_next_record(source, url):
    source.append(LOG, '{"torn')
    target = open_workspace(url)
    copy_workspace(source, target)
    for view in (target, target.for_thread("alice")):
        view.append(LOG, "1\n")
        view.append(LOG, "2\n")
    assert target.read(LOG) == '"None"\n{"torn\n1\n2\n'
    assert target.for_thread("alice").read(LOG) == '"alice"\n1\n2\n'


def test_wrong_calls(command, source, tmp_path):
    wrong = [
        (source.location, source.location),
        (tmp_path / "typo", tmp_path / "target"),
        (source.location, "memory://"),
    ]
    assert [command("copy", *call).exit_code for call in wrong] == [2, 2, 2]
    assert not (tmp_path / "target").exists()
