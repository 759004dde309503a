"""Search runs on every store that joins the `workspace` fixture of tests/workspace."""

from tests.workspace.conftest import *  # noqa: F403
