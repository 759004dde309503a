import pytest
from typer.testing import CliRunner

from context_compression.cli import app


@pytest.fixture
def command(monkeypatch):
    monkeypatch.setenv("CONTEXT_COMPRESSION_OFFLINE", "1")
    return lambda *args: CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
