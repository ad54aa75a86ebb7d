"""The HTML report in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.store.estate import fill_organisation
from tokmend.report.render import render_report
from tokmend.store.database import open_database

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        launched = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield launched
        launched.close()


def save_report(folder, *fillers):
    with open_database(str(folder / "tokmend.db")) as database:
        for filler in fillers:
            filler(database)
        page = render_report(database, "html", teams={"Search": ["org/embed*"]})
    (folder / "report.html").write_text(page)
    return folder / "report.html"


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report offline. Any error, dialog or further request fails the test."""
    context, trouble = browser.new_context(offline=True, reduced_motion="reduce"), []
    context.set_default_timeout(10_000)

    def open_report(*fillers, path=None):
        address = (path or save_report(tmp_path, *fillers)).as_uri()
        page = context.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, trouble.append)
        page.on("request", lambda sent: sent.url.startswith(address) or trouble.append(sent))
        page.goto(address)
        return page

    yield open_report
    context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def organisation(tmp_path_factory):
    return save_report(tmp_path_factory.mktemp("organisation"), fill_organisation)


@pytest.fixture
def page(visit, organisation):
    return visit(path=organisation)
