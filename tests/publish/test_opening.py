import hashlib
import json
import threading

import pytest
from tokenizers import Tokenizer

from tests.publish.stage import (
    DAY,
    JSON_RULE,
    MERGE_RULE,
    WITH_DROPOUT,
    config_json,
    repo_files,
    results,
)
from tests.support import FOUNDING, read_tree
from tokmend.core.errors import TokmendError
from tokmend.publish.preview import Preview
from tokmend.settings import Settings
from tokmend.settings.lint import LintSettings, RepoIgnore

EXPECTED = json.loads((FOUNDING / "expected.json").read_text())


def test_each_founding_repo_gets_one_pull_request_with_the_right_ids(stage, hub):
    for name in EXPECTED:
        hub.add_repo(f"acme/{name}", FOUNDING / name)
    stage.scan()
    fixable = {name: case for name, case in EXPECTED.items() if case.get("fix")}
    rules = tuple({case["rule"] for case in fixable.values()})
    stage.open(unsafe_rules=rules)
    for name, case in fixable.items():
        [pr] = hub.prs(f"acme/{name}")
        assert case["rule"] in pr.description
        assert case["rule"] not in pr.title
        tokenizer = Tokenizer.from_buffer(hub.files(f"acme/{name}", "refs/pr/1")["tokenizer.json"])
        assert {text: tokenizer.encode(text).ids for text in case["ids"]} == case["ids"]
    assert not hub.prs("acme/null-post-processor")
    writes = len(hub.writes)
    stage.open(unsafe_rules=rules)
    assert len(hub.writes) == writes


def test_one_pull_request_holds_every_permitted_fix(stage, hub):
    nested = {f"sub/{name}": text for name, text in repo_files(MERGE_RULE).items()}
    hub.add_repo("acme/one", repo_files(JSON_RULE) | nested)
    stage.scan()
    [outcome] = stage.open()
    assert outcome.rules == (JSON_RULE, MERGE_RULE)
    assert hub.prs()[0].changed == ["sub/tokenizer.json", "tokenizer_config.json"]


def test_an_unsafe_fix_needs_its_rule_named(stage, hub):
    hub.add_repo("acme/bert", FOUNDING / "bert-no-post-processor")
    stage.scan()
    assert results(stage.open()) == ["unsafe"]
    assert results(stage.open(unsafe_rules=("Missing_Post_Processor",))) == ["opened"]
    assert "changes the tokenizer's behaviour" in hub.prs()[0].description


def test_only_allowed_owners_and_repos_get_anything(stage, hub):
    stage.add("acme/one", "acme/two", "acme/legacy-3", "other/one", "other/two")
    assert stage.open(allow=()) == []
    allow = ("ACME, https://huggingface.co/Other/two",)
    outcomes = stage.open(allow=allow, deny=("Acme/legacy-*", "acme/two"))
    assert [o.repo for o in outcomes if o.action == "opened"] == ["acme/one", "other/two"]
    assert len(hub.prs()) == 2


def test_a_repo_that_moved_to_an_owner_who_is_not_allowed_gets_nothing(stage, hub):
    stage.add("acme/one")
    hub.rename("acme/one", "elsewhere/one")
    assert results(stage.open()) == ["not-allowed"]
    assert not hub.writes


def test_a_name_that_passed_to_another_repo_waits_for_a_scan(stage, hub):
    stage.add("acme/one")
    hub.rename("acme/one", "acme/old")
    hub.add_repo("acme/one", repo_files(JSON_RULE))
    assert results(stage.open()) == ["not-checked"]
    stage.scan()
    assert results(stage.open()) == ["opened"] * 2


def test_a_pinned_revision_is_never_published(stage, hub):
    repo = hub.add_repo("acme/one", repo_files(JSON_RULE))
    stage.scan(f"acme/one@{repo.sha}")
    assert stage.open() == []


def test_a_rule_ignored_for_the_repo_is_not_fixed(stage, hub):
    stage.add("acme/one", rules=(JSON_RULE, MERGE_RULE))
    ignore = RepoIgnore(repos=("acme/*",), rules=(JSON_RULE,), reason="generated")
    stage.settings = Settings(lint=LintSettings(repo_ignores=(ignore,)))
    stage.open()
    assert hub.prs()[0].changed == ["tokenizer.json"]


def test_the_patch_is_made_on_the_head_as_it_is_at_the_last_moment(stage, hub):
    stage.add("acme/one")
    pushed = {"tokenizer_config.json": config_json(broken=True, length=99)}
    hub.fail("preupload", call=lambda _: hub.push("acme/one", pushed))
    assert results(stage.open()) == ["opened"]
    assert hub.prs()[0].base.sha == hub.repo("acme/one").sha
    fixed = hub.files("acme/one", "refs/pr/1")["tokenizer_config.json"]
    assert fixed.decode() == config_json(broken=False, length=99)


def test_a_repo_fixed_since_the_scan_gets_nothing(stage, hub):
    stage.add("acme/one")
    hub.push("acme/one", repo_files())
    assert results(stage.open()) == ["nothing-to-fix"]
    assert not hub.writes


@pytest.mark.slow
@pytest.mark.parametrize("chunk", [None, 4_000_000])
def test_a_file_over_10_mb_goes_through_lfs(stage, hub, chunk, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    hub.switches.multipart_chunk = chunk
    files = repo_files(JSON_RULE)
    files["tokenizer_config.json"] += " " * 10_500_000
    hub.add_repo("acme/big", files)
    stage.scan()
    assert results(stage.open()) == ["opened"]
    fixed = hub.files("acme/big", "refs/pr/1")["tokenizer_config.json"]
    assert len(fixed) == len(files["tokenizer_config.json"]) - 1
    assert [request.token for request in hub.requests("lfs-put")] == [None] * (3 if chunk else 1)


def test_caps_hold_and_the_most_downloaded_go_first(stage, hub):
    stage.terms |= {"max_per_run": 2, "max_per_day": 3, "max_open_per_owner": 4}
    stage.add(*(f"acme/{name}" for name in "edcba"))
    assert results(stage.open()) == ["opened"] * 2 + ["run-cap"] * 3
    assert [len(hub.prs(f"acme/{name}")) for name in "edcba"] == [1, 1, 0, 0, 0]
    assert results(stage.open())[2:] == ["opened", "day-cap", "day-cap"]
    stage.wait(DAY + 1)
    assert results(stage.open())[3:] == ["opened", "owner-cap"]


def test_a_stranger_starts_slowly_and_earns_more_by_merging(stage, hub):
    stage.add(*(f"other/r{n}" for n in range(8)))
    assert results(stage.open()) == ["opened"] * 3 + ["slow-start"] * 5
    hub.close("other/r0", 1)
    stage.sync()
    assert "opened" not in results(stage.open())
    hub.merge("other/r1", 1)
    stage.sync()
    assert results(stage.open()).count("opened") == 3


def test_caps_survive_a_lost_database(stage, hub):
    stage.add("acme/one", "acme/two")
    stage.open(max_per_day=2)
    hub.merge("acme/two", 1)
    stage.lose_database()
    stage.add("acme/popular")
    hub.repo("acme/popular").downloads = 10**6
    assert "day-cap" in results(stage.open(max_per_day=2))
    assert stage.states() == ["open", "merged"]


def test_after_a_lost_database_a_repo_that_cannot_be_listed_may_hold_several(stage, hub):
    stage.add("acme/one", "acme/two")
    stage.open()
    stage.edit(["acme/two"], {"chat_template.jinja": b"{{ 1 }}"})
    stage.lose_database()
    stage.add("acme/new")
    hub.fail(("discussions", "discussion"), repo="acme/two", status=500, times=None)
    [held] = [event for event in stage.open(max_per_day=3) if event.repo == "acme/new"]
    assert held.gate == "count-unknown"
    assert "acme/two" in held.reason
    assert len(hub.prs()) == 3
    hub.faults.clear()
    assert results(stage.open(max_per_day=4)).count("opened") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kinds", "status", "gate"),
    [
        (("discussions", "discussion"), 500, "count-unknown"),
        ("discussions", 403, "count-unknown"),
        ("discussions", 500, "day-cap"),
    ],
)
def test_caps_hold_when_every_lost_pull_request_is_on_a_repo_that_cannot_be_listed(
    stage, hub, empty_database, kinds, status, gate
):
    stage.add("acme/one")
    stage.open()
    stage.edit(["acme/one"], {"chat_template.jinja": b"{{ 1 }}"})
    stage.lose_database(empty_database)
    stage.add("acme/new")
    hub.fail(kinds, repo="acme/one", status=status, times=None)
    assert [e.gate for e in stage.open(max_per_day=2) if e.repo == "acme/new"] == [gate]
    assert len(hub.prs()) == 2


def test_one_broken_listing_does_not_stop_a_first_run(stage, hub):
    stage.add("acme/one", "acme/two")
    hub.fail("discussions", repo="acme/two", status=500, times=None)
    assert results(stage.open()) == ["opened", "not-checked"]


def test_a_lost_pull_request_is_looked_for_where_it_would_have_gone(
    stage, hub, empty_database, monkeypatch
):
    monkeypatch.setattr("tokmend.publish.following._LIKELY_REPOS", 2)
    for name in ("acme/big", "acme/bigger"):
        hub.add_repo(name, repo_files() | WITH_DROPOUT, downloads=10**6)
    stage.add("acme/small")
    stage.open()
    stage.lose_database(empty_database)
    hub.add_repo("acme/new", repo_files(JSON_RULE), downloads=5000)
    stage.scan()
    assert "day-cap" in results(stage.open(max_per_day=1))


@pytest.mark.parametrize("marker", ["file", "file in an odd answer", "tag"])
def test_an_owner_opts_out_in_the_repo(stage, hub, marker):
    stage.add("acme/one")
    if marker == "tag":
        hub.repo("acme/one").tags = ("No-Tokmend",)
    else:
        hub.push("acme/one", {".tokmend-ignore": ""})
    if "odd" in marker:
        odd = {"sha": hub.repo("acme/one").sha, "siblings": [{"rfilename": "a", "size": 1.0}]}
        hub.fail("info", body=json.dumps(odd).encode(), times=None)
    assert results(stage.open()) == ["opted-out"]
    assert not hub.writes


def test_a_repo_with_discussions_off_is_recorded_and_skipped(stage, hub):
    stage.add("acme/off", discussions_off=True)
    stage.add("acme/on")
    assert results(stage.open()) == ["discussions-off", "opened"]
    hub.repo("acme/off").discussions_off = False
    assert results(stage.why("acme/off")) == ["would-open", "discussions-off"]


def test_a_private_repo_stays_out_of_its_twins_pull_request(stage, hub):
    stage.add("acme/a-secret", private=True)
    stage.add("other/public")
    assert results(stage.open()) == ["opened"] * 2
    assert "secret" not in hub.prs("other/public")[0].description


def test_a_preview_groups_patches_and_needs_no_token_or_writer(stage, hub, monkeypatch, tmp_path):
    stage.add("acme/one", "acme/two", "acme/three")
    stage.add("acme/unlike", rules=(MERGE_RULE,))
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.delattr("tokmend.hub.writer.HubWriter.__init__")
    preview = Preview(tmp_path / "patches")
    assert results(stage.open(False, preview, max_per_run=3)) == ["would-open"] * 3 + ["run-cap"]
    shared, unlike = preview.groups.values()
    assert (list(shared.repos), list(unlike.repos)) == (
        ["acme/one", "acme/two", "acme/three"],
        ["acme/unlike"],
    )
    written = read_tree(tmp_path / "patches" / shared.name)
    assert written["after/tokenizer_config.json"].decode() == config_json(broken=False)
    assert written["before/tokenizer_config.json"].decode() == config_json(broken=True)
    assert written["repos.txt"] == b"acme/one\nacme/two\nacme/three\n"
    assert not hub.writes
    assert not stage.rows()


def test_a_mirror_serves_a_preview_and_no_submission(stage, hub):
    stage.add("acme/one")
    hub.switches.mirror = True
    assert results(stage.open(submit=False)) == ["would-open"]
    with pytest.raises(TokmendError, match="whose token"):
        stage.open()


def test_the_token_stays_home_when_the_hub_names_another_origin(stage, hub):
    hub.add_repo("acme/one", repo_files(JSON_RULE), lfs=["tokenizer_config.json"])
    stage.scan()
    fixed = config_json(broken=False).encode()
    oid = hashlib.sha256(fixed).hexdigest()
    actions = {step: {"href": f"{hub.cdn_endpoint}/upload/{oid}"} for step in ("upload", "verify")}
    answer = {"objects": [{"oid": oid, "size": len(fixed), "actions": actions}]}
    hub.fail("lfs-batch", body=json.dumps(answer).encode())
    hub.fail("lfs-complete", status=200)
    assert results(stage.open()) == ["opened"]
    assert [request.token for request in hub.requests("lfs-complete")] == [None]


@pytest.mark.parametrize(
    ("account", "cause"),
    [
        ({"role": "read"}, "cannot open pull requests"),
        ({"fine_grained": {"scoped": [{"permissions": ["repo.content.read"]}]}}, "cannot open"),
        (None, "rejects the token"),
    ],
)
def test_a_token_without_the_right_fails_before_any_work(stage, hub, monkeypatch, account, cause):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("weak", **account) if account else "hf_wrong")
    with pytest.raises(TokmendError, match=cause):
        stage.open()
    assert [request.kind for request in hub.log] == ["whoami"]


@pytest.mark.parametrize("permission", ["repo.content.write", "repo.write", "discussion.write"])
def test_a_fine_grained_token_that_may_write_is_left_to_the_hub(
    stage, hub, monkeypatch, permission
):
    grants = {"scoped": [{"permissions": ["repo.content.read", permission]}]}
    monkeypatch.setenv("HF_TOKEN", hub.add_account("fine", fine_grained=grants))
    stage.add("acme/one")
    assert results(stage.open()) == ["opened"]


def test_a_stop_lets_the_commit_end_and_begins_no_other(stage, hub):
    stage.add("acme/one", "acme/two")
    stop = threading.Event()
    hub.fail("commit", call=lambda _: stop.set())
    assert results(stage.open(stop=stop)) == ["opened"]
    assert stage.states() == ["open"]
    assert stage.open(stop=stop) == stage.sync(stop=stop) == []
    assert results(stage.open()) == ["already-open", "opened"]
