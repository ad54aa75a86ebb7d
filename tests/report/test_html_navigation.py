"""Finding one's way in the HTML report, and taking its rows and commands along."""

import shlex

import pytest
from playwright.sync_api import expect

from tests.report.test_html import exported, listed_repos, rows, search
from tests.store.estate import fill

pytestmark = pytest.mark.slow


def open_tab(page, name):
    page.locator("#lists").get_by_text(name, exact=True).click()
    expect(page.locator("#lists [aria-current=true]")).to_have_text(name)


def test_a_rule_chooses_the_pull_requests_and_skips_that_name_it(visit, page):
    small = visit(fill)
    small.get_by_label("Rule", exact=True).select_option("vocab-holes")
    open_tab(small, "Pull requests")
    # The pull request was merged, so the repo no longer has the finding.
    expect(listed_repos(small)).to_have_text(["acme/mended"])
    open_tab(small, "Rules not run")
    expect(listed_repos(small)).to_have_text(["acme/partly"])
    open_tab(page, "Rules not run")
    page.get_by_label("Rule", exact=True).select_option("r3")
    expect(rows(page)).to_have_count(35)
    page.get_by_label("Rule", exact=True).select_option("vocab-holes")
    expect(rows(page)).to_have_count(0)


def test_a_typed_name_leaves_the_cause_that_was_open(page):
    page.locator(".cause").first.get_by_text("List the repos").click()
    expect(rows(page)).to_have_count(16)
    search(page, "org/spaces")
    expect(page.locator("#matches")).to_have_text("12 findings in 1 repo")
    expect(page.locator(".chip")).to_have_text(["Search: org/spaces"])


def test_a_link_takes_the_keyboard_into_the_table(page):
    page.locator(".cause").first.get_by_text("List the repos").press("Enter")
    expect(page.locator("#table")).to_be_focused()
    page.keyboard.press("Tab")
    expect(listed_repos(page).first).to_be_focused()


def test_a_name_without_its_owner_a_near_miss_and_a_team_in_any_case_are_found(page):
    panel = page.locator("#repo")
    for typed in ("legacy", "Clean-1", "spaces"):
        search(page, typed)
        expect(panel.locator("h3")).to_contain_text(f"org/{typed.lower()}")
    for typed in ("org/lgeacy", "legacyy", "ogr/legacy"):
        search(page, typed)
        expect(panel.locator(".similar a")).to_have_text(["org/legacy"])
    search(page, "org/clever-unrelated")
    expect(panel).to_contain_text("No repo named")
    expect(panel.locator(".similar")).to_have_count(0)
    page.evaluate("location.hash = '#findings?team=search'")
    expect(rows(page)).to_have_count(8)
    expect(page.get_by_label("Team", exact=True)).to_have_value("Search")


def test_exports_have_links_replies_gates_and_every_repo(page):
    open_tab(page, "Pull requests")
    declined = next(row for row in exported(page) if row["state"] == "declined")
    assert declined["url"] == "https://huggingface.co/org/embed/discussions/3"
    assert declined["replies"] == "org: Why does this matter?"
    open_tab(page, "Causes")
    worst = exported(page)[0]
    assert sorted(worst["repo_names"].split("; ")) == sorted(f"org/tuned-{n}" for n in range(16))
    assert worst["pull_url"] == "https://huggingface.co/org/tuned-0/discussions/2"
    page.locator("#standings").get_by_text("held: run-cap").click()
    expect(rows(page)).to_have_count(15)
    held = {(row["gate"], row["standing_reason"], row["rules"]) for row in exported(page)}
    assert held == {("run-cap", "the cap of 10 a run is reached", "merge-with-space")}


def test_a_cause_has_one_command_for_the_repos_without_a_pull_request(page):
    open_tab(page, "Causes")
    rows(page).first.locator("summary").click()
    for place in (page.locator(".cause").first, rows(page).first):
        words = shlex.split(place.locator("dt:has-text('15 pull requests') + dd code").inner_text())
        assert words[:4] == ["tokmend", "pr", "open", "--allow"]
        assert set(words[4].split(",")) == {f"org/tuned-{n}" for n in range(1, 16)}
    open_tab(page, "Findings")
    for name in ("org/tuned-0", "org/embed"):
        search(page, name)
        rows(page).locator("summary").click()
        expect(rows(page).locator(".command code")).to_contain_text(["--diff"])
        expect(rows(page)).not_to_contain_text("--submit")


def test_back_returns_to_the_same_place_in_a_long_list(page):
    open_tab(page, "Repos")
    page.locator("#more").click()
    page.locator("#more").click()
    rows(page).filter(has=page.locator("summary")).nth(3).locator("summary").click()
    far = listed_repos(page).nth(130)
    far.scroll_into_view_if_needed()
    name, height = far.inner_text(), far.bounding_box()["y"]
    far.click()
    expect(page.locator("#repo h3")).to_contain_text(name)
    page.go_back()
    expect(far).to_be_focused()
    assert (far.inner_text(), far.bounding_box()["y"]) == (name, pytest.approx(height, abs=2))
