"""When the operator ignores one of an open pull request's rules, the rest takes its place."""

import pytest

import tokmend
from tests.publish.stage import (
    DROPOUT_RULE,
    JSON_RULE,
    MERGE_RULE,
    WITH_DROPOUT,
    repo_files,
    results,
)
from tests.publish.test_options import scan_with_weights
from tests.schedule.support import invoke
from tokmend.settings import Settings
from tokmend.settings.lint import LintSettings, RepoIgnore

REPO = "acme/one"


def ignoring(*rules):
    return Settings(lint=LintSettings(ignore=rules))


@pytest.fixture
def opened(stage, hub):
    stage.add(REPO, rules=(JSON_RULE, MERGE_RULE))
    stage.open()
    return hub.prs()[0]


@pytest.mark.parametrize("how", ["everywhere", "in this repo", "after a lost database"])
def test_the_rest_replaces_it(stage, hub, opened, empty_database, how):
    stage.settings = ignoring(JSON_RULE)
    if how == "in this repo":
        accepted = RepoIgnore(repos=(REPO,), rules=(JSON_RULE,), reason="generated")
        stage.settings = Settings(lint=LintSettings(repo_ignores=(accepted,)))
    elif how == "after a lost database":
        stage.lose_database(empty_database)
        stage.scan()
    assert results(stage.sync(submit=False))[-1] == "would-withdraw" and opened.is_live
    assert results(stage.sync()) == ["withdrawn", "opened"]
    assert "ignores one of its rules" in opened.comments[-1]
    assert hub.prs()[1].changed == ["tokenizer.json"]
    assert stage.sync() == [] and results(stage.open()) == ["already-open"]


def test_it_is_no_decline_so_the_rule_can_come_back(stage, hub, opened, empty_database):
    stage.settings = ignoring(JSON_RULE, MERGE_RULE)
    assert results(stage.sync()) + results(stage.sync()) == ["withdrawn"]
    stage.settings = Settings()
    stage.lose_database(empty_database)
    stage.scan()
    assert stage.open()[-1].rules == (JSON_RULE, MERGE_RULE)


def test_a_replacement_that_failed_comes_with_the_next_sync(stage, hub, opened):
    stage.settings = ignoring(JSON_RULE)
    hub.fail("commit", status=429)
    assert results(stage.sync()) == ["withdrawn", "hub-failure"]
    assert results(stage.sync()) == ["opened"]


def test_one_that_someone_committed_to_stays(stage, hub, opened):
    hub.commit_to_pr(REPO, 1, {"README.md": "mine"})
    stage.settings = ignoring(JSON_RULE)
    assert stage.sync() == [] and opened.is_live


def test_the_rest_keeps_its_level(stage, hub):
    hub.add_repo(REPO, repo_files(JSON_RULE) | WITH_DROPOUT)
    stage.scan()
    stage.open(fixes="unsafe")
    stage.settings = ignoring(JSON_RULE)
    assert results(stage.sync(fixes="safe")) == ["withdrawn", "opened"]
    assert stage.rows()[1]["rules"] == [DROPOUT_RULE]


def test_the_rest_keeps_the_options_that_verified_it(stage, hub):
    scan_with_weights(stage, hub, rows=9, declared=7)
    hub.push(REPO, repo_files(JSON_RULE))
    stage.scan()
    stage.open()
    stage.settings = ignoring(JSON_RULE)
    assert results(stage.sync()) == ["withdrawn", "opened"]
    assert stage.rows()[1]["rules"] == ["vocab-size-mismatch"]
    hub.push(REPO, {"generation_config.json": "{}"})
    assert stage.sync() == []


def test_the_command_takes_the_rule_as_a_flag(stage, hub, opened):
    result = invoke("pr", "sync", "--db", stage.location, "--ignore", JSON_RULE, "--submit")
    assert (result.exit_code, stage.statuses()) == (0, ["closed", "open"])


@pytest.fixture
def selected(stage, hub, tmp_path):
    """A pull request for two rules, one of them selected although the settings ignore it."""
    hub.add_repo(REPO, repo_files(JSON_RULE, MERGE_RULE))
    (config := tmp_path / "ignoring.toml").write_text(f'[lint]\nignore = ["{MERGE_RULE}"]\n')
    rules = [JSON_RULE, MERGE_RULE]
    tokmend.fix(REPO, select=rules, pr=True, submit=True, db=stage.location, config=config)
    stage.settings = ignoring(MERGE_RULE)
    return config


def test_a_rule_that_was_selected_despite_the_settings_stays(stage, hub, selected, empty_database):
    assert stage.sync() == []
    stage.lose_database(empty_database)
    stage.scan()
    assert results(stage.sync()) == ["found"]
    stage.settings = ignoring(JSON_RULE, MERGE_RULE)
    assert results(stage.sync()) + results(stage.sync()) == ["withdrawn", "opened"]
    assert stage.rows()[1]["rules"] == [MERGE_RULE]


def test_the_flag_withdraws_it_all_the_same(stage, hub, selected):
    flags = ("--db", stage.location, "--config", selected, "--ignore", MERGE_RULE, "--submit")
    assert invoke("pr", "sync", *flags).exit_code == 0
    assert hub.prs()[0].status == "closed"
