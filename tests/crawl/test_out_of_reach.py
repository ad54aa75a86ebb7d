"""A repo is gone only for the account that saw it, and is forgotten only after two scans."""

import pytest

import tokmend
from tests.crawl.support import (  # noqa: F401
    BROKEN,
    CLEAN,
    module_workers,
    quick_retries,
    shared_workers,
)

REPO = "acme/broken"
WHOLE_ORG = {"scoped": [{"entity": {"name": "acme"}, "permissions": ["repo.content.read"]}]}
ONE_REPO = {"scoped": [{"entity": {"name": "acme/fine"}, "permissions": ["repo.content.read"]}]}


@pytest.fixture
def acme(hub, monkeypatch):
    hub.add_repo(REPO, BROKEN, private=True)
    hub.add_repo("acme/fine", CLEAN)
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"], fine_grained=WHOLE_ORG))
    tokmend.scan("acme")
    return hub


def prune():
    return tokmend.Database().prune(gone=True)


def is_counted():
    return REPO in {finding.repo for finding in tokmend.Database().findings()}


@pytest.mark.parametrize("target", ["acme", REPO])
@pytest.mark.parametrize(
    "account",
    [None, {"name": "other"}, {"name": "bot", "fine_grained": WHOLE_ORG}],
    ids=["no token", "another account", "no longer a member"],
)
def test_a_repo_that_is_out_of_reach_is_denied_and_kept(acme, monkeypatch, target, account):
    monkeypatch.setenv("HF_TOKEN", acme.add_account(**account) if account else "")
    for _ in range(2):
        result = tokmend.scan(target)
        assert (result.covered, result.statuses["denied"]) == (False, 1)
        assert result.severities["error"] == 1
    assert "bot saw it" in result.gaps()[0]
    assert prune().repos == 0
    assert is_counted()


def test_a_narrower_token_of_the_same_account_finds_nothing_gone(acme, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", acme.add_account("bot", orgs=["acme"], fine_grained=ONE_REPO))
    acme.delete(REPO)
    assert tokmend.scan("acme").statuses["denied"] == 1


def test_a_public_repo_that_turns_private_is_not_gone_for_a_stranger(acme, monkeypatch):
    acme.repo(REPO).private = False
    tokmend.scan("acme")
    acme.repo(REPO).private = True
    monkeypatch.delenv("HF_TOKEN")
    assert tokmend.scan("acme").statuses["denied"] == 1


@pytest.mark.parametrize("target", ["acme", REPO])
def test_a_deleted_repo_is_forgotten_after_two_scans_with_any_like_token(acme, monkeypatch, target):
    monkeypatch.setenv("HF_TOKEN", acme.add_account("bot", orgs=["acme"], fine_grained=WHOLE_ORG))
    acme.delete(REPO)
    tokmend.scan(target)
    assert is_counted() == (target == REPO)
    assert prune().repos == 0
    tokmend.scan(target)
    assert not is_counted()
    assert prune().repos == 1


def test_two_misses_count_only_in_a_row(acme):
    for _ in range(2):
        acme.fail("info", status=404, code="RepoNotFound")
        assert not tokmend.scan(REPO).covered
        assert is_counted() and prune().repos == 0
        assert tokmend.scan(REPO).covered


def test_a_listed_repo_whose_files_answer_404_is_an_error(acme):
    acme.push(REPO, {"README.md": "new"})
    acme.fail(("tree", "resolve"), status=404, code="RepoNotFound", times=None)
    assert [tokmend.scan("acme").statuses["error"] for _ in range(2)] == [1, 1]
    assert is_counted()


def test_an_empty_listing_is_a_failed_one(acme):
    for _ in range(2):
        acme.fail("list", body=b"[]")
        assert tokmend.scan("acme").problems == (
            "cannot list the repos of acme: the Hub's listing is empty",
        )
    assert is_counted() and prune().repos == 0


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("tree", 'User Access Token "x" is expired'),
        ("tree", "OAuth token verification failed: Invalid Compact JWS"),
        ("tree", "Invalid username or password."),
        ("whoami", "Words that nobody has seen yet"),
    ],
)
def test_a_token_that_no_longer_works_ends_the_scan(acme, kind, message):
    acme.push(REPO, {"README.md": "new"})
    acme.fail(kind, status=401, message=message, times=None)
    with pytest.raises(tokmend.TokmendError, match="rejects the token"):
        tokmend.scan("acme")
    assert tokmend.Database().coverage()["denied"] == 0
