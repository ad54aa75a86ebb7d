"""The HTML report in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.store.estate import HOLES, fill, fill_hostile, outcome, scan
from tokmend.report.render import render_report
from tokmend.report.wording import rule_harm
from tokmend.store.database import open_database

HARM = rule_harm("merge-with-space").partition("`")[0]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        launched = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield launched
        launched.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the report offline. Any error, dialog or further request fails the test."""
    context, trouble, path = browser.new_context(offline=True), [], tmp_path / "report.html"

    def open_report(*fillers):
        with open_database(str(tmp_path / "tokmend.db")) as database:
            for filler in fillers:
                filler(database)
            path.write_text(render_report(database, "html"))
        page = context.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, trouble.append)
        page.on("request", lambda sent: sent.url == path.as_uri() or trouble.append(sent))
        page.goto(path.as_uri())
        return page

    yield open_report
    context.close()
    assert trouble == []


def listed_repos(page):
    return page.locator("#table td:nth-child(2) a")


def test_it_leads_with_the_worst_cause_and_links_its_charts_to_the_table(visit):
    page = visit(fill)
    expect(page.locator("h1")).to_have_text("3 of 9 repos have tokenizer errors")
    first = page.locator(".cause").first
    expect(first.locator("mark")).to_have_text(["7, 8", "9"])
    for text in ("and 2 other repos", "Write the merges as pairs.", "Pull request 4 is open", HARM):
        expect(first).to_contain_text(text)
    first.get_by_text("List the repos").click()
    expect(listed_repos(page)).to_have_text(["acme/base", "acme/tuned", "acme/tuned_2"])
    page.locator("[data-rule=vocab-holes]").click()
    expect(listed_repos(page)).to_have_text(["Other/Popular"])
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#matches")).to_have_text("5 of 5")
    page.get_by_label("New only").check()
    expect(listed_repos(page)).to_have_attribute("href", "https://huggingface.co/Other/Popular")


def test_a_long_table_is_paged_and_works_by_keyboard(visit):
    many = [outcome(f"bulk/m{number}", HOLES) for number in range(120)]
    page = visit(fill, lambda database: scan(database, *many))
    expect(listed_repos(page)).to_have_count(50)
    page.locator("#more").press("Enter")
    expect(listed_repos(page).nth(50)).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.type("MERGE tuned_")
    expect(listed_repos(page)).to_have_text(["acme/tuned_2"])
    for _ in range(8):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#table .facts")).to_contain_text("Inherited fromacme/tuned")
    expect(page.locator("#table pre")).to_contain_text("tokmend fix acme/tuned_2 --select merge-")


def test_a_repos_text_stays_text_and_fits_a_phone_in_either_scheme(visit):
    page = visit(fill, fill_hostile)
    page.locator("#table summary").first.click()
    expect(page.locator("#table .facts")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("[...document.links].every(a => /^(file|https):/.test(a.href))")
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    for scheme, colour in (("light", "rgb(246, 247, 249)"), ("dark", "rgb(15, 18, 24)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
