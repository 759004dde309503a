import os
from collections import Counter

import pytest

# Tests never fetch tiktoken's encoding; `scripts/dev.py test` puts it in the cache beforehand.
os.environ["CONTEXT_COMPRESSION_OFFLINE"] = "1"
os.environ["TELEMETRY_ENABLED"] = "false"  # seekdb's switch
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime's
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
pytest.register_assert_rewrite("tests.support", "tests.neighbours.support")

from context_compression.engine.clock import using_clock  # noqa: E402
from tests.clocks import SetClock  # noqa: E402
from tests.servers.running import MinioServer, PostgresServer, SeekdbServer, running  # noqa: E402

LONG = "Takes long; add --long to run it"


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the long tests, as CI does")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("long") and not config.getoption("long"):
            item.add_marker(pytest.mark.skip(reason=LONG))


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where `-rs` would print one for each test."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count} skipped: {reason.removeprefix('Skipped: ')}", yellow=True)


@pytest.fixture(scope="session")
def long_run_only(pytestconfig):
    """For a fixture, what the `long` marker is for a test."""
    if not pytestconfig.getoption("long"):
        pytest.skip(LONG)


@pytest.fixture
def clock():
    with using_clock(set_clock := SetClock()):
        yield set_clock


@pytest.fixture(scope="session")
def postgres_server():
    yield from running(PostgresServer())


@pytest.fixture(scope="session")
def seekdb_server(long_run_only):
    yield from running(SeekdbServer())


@pytest.fixture(scope="session")
def minio_server(long_run_only):
    yield from running(MinioServer())


@pytest.fixture
def s3_url(minio_server):
    return minio_server.empty_url()


@pytest.fixture
def store_url(postgres_server):
    """Where a `PostgresStore` has empty tables to itself."""
    from langgraph.store.postgres import PostgresStore

    schema = postgres_server.new_url().partition("=")[2]
    postgres_server.sql(f"CREATE SCHEMA {schema}")
    url = f"{postgres_server.url}?options=-csearch_path%3D{schema}"
    with PostgresStore.from_conn_string(url) as store:
        store.setup()
    return url


@pytest.fixture
def postgres_store(store_url):
    from langgraph.store.postgres import PostgresStore

    with PostgresStore.from_conn_string(store_url) as store:
        yield store


@pytest.fixture
def postgres_url(postgres_server):
    """An empty workspace. Other clients, such as `PostgresSaver`, take `postgres_server.url`."""
    return postgres_server.empty_url()


@pytest.fixture
def seekdb_url(seekdb_server):
    return seekdb_server.empty_url()


@pytest.fixture
def vectors(workspace, request):
    """For a test that embeds in the `workspace` of each store."""
    if workspace.location.startswith("postgres"):
        request.getfixturevalue("postgres_server").require_pgvector()
