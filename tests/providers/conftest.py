import pytest

from tests.providers.server import PROVIDERS, Server
from tests.support import Rig


@pytest.fixture(scope="package")
def server():
    """One address for all tests, because the clients cache their costly HTTP setup by address."""
    with Server() as running:
        yield running
        running.shutdown()


@pytest.fixture
def connect(server):
    """Gives a server and an agent whose real client talks to it. The same client writes the summaries."""

    def start(provider, script=(), *, window=6_000, profile=True, client=None, **options):
        api, make_client = PROVIDERS[provider]
        server.play(api, script, window)
        model = make_client(server.url, **(client or {}))
        model.profile = {"max_input_tokens": window} if profile else None
        return server, Rig(model=model, summary_model=None, system_prompt="Be exact.", **options)

    return start
