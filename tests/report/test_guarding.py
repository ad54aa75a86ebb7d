"""Both reports, in a real browser, list reviews and changed tokenizers."""

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from tests.store.estate import fill, fill_guarded
from tokmend.report.render import render_report
from tokmend.store.database import open_database

pytestmark = pytest.mark.slow

ROWS = {
    "html": ("#reviews li", "#changed li"),
    "markdown": ("h2:has-text('Other people') + table", "h2:has-text('Changed') + table"),
}


@pytest.mark.parametrize("format", ROWS)
def test_verdicts_and_changes_show_and_their_words_stay_text(visit, tmp_path, format):
    with open_database(str(tmp_path / "tokmend.db")) as database:
        fill(database)
        fill_guarded(database)
        report = render_report(database, format)
    selectors = ROWS[format]
    if format == "markdown":
        report = "<meta charset=utf-8>" + MarkdownIt().enable("table").render(report)
        selectors = [f"{table} tbody tr" for table in selectors]
    (path := tmp_path / "report.html").write_text(report)
    page = visit(path=path)
    expect(page.locator("body")).to_contain_text("1 open pull request would harm a tokenizer.")
    reviews, changes = map(page.locator, selectors)
    expect(reviews).to_contain_text(["acme/tuned #2", "acme/tuned #1", "acme/base #5"])
    expect(reviews).to_contain_text(["merge-with-space and vocab-holes", "not checked", "harmless"])
    expect(reviews).to_have_count(3)
    link = reviews.first.get_by_role("link")
    expect(link).to_have_attribute("href", "https://huggingface.co/acme/tuned/discussions/2")
    expect(changes.filter(has_text="harmless")).to_contain_text("1 token added")
    for hostile in (reviews.nth(1), changes.filter(has_text="harmful")):
        expect(hostile).to_contain_text("<img src=x onerror=alert(1)>")
        expect(hostile.get_by_role("link")).to_have_count(1)
    expect(page.locator("img")).to_have_count(0)
    if format == "html":
        page.set_viewport_size({"width": 340, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
