"""The HTML report in a real browser."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.store.estate import HOLES, SPACES, fill, fill_hostile, outcome, scan
from tokmend.report.wording import rule_harm

HARM = rule_harm("merge-with-space").partition("`")[0]
pytestmark = pytest.mark.slow


def rows(page):
    return page.locator("#table tbody tr")


def listed_repos(page):
    return page.locator("#table td:nth-child(2) > a")


def search(page, text):
    page.get_by_role("searchbox").fill(text)


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def test_it_leads_with_the_worst_cause(visit):
    page = visit(fill)
    expect(page.locator("h1")).to_have_text("3 of 9 repos have tokenizer errors")
    first = page.locator(".cause").first
    expect(first.locator("mark")).to_have_text(["7, 8", "9"])
    for text in ("and 2 other repos", "Write the merges as pairs.", "Pull request open", HARM):
        expect(first).to_contain_text(text)
    page.get_by_label("State").select_option("new")
    expect(listed_repos(page)).to_have_text(["Other/Popular"])


def test_a_link_a_reload_and_back_give_the_same_rows_and_they_export(page):
    page.get_by_label("Severity").select_option("warning")
    page.get_by_role("searchbox").press_sequentially("embed")
    expect(rows(page)).to_have_count(8)
    address = page.url
    page.get_by_label("Rule", exact=True).select_option("merge-with-space")
    expect(page.locator("#matches")).to_have_text("Nothing matches")

    def leave_and_return():
        page.goto("about:blank")
        page.go_back()

    def follow_link():
        page.goto("about:blank")
        page.goto(address)

    for step in (page.go_back, page.reload, leave_and_return, follow_link):
        step()
        expect(rows(page)).to_have_count(8)
        expect(page.get_by_label("Severity", exact=True)).to_have_value("warning")
        expect(page.get_by_label("Rule", exact=True)).to_have_value("")
    assert [row["repo"] for row in exported(page)] == listed_repos(page).all_inner_texts()
    page.get_by_role("navigation").get_by_text("Coverage").click()
    page.reload()
    expect(rows(page)).to_have_count(8)
    page.get_by_text("Clear all").click()
    expect(rows(page)).to_have_count(50)
    assert len(exported(page)) == 96


def test_a_repo_has_one_place_by_its_name_or_any_of_its_urls(page):
    panel = page.locator("#repo")
    for typed in (
        " ORG/Embed ",
        "https://huggingface.co/org/embed/blob/main/tokenizer.json?x=1",
        "hf.co/org/embed/",
        "hf://org/embed",
    ):
        search(page, typed)
        expect(listed_repos(page)).to_have_text(["org/embed"])
    for text in ("#3 declined", "Why does this matter?", "the weights were not read", "Search"):
        expect(panel).to_contain_text(text)
    for typed, verdict in {
        "org/clean-1": "Checked, and clean.",
        "org/gated-1": "not known to be clean.Statusdenied: it is gated",
        "org/partly-1": "some rules could not run",
        "org/deleted": "This repo is gone.",
        "org/legacy": "its findings are accepted",
        "org/embde": "No repo named org/embde is in this report",
    }.items():
        search(page, typed)
        expect(panel).to_contain_text(verdict)
        expect(rows(page)).to_have_count(0)
    panel.get_by_role("link", name="org/embed", exact=True).click()
    expect(listed_repos(page)).to_have_text(["org/embed"])


def test_it_says_which_gates_hold_fixes_back(page):
    standings = page.locator("#standings")
    expect(standings).to_contain_text("the cap of 10 a run is reached")
    standings.get_by_text("held: run-cap").click()
    expect(rows(page)).to_have_count(15)
    page.locator("#lists").get_by_text("Findings").click()
    expect(rows(page).first).to_contain_text("held: run-cap")


def test_every_cause_and_every_skipped_rule_and_repo_opens(page):
    assert not re.search(r"\d+ more|Every repo could be read", page.locator("main").inner_text())
    page.get_by_text("Open all 62 causes").click()
    page.locator("#more").click()
    expect(rows(page)).to_have_count(62)
    rows(page).last.locator("summary").click()
    expect(rows(page).last).to_contain_text("All findings with this cause")
    page.locator("#coverage").get_by_text("35 repos").click()
    expect(rows(page)).to_have_count(35)
    expect(rows(page).last).to_contain_text("r1, r2, r3, r4, r5")


def test_active_filters_show_and_can_be_removed(page):
    page.locator(".cause").first.get_by_text("List the repos").click()
    expect(rows(page)).to_have_count(16)
    search(page, "embed")
    expect(page.locator(".chip")).to_have_text(
        ["Search: embed", "Cause: merge-with-space in org/tuned-0"]
    )
    expect(rows(page)).to_have_count(0)
    page.get_by_role("link", name="Remove the filter Cause").click()
    expect(rows(page)).to_have_count(8)
    page.get_by_role("link", name="Remove the filter Search").click()
    page.get_by_label("Team").select_option("Search")
    expect(rows(page)).to_have_count(8)


def test_every_bar_opens_what_it_counts(page):
    bars = page.locator(".bar, .stack a, .trend a, .counts a")
    labels = bars.all_text_contents()
    expect(page.locator("#rules .bar", has_text="merge-with-space")).to_have_text(
        ["merge-with-space 16 repos", "merge-with-space 21 repos"]
    )
    assert len(labels) > 20
    for index, label in enumerate(labels):
        bars.nth(index).dispatch_event("click")
        count = re.search(r"(?:^|\s)(\d+) [a-z]", label.split("UTC:")[-1])[1]
        expect(page.locator("#matches"), label).to_have_text(re.compile(rf"^{count} "))
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", page.locator(".trend .date").first.text_content())


def test_spaces_control_characters_and_copies_can_be_seen(page):
    search(page, "org/spaces")
    expect(rows(page)).to_have_count(1)
    expect(rows(page)).to_contain_text("12 folders")
    for place in (rows(page), page.locator(".cause", has_text="org/spaces")):
        assert f'"{SPACES}" and "\\t\\xa0"' in place.inner_text()
        run = place.locator(".spaces").first
        assert run.bounding_box()["width"] > 31 * 6
        expect(run).to_have_attribute("title", "31 spaces")


def test_commands_to_preview_and_to_apply_are_labelled_and_copy(page, organisation):
    apply = f"--pr --db {organisation.with_name('tokmend.db')} --submit"
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    card = page.locator(".cause", has_text="org/mild-0")
    card.locator("summary").click()
    search(page, "org/embed-1")
    rows(page).locator("summary").click()
    for place, start in (
        (rows(page), "tokmend fix org/embed-1 --select vocab-holes --fixes recommended"),
        (card, "tokmend fix org/mild-0 --select merge-with-space"),
    ):
        for label, flags in {"Preview": "--diff", "Apply as a pull": apply}.items():
            button = place.locator(f"dt:has-text('{label}') + dd button")
            button.click()
            expect(button).to_have_text("Copied")
            assert page.evaluate("navigator.clipboard.readText()") == f"{start} {flags}"


def test_a_first_scan_has_nothing_new(visit):
    page = visit(lambda database: scan(database, outcome("acme/a", HOLES)))
    expect(page.locator("#changes")).to_contain_text("This is the first scan")
    expect(page.locator("#changes, #table").get_by_text(re.compile(r"\b[Nn]ew\b"))).to_have_count(0)


def test_paper_gets_the_whole_view(page):
    page.emulate_media(media="print")
    expect(rows(page)).to_have_count(96)
    expect(page.locator(".cause > details:not([open])")).to_have_count(0)
    page.emulate_media(media="screen")
    expect(rows(page)).to_have_count(50)
    expect(page.locator("#more")).to_be_visible()


def test_a_long_table_is_paged_and_works_by_keyboard(page):
    page.locator("#more").press("Enter")
    expect(listed_repos(page).nth(50)).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.type("MERGE tuned-15")
    listed_repos(page).press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#table .facts")).to_contain_text("Gets (observed)[1, 7, 8, 2]")


def test_a_repos_text_stays_text_and_a_phone_has_no_scroll_boxes(visit, organisation):
    hostile = visit(fill, fill_hostile)
    search(hostile, "acme/evil")
    hostile.locator("#table summary").first.click()
    expect(hostile.locator("#table .facts")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(hostile.locator("img")).to_have_count(0)
    assert hostile.evaluate("[...document.links].every(a => /^(file|https):/.test(a.href))")
    assert exported(hostile)[0]["message"].startswith("'=1+1")
    scrolling = """[...document.querySelectorAll("body *")].filter(
        (node) => /auto|scroll/.test(getComputedStyle(node).overflow)).length"""
    for page in (hostile, visit(path=organisation)):
        page.set_viewport_size({"width": 340, "height": 700})
        for tab in page.locator("#lists a").all():
            tab.click()
            expect(tab).to_have_attribute("aria-current", "true")
            assert page.evaluate("document.documentElement.scrollWidth") <= 340
        assert page.evaluate(scrolling) == 0
    for scheme, colour in (("light", "rgb(246, 247, 249)"), ("dark", "rgb(15, 18, 24)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
