import tomllib
from pathlib import Path


def test_the_version_is_the_projects(command):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    result = command("--version")
    assert (result.exit_code, result.output) == (0, f"context-compression {project['version']}\n")
