"""A Hub that is down, slow, endless or odd."""

import itertools
import json

import pytest

import tokmend
from tests.crawl.support import (  # noqa: F401
    CLEAN,
    fine_tune,
    module_workers,
    quick_retries,
    shared_workers,
)
from tests.rules.weights import with_header
from tokmend.hub import listing

TINY = {"tokenizer_config.json": "{}"}
BARE = {"README.md": "no tokenizer"}


def scan(*targets):
    return tokmend.scan(targets or "acme", db="tokmend.db", workers=1, select="invalid-json")


def stored(columns, table="coverage"):
    with tokmend.Database("tokmend.db") as database:
        return [tuple(row.values()) for row in database.sql(f"SELECT {columns} FROM {table}")]


@pytest.mark.slow
@pytest.mark.parametrize("named", [False, True], ids=["listed", "named"])
def test_an_outage_stops_a_scan_that_then_resumes(hub, named):
    names = [hub.add_repo(f"acme/m{n}", TINY).name for n in range(120)]
    targets = names if named else ["acme"]
    hub.fail(("info", "tree", "resolve"), status=503, times=None)
    stopped = scan(*targets)
    assert len(hub.log) < 100 and not stopped.complete
    assert str(stopped).startswith("Not checked: 120 repos.") and "0 errors" not in str(stopped)
    assert "the Hub is down (the Hub answers HTTP 503)" in stopped.gaps()[0]
    hub.faults.clear()
    resumed = scan(*targets)
    assert (resumed.scan_id, resumed.covered, resumed.repos) == (stopped.scan_id, True, 120)


def test_a_short_outage_costs_no_repo(hub):
    for n in range(40):
        hub.add_repo(f"acme/m{n}", TINY)
    hub.fail("tree", status=503, times=20)
    assert scan().covered


def test_a_few_broken_repos_are_no_outage(hub):
    for n in range(8):
        hub.fail("tree", repo=hub.add_repo(f"acme/m{n}", CLEAN).name, status=500, times=None)
    hub.add_repo("acme/sound", CLEAN)
    result = scan()
    assert (result.complete, result.not_checked, result.statuses["checked"]) == (True, 8, 1)


@pytest.mark.parametrize(("fresh", "reason"), [(False, "circle"), (True, "does not end")])
def test_a_listing_with_ever_new_cursors_is_given_up(hub, monkeypatch, fresh, reason):
    monkeypatch.setattr(listing, "_MOST_FOR_OWNER", (30, 1000))
    pages = itertools.count()

    def next_page(_):
        n = next(pages)
        fault.headers = {"Link": f'</api/models?limit={n + 1}>; rel="next"'}
        item = {"id": f"acme/m{n * fresh}", "sha": "0" * 40, "siblings": []}
        fault.body = json.dumps([item]).encode()

    fault = hub.fail("list", call=next_page, times=None)
    result = scan()
    assert reason in result.problems[0] and result.repos == (30 if fresh else 1)
    assert str(result).startswith("Not checked: the repos that were not listed.")


@pytest.mark.parametrize("kind", ["info", "resolve-cache"])
def test_a_dripping_body_is_given_up(hub, monkeypatch, kind):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.3")
    hub.add_repo("acme/m", CLEAN)
    hub.fail(kind, drip=0.05, times=None)
    result = tokmend.check("acme/m")
    assert result.status == "error" and "too slowly" in result.reason


ODD = [
    '"downloads": 12.0',
    '"downloads": 1e999',
    f'"downloads": {10**30}',
    '"lastModified": "0001-01-01T00:00:00+02:00"',
    '"lastModified": 17',
    '"tags": ["\\ud800"]',
    '"_id": {}',
    '"gated": 3',
    '"siblings": [null]',
]


def test_an_odd_field_costs_only_itself(hub):
    items = []
    for n, odd in enumerate(ODD):
        repo = hub.add_repo(f"acme/m{n}", TINY)
        items.append(f'{{"id": "{repo.name}", "sha": "{repo.sha}", "private": true, {odd}}}')
        hub.fail("info", repo=repo.name, body=items[-1].encode())
    hub.fail("list", body=f"[null, {', '.join(items)}]".encode())
    assert scan().statuses["checked"] == len(ODD)
    assert stored("private, downloads", "repos") == [(1, None)] * len(ODD)
    assert scan(*(f"acme/m{n}" for n in range(len(ODD)))).covered


def test_a_listing_that_refuses_base_models_keeps_the_other_fields(hub):
    hub.switches.refused_fields = ("baseModels",)
    hub.add_repo("acme/m", BARE, downloads=7, base_model="lab/base")
    scan()
    assert stored("downloads, base_model", "repos") == [(7, "lab/base")]
    asked = hub.requests("list")[-1].query
    assert asked["sort"] == "createdAt" and {"private", "tags"} <= set(asked.getall("expand"))


def test_a_token_is_renewed_within_a_scan(hub, monkeypatch, tmp_path):
    old, file = hub.add_account("bot", orgs=["acme"]), tmp_path / "token"
    file.write_text(old)
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(file))
    for n in range(3):
        hub.add_repo(f"acme/m{n}", fine_tune(n), private=True)

    def expire(_):
        hub.accounts["hf_new"] = hub.accounts.pop(old)
        file.write_text("hf_new")

    hub.fail("tree", call=expire)
    assert scan().statuses["checked"] == 3


def test_only_invalid_credentials_end_a_scan(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot"))
    hub.add_repo("acme/open", CLEAN)
    hub.fail("tree", repo=hub.add_repo("acme/sso", CLEAN).name, status=401, message="Log in first")
    scan()
    assert sorted(stored("repo, status")) == [("acme/open", "checked"), ("acme/sso", "denied")]
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    with pytest.raises(tokmend.TokmendError, match="rejects the token"):
        scan()


def test_a_withheld_token_is_not_asked_for(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    hub.add_repo("acme/private", CLEAN, private=True)
    hub.add_repo("acme/gated", CLEAN, gated=True)
    for name in ("acme/private", "acme/gated"):
        reason = tokmend.check(name).reason
        assert "HF_HUB_DISABLE_IMPLICIT_TOKEN" in reason and "no token is set" not in reason


def test_a_link_into_an_old_repo_is_not_an_owner(hub):
    hub.rename(hub.add_repo("gpt2", CLEAN).name, "lab/gpt2")
    hub.add_repo("gpt2/other", BARE)
    link = "https://huggingface.co/gpt2/tree/main"
    assert tokmend.check(link).status == "checked"
    scan(link)
    assert stored("repo") == [("lab/gpt2",)]


def test_a_header_of_25_mb_is_read(hub):
    table = {"dtype": "F32", "shape": [4, 2], "data_offsets": [0, 32]}
    header = {"__metadata__": {"note": "x" * 24_999_000}, "wte.weight": table}
    hub.add_repo("acme/m", CLEAN | {"model.safetensors": with_header(header, bytes(32))})
    (finding,) = tokmend.check("acme/m", weights=True, select="token-beyond-embeddings").findings
    assert "has 4 rows" in finding.message
