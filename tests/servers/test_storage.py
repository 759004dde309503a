"""What the servers must do beyond the contract in tests/workspace."""

import logging
import random
import sys
import traceback

import pytest

from tests.servers.running import PASSWORD, count_rows, free_port, table
from workspace_fs import WorkspaceError, open_workspace
from workspace_fs.paths import CACHE

NOTE = f"{CACHE}/note"


def test_equal_content_is_stored_once_and_goes_with_its_last_name(server, url):
    alice, bob = (open_workspace(url).for_thread(name) for name in ("alice", "bob"))
    alice.write_many({NOTE: "same", f"{NOTE}2": "same"})
    bob.write(NOTE, "same")
    bob.write(NOTE, "same")
    assert count_rows(server, url, "parts") == 1
    alice.delete(NOTE)
    alice.write(f"{NOTE}2", "other")
    assert bob.read(NOTE) == "same"
    alice.delete(f"{NOTE}2")
    bob.delete(NOTE)
    assert count_rows(server, url, "parts") == count_rows(server, url, "contents") == 0


def test_appends_are_rows_that_go_with_their_file(server, url):
    workspace = open_workspace(url)
    workspace.write_many({"a": "0", "b": "0"})
    for text in ("1", "", "\0"):
        workspace.append("a", text)
    assert (workspace.read("a"), workspace.read("b")) == ("01\0", "0")
    assert count_rows(server, url, "appends") == 2
    workspace.write("a", "new")
    workspace.append("b", "1")
    workspace.delete("b")
    assert workspace.read("a") == "new" and count_rows(server, url, "appends") == 0


def test_a_file_larger_than_a_packet(url):
    workspace, text = open_workspace(url), random.Random(0).randbytes(12_000_000).decode("latin-1")
    workspace.write("large", text)
    workspace.append("large", text[:600_000])
    assert workspace.list("/workspace")[0].size > 16 * 2**20
    assert hash(workspace.read("large")) == hash(text + text[:600_000])  # pytest would diff them for minutes


def test_long_and_odd_names_stay_apart(url):
    workspace = open_workspace(url)
    long = "".join(chr(code) for code in random.Random(0).sample(range(0x20000, 0x2A000), 1_000))
    names = ["a", "A", "a ", "á", "%", "%s", "_", "@entries", "'; DROP TABLE entries; --", long]
    workspace.write_many({name: name for name in names})
    assert sorted(workspace.read(file.path) for file in workspace.list("/workspace")) == sorted(names)


def test_lost_rows_are_noticed(server, url):
    open_workspace(url).write("a", "text")
    server.sql(f"DELETE FROM {table(url, 'parts')}")
    with pytest.raises(WorkspaceError, match="0 bytes, not the 4"):
        open_workspace(url).read("a")


def test_a_commit_whose_answer_is_lost_takes_effect_once(server, url, relay):
    workspace = open_workspace(relay.url)
    workspace.append("log", "1\n")
    for operation in (lambda: workspace.append("log", "2\n"), lambda: workspace.write("file", "x")):
        relay.answers_to_lose = 2
        operation()
        assert relay.answers_to_lose == 0
    assert (workspace.read("log"), workspace.read("file")) == ("1\n2\n", "x")
    workspace.delete("file")
    assert count_rows(server, url, "parts") == 0


def test_one_connection_is_made_on_first_use(relay):
    workspace = open_workspace(relay.url)
    assert relay.connections == 0
    for thread in range(3):
        workspace.for_thread(thread).write(NOTE, "x")
    assert relay.connections == 1


def test_reading_creates_nothing(server):
    url = server.new_url()
    workspace = open_workspace(url)
    workspace.delete("a")
    assert workspace.areas() == [] and not workspace.exists("a")
    assert (url.partition("=")[2],) not in server.sql("SELECT schema_name FROM information_schema.schemata")


def test_reading_a_missing_seekdb_folder_starts_no_server(tmp_path):
    pytest.importorskip("pyseekdb")
    assert open_workspace(f"seekdb://{tmp_path}/db").areas() == []
    assert list(tmp_path.iterdir()) == []


def test_a_newer_schema_is_refused_by_name(server, url):
    open_workspace(url).write("a", "x")
    server.sql(f"INSERT INTO {table(url, 'schema_version')} VALUES (99)")
    try:
        for operation in (lambda new: new.read("a"), lambda new: new.write("a", "y")):
            with pytest.raises(WorkspaceError, match=r"schema_version says version 99.*upgrade"):
                operation(open_workspace(url))
    finally:
        server.sql(f"DELETE FROM {table(url, 'schema_version')} WHERE version = 99")


def test_a_role_that_only_owns_its_schema_needs_no_pgvector_until_it_embeds(postgres_server):
    postgres_server.sql(f"CREATE ROLE modest LOGIN PASSWORD '{PASSWORD}'")
    postgres_server.sql("CREATE DATABASE plain")
    url = postgres_server.url.removesuffix("postgres") + "plain"
    postgres_server.sql("CREATE SCHEMA agent_workspace AUTHORIZATION modest", url)
    workspace = open_workspace(url.replace("//postgres:", "//modest:"))
    workspace.write(f"{CACHE}/messages/a.txt", "the login failed")
    assert len(workspace.search("login")) == 1
    assert postgres_server.sql("SELECT count(*) FROM agent_workspace.search_chunks", url) == [(1,)]
    with pytest.raises(WorkspaceError, match="need the pgvector extension"):
        workspace._store.index(".cache/shared").unembedded("model", 1)


def failure_of(url):
    """All that a user could see of a failure to read."""
    with pytest.raises(WorkspaceError) as error:
        open_workspace(url).read("a")
    return "".join(traceback.format_exception(error.value))


def test_no_failure_shows_the_password(relay, caplog):
    caplog.set_level(logging.DEBUG)
    workspace = open_workspace(relay.url)
    refused = failure_of(relay.url.replace(PASSWORD, f"{PASSWORD}@wrong"))
    absent = failure_of(relay.url.replace(str(relay.port), str(free_port())))
    assert "authentication failed" in refused or "Access denied" in refused
    assert "refused" in absent
    assert "hunter2" not in f"{refused} {absent} {workspace!r} {workspace.location} {caplog.text}"


@pytest.mark.parametrize("scheme", ["postgresql", "seekdb"])
@pytest.mark.parametrize(
    "rest",
    [
        "me:hunter2/hunter2@127.0.0.1:1/db",
        "me:1/hunter2@127.0.0.1:1/db",
        "me:hunter2?hunter2@127.0.0.1:1/db",
        "me:hunter2",
        "me:hunter2%00@127.0.0.1:1/db",
        "127.0.0.1:1/db?password=a&hunter2",
        "127.0.0.1:1/db?password=a&hunter2=b",
        "me:hunter2@127.0.0.1:1/db?retry_seconds=soon",
    ],
)
def test_a_malformed_url_is_refused_unseen(scheme, rest):
    with pytest.raises(WorkspaceError) as error:
        open_workspace(f"{scheme}://{rest}")
    assert "hunter2" not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize("rest", ["me:a#hunter2@127.0.0.1/db", "me@127.0.0.1/db?password=hunter2"])
def test_the_location_is_the_url_less_its_password(rest):
    pytest.importorskip("psycopg")
    assert open_workspace(f"postgres://{rest}").location == "postgresql://me@127.0.0.1/db"


@pytest.mark.parametrize("url", ['postgresql://127.0.0.1/db?schema=a";b', "seekdb://127.0.0.1/a`b"])
def test_a_name_cannot_carry_sql(url):
    pytest.importorskip("psycopg" if url.startswith("postgres") else "pyseekdb")
    with pytest.raises(WorkspaceError, match="a-z, 0-9"):
        open_workspace(url)


@pytest.mark.parametrize(("extra", "driver"), [("postgres", "psycopg"), ("seekdb", "pyseekdb")])
def test_a_missing_driver_names_its_extra(extra, driver, monkeypatch):
    monkeypatch.setitem(sys.modules, driver, None)
    monkeypatch.delitem(sys.modules, f"workspace_fs.stores.{extra}", raising=False)
    with pytest.raises(WorkspaceError, match=rf"pip install '\.\[{extra}\]'"):
        open_workspace(f"{extra}://127.0.0.1/db")
