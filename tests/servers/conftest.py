import pytest

from tests.cli.conftest import command  # noqa: F401
from tests.servers.relay import Relay
from tests.servers.running import PASSWORD, PostgresServer


@pytest.fixture(params=["postgres", "seekdb"])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture
def url(server):
    return server.empty_url()


@pytest.fixture
def relay(server, url):
    """The same workspace as `url`, reached over TCP with a password, by a line that can be cut."""
    if isinstance(server, PostgresServer):
        with Relay(("127.0.0.1", server.port)) as relay:
            relay.url = url.replace(f":{server.port}/", f":{relay.port}/")
            yield relay
        return
    server.sql(f"CREATE USER IF NOT EXISTS agent IDENTIFIED BY '{PASSWORD}'", "GRANT ALL ON agent_workspace.* TO agent")
    with Relay(server.socket) as relay:
        relay.url = f"seekdb://agent:{PASSWORD}@127.0.0.1:{relay.port}/agent_workspace"
        yield relay
