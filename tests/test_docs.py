"""Every Python sample in the README and the docs runs."""

import re
from pathlib import Path

import pytest
from langchain.agents import create_agent

from context_compression import CompressionConfig
from tests.support import Provider, calling, fetch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SAMPLE.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"model": Provider([calling("fetch", tokens=30_000)]), "tools": [fetch], "create_agent": create_agent}
    for sample in SAMPLE.findall(page.read_text("utf-8")):
        exec(compile(sample, page.name, "exec"), names)
    assert names["model"].refused == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_option_is_documented():
    page = (ROOT / "docs" / "configuration.md").read_text("utf-8")
    assert [name for name in CompressionConfig.model_fields if f"| `{name}` |" not in page] == []


def test_every_test_that_the_docs_name_exists():
    defined = {
        name for file in ROOT.glob("tests/**/*.py") for name in re.findall(r"def (test_\w+)", file.read_text("utf-8"))
    }
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text("utf-8"))}
    assert named and named <= defined
