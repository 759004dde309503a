import os
import shutil

import pytest
from playwright.sync_api import Error, sync_playwright

from tests.servers.running import unavailable
from tests.viewer.runs import long_run, page_of

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


# Playwright keeps an event loop running, so it must stop before another module's async tests start.
@pytest.fixture(scope="module")
def browser(long_run_only):
    path = os.environ.get("CONTEXT_COMPRESSION_CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if not path:
        unavailable("No chromium on PATH. Install it, or set CONTEXT_COMPRESSION_CHROMIUM to its path.")
    with sync_playwright() as playwright:
        try:
            launched = playwright.chromium.launch(executable_path=path, args=QUIET)
        except Error as error:
            unavailable(f"{path} does not start: {error.message.splitlines()[0]}")
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a run's page from disk. The test fails if the page logs an error or asks for anything else."""
    file, complaints = tmp_path / "session.html", []
    page = browser.new_page(viewport={"width": 1300, "height": 1100}, color_scheme="light")
    page.set_default_timeout(10_000)
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: request.url.partition("#")[0] == file.as_uri() or complaints.append(request.url))

    def open_page(rig, address=""):
        file.write_bytes(page_of(rig).encode())
        page.goto("about:blank")
        page.goto(file.as_uri() + address)
        return page

    yield open_page
    page.close()
    assert complaints == []


@pytest.fixture(scope="session")
def run():
    return long_run(record="all")
