"""The manual matches the product: its samples run, and its links, options and commands exist."""

import re
import shlex
from datetime import timedelta
from pathlib import Path

import pytest
import typer
from langchain.agents import create_agent

from context_compression import CompressionConfig, compression_middleware, prune_sessions
from context_compression.cli import app
from tests.support import Provider, calling, fetch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SAMPLE.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"model": Provider([calling("fetch", tokens=30_000)]), "tools": [fetch], "create_agent": create_agent}
    for sample in SAMPLE.findall(page.read_text("utf-8")):
        exec(compile(sample, page.name, "exec"), names)
    assert names["model"].refused == []


def test_the_erasure_recipe_also_deletes_the_checkpoints_of_a_pruned_thread(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = next(s for s in SAMPLE.findall((ROOT / "docs" / "sessions.md").read_text("utf-8")) if "erase(" in s)
    set_up, marker, erasing = recipe.partition("erased = ")
    names = {"model": Provider(), "tools": [fetch], "create_agent": create_agent}
    names["compression_middleware"] = compression_middleware
    exec(set_up, names)
    prune_sessions("./.agent-workspace", timedelta(0))
    for thread in ("ann:2", "anna:1"):
        names["agent"].invoke({"messages": ["Hi."]}, {"configurable": {"thread_id": thread, "user_id": thread[:-2]}})
    exec(marker + erasing, names)
    assert names["erased"].threads == ["ann:2"]
    assert {saved.config["configurable"]["thread_id"] for saved in names["checkpointer"].list(None)} == {"anna:1"}


def anchors_of(page):
    """As GitHub makes them. A comment in a sample is no heading."""
    headings = re.findall(r"^#+ (.+)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    return broken


def commands_in(page):
    """The arguments of each `context-compression` line in the page's shell blocks."""
    scripts = [script for language, script in FENCED.findall(page.read_text("utf-8")) if language == "sh"]
    lines = (shlex.split(line, comments=True) for s in scripts for line in s.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["context-compression"]]


def unknown_words(arguments):
    """The subcommands and flags among `arguments` that the command does not have."""
    command, unknown = typer.main.get_command(app), []
    for word in arguments:
        if word.startswith("-"):
            flags = {"--help", *(flag for param in command.params for flag in (*param.opts, *param.secondary_opts))}
            if word.partition("=")[0] not in flags:
                unknown.append(word)
        elif hasattr(command, "commands"):
            if word not in command.commands:
                return [*unknown, word]
            command = command.commands[word]
    return unknown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_every_command_and_flag_exists():
    commands = [arguments for page in PAGES for arguments in commands_in(page)]
    assert commands and [arguments for arguments in commands if unknown_words(arguments)] == []


def test_a_wrong_link_command_or_flag_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "## A user's `id`\n[a](#a-users-id) [b](#comment) [c](page.md#gone) [d](gone.md)\n"
        "```sh\n# comment\n"
        "context-compression sessions view latest --out run.html  # --not-a-flag\n"
        "context-compression sessions veiw latest\n"
        "context-compression sessions view latest \\\n  --json\n```\n"
    )
    assert broken_links(page) == ["#comment", "page.md#gone", "gone.md"]
    assert [unknown_words(arguments) for arguments in commands_in(page)] == [[], ["veiw"], ["--json"]]


def test_every_option_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text("utf-8")
    assert [name for name in CompressionConfig.model_fields if f"| `{name}` |" not in page] == []


def test_every_test_that_the_docs_name_exists():
    defined = {
        name for file in ROOT.glob("tests/**/*.py") for name in re.findall(r"def (test_\w+)", file.read_text("utf-8"))
    }
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text("utf-8"))}
    assert named and named <= defined
