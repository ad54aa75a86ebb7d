"""`ids-changed` from one scan to the next."""

import shutil
from pathlib import Path

import pytest

import tokmend
from tests.crawl.support import module_workers, quick_retries, shared_workers  # noqa: F401
from tests.targets import changes
from tests.targets.changes import CHAT, RETRAINED
from tokmend.core.paths import cache_dir
from tokmend.report.commands import finding_commands

pytestmark = pytest.mark.slow

REPO = "acme/chat"
SWAPPED = changes.swapped(CHAT)


@pytest.fixture
def first(hub, monkeypatch):
    """The commit of a sound repo that has been scanned once."""
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    sha = hub.add_repo(REPO, CHAT).sha
    assert scan() == []
    return sha


def show(repo=REPO):
    with tokmend.Database("tokmend.db") as database:
        return database.show(repo)


def scan(repo=REPO, **options):
    assert tokmend.scan("acme", **options).complete
    return [finding for finding in show(repo).findings if finding.rule == "ids-changed"]


def impacts():
    return [change["impact"] for change in reversed(show().changes)]


def test_a_swap_names_its_commit_and_lasts_until_it_is_undone(hub, first):
    hub.push(REPO, changes.saved_again(CHAT))
    culprit = hub.push(REPO, SWAPPED)
    hub.push(REPO, {"README.md": "A model."})
    (found,) = scan()
    assert found.message.startswith(f"since commit {culprit[:12]}, ")
    assert (found.severity, found.fix, found.earlier_commit) == ("error", "unsafe", first)
    assert f"--against @{first}" in finding_commands(found, "tokmend.db")[0].line
    hub.push(REPO, changes.with_token(SWAPPED, "<tool>"))
    hub.rename(REPO, "acme/renamed")
    (later,) = scan("acme/renamed")
    assert (later.message, later.first_scan) == (found.message, found.first_scan)
    hub.push("acme/renamed", changes.with_token(CHAT, "<tool>"))
    assert scan("acme/renamed") == []
    assert impacts() == ["harmful", "harmless", "harmless"]


def test_new_weights_end_it_and_are_the_next_reference(hub, first):
    hub.push(REPO, SWAPPED)
    assert len(scan()) == 1
    hub.push(REPO, RETRAINED)
    assert scan() == []
    hub.push(REPO, CHAT | RETRAINED)
    assert len(scan()) == 1


def test_a_second_kind_of_harm_is_a_second_finding(hub, first):
    one = hub.push(REPO, SWAPPED)
    scan()
    other = hub.push(REPO, changes.reworded(SWAPPED))
    blamed = [(found.severity, found.message.split()[2]) for found in scan()]
    assert blamed == [("error", f"{one[:12]},"), ("warning", f"{other[:12]},")]
    hub.push(REPO, SWAPPED)
    assert [found.severity for found in scan()] == ["error"]
    assert impacts() == ["harmful", "harmful", "harmless"]


def test_harmless_changes_are_listed(hub, first):
    flawed = changes.without_prompt(CHAT) | RETRAINED
    mended = CHAT | RETRAINED
    for files in (changes.saved_again(CHAT), flawed, mended, changes.with_token(mended, "<a>")):
        hub.push(REPO, files)
        assert scan() == []
    assert [(row["summary"], row["cured"]) for row in reversed(show().changes)] == [
        ("saved again", []),
        ("comes with new weights", []),
        ("chat_template changed", ["generation-prompt-ignored"]),
        ("1 token added", []),
    ]
    with tokmend.Database("tokmend.db") as database:
        for format in ("html", "markdown", "json"):
            database.report(output="report", format=format)
            assert "1 token added" in Path("report").read_text()


def test_an_unchanged_tokenizer_costs_no_request(hub, first):
    hub.push(REPO, RETRAINED | {"README.md": "Retrained."})
    hub.log.clear()
    assert scan() == []
    assert [request.kind for request in hub.log if request.repo] == ["tree"]
    assert show().changes == []


def test_the_earlier_files_are_fetched_again_after_eviction(hub, first):
    for files in (SWAPPED, {"README.md": "A model."}):
        shutil.rmtree(cache_dir())
        hub.push(REPO, files)
        assert len(scan()) == 1


def test_a_force_push_is_a_recorded_skip(hub, first):
    hub.push(REPO, SWAPPED)
    del hub.repo(REPO).commits[:-1]
    assert scan() == []
    assert [skip.rule for skip in show().skipped if "force-push" in skip.reason] == ["ids-changed"]
    assert impacts() == ["unknown"]


def test_a_force_push_does_not_wipe_out_a_finding(hub, first):
    hub.push(REPO, SWAPPED)
    scan()
    hub.push(REPO, {"README.md": "Squashed."})
    del hub.repo(REPO).commits[:-1]
    assert len(scan()) == 1
    hub.push(REPO, RETRAINED)
    assert scan() == []


def test_a_change_is_not_lost_to_an_outage_a_broken_file_or_a_narrow_scan(hub, first):
    hub.push(REPO, {"tokenizer.json": "{"})
    assert scan() == []
    hub.push(REPO, SWAPPED)
    assert scan(select=["invalid-json"]) == []
    hub.fail("info", status=500, times=None)
    tokmend.scan("acme")
    assert show().status == "error"
    hub.faults.clear()
    assert len(scan()) == 1


def test_an_accepted_commit_becomes_the_reference(hub, first):
    meant = hub.push(REPO, changes.reworded(CHAT))
    assert len(scan()) == 1
    Path("tokmend.toml").write_text(f'[scan]\naccepted-commits = ["{meant[:7]}"]\n')
    assert scan() == []
    hub.push(REPO, changes.reworded(SWAPPED))
    assert [found.severity for found in scan()] == ["error"]


def test_a_deleted_tokenizer_is_harm(hub, first):
    hub.push(REPO, {"tokenizer.json": None, "tokenizer_config.json": None})
    (found,) = scan()
    assert "is gone" in found.message
    hub.push(REPO, CHAT)
    assert scan() == []


@pytest.mark.parametrize("has_history", [True, False])
@pytest.mark.parametrize("harm", ["", "before", "after"])
def test_our_own_pull_request_is_no_harm_and_hides_none(hub, first, has_history, harm):
    Path("new.jinja").write_text(changes.template_of(changes.reworded(CHAT)))
    tokmend.edit(REPO, chat_template="new.jinja", pr=True, submit=True)
    swap = {"tokenizer.json": SWAPPED["tokenizer.json"]}
    if harm == "before":
        hub.push(REPO, swap)
    hub.merge(REPO, 1)
    if harm == "after":
        hub.push(REPO, swap)
    if not has_history:
        hub.fail("commits", status=403, times=None)
    assert [found.severity for found in scan()] == (["error"] if harm else [])


def test_a_pull_request_offers_the_earlier_files(hub, first):
    hub.push(REPO, SWAPPED)
    scan()
    tokmend.open_pull_requests(allow=["acme"], submit=True)
    assert hub.prs() == []
    tokmend.open_pull_requests(allow=["acme"], unsafe_rules=["ids-changed"], submit=True)
    tokmend.sync_pull_requests(allow=["acme"], submit=True)
    hub.merge(REPO, 1)
    assert (hub.files(REPO), scan()) == (CHAT, [])
