"""A rule that did not run resolves no finding, and withdraws no pull request."""

import json

import pytest
from sqlalchemy import text

import tokmend
from tests.publish.stage import repo_files, results
from tests.rules.weights import TABLE, random_rows, safetensors
from tokmend.settings import Settings
from tokmend.settings.lint import LintSettings

REPO = "acme/one"


def config(size, **more):
    return {"config.json": json.dumps({"vocab_size": size, **more})}


def scan_with_weights(stage, hub, rows, declared):
    weights = {"model.safetensors": safetensors({TABLE: random_rows(rows)})}
    hub.add_repo(REPO, repo_files() | config(declared) | weights)
    stage.settings = Settings(lint=LintSettings(weights=True))
    stage.scan()


def current_rules(stage):
    with stage.database.read() as connection:
        return set(connection.scalars(text("SELECT rule FROM current_findings")))


def test_a_scan_without_weights_resolves_nothing_that_they_showed(stage, hub):
    scan_with_weights(stage, hub, rows=5, declared=7)
    with_weights, stage.settings = stage.settings, Settings()
    stage.scan()
    assert current_rules(stage) == {"token-beyond-embeddings", "vocab-size-mismatch"}
    hub.push(REPO, {"model.safetensors": safetensors({TABLE: random_rows(7)})})
    stage.settings = with_weights
    stage.scan()
    assert not current_rules(stage)


@pytest.mark.slow
@pytest.mark.parametrize("record", ["kept", "lost", "without options"])
def test_sync_judges_a_pull_request_with_the_options_that_verified_it(stage, hub, record):
    scan_with_weights(stage, hub, rows=9, declared=7)
    assert results(stage.open()) == ["opened"]
    stage.settings = Settings()
    if record == "without options":
        first = hub.prs()[0].events[0]
        first.text = first.text.replace(" options=", " unknown=")
    if record != "kept":
        stage.lose_database()
    hub.push(REPO, {"generation_config.json": "{}"})
    stage.scan()
    stage.sync()
    assert stage.statuses() == ["open"]
    hub.push(REPO, config(9, note="by hand"))
    stage.sync()
    assert "fixed another way" in hub.prs()[0].comments[-1]


@pytest.mark.parametrize("database", ["kept", "lost"])
def test_a_scan_without_weights_neither_confirms_nor_denies_a_merged_fix(any_stage, hub, database):
    stage = any_stage
    if database == "lost" and "://" in str(stage.location):
        pytest.skip("only a file can be lost here")
    scan_with_weights(stage, hub, rows=9, declared=7)
    stage.open()
    hub.merge(REPO, 1)
    with_weights, stage.settings = stage.settings, Settings()
    if database == "lost":
        stage.lose_database()
    assert not any(stage.scan().severities.values())
    stage.sync()
    assert [row["confirmed"] for row in stage.rows()] == [None]
    standings = [finding.standing for finding in tokmend.Database(stage.location).findings()]
    assert standings == (["merged"] if database == "kept" else [])
    stage.settings = with_weights
    stage.scan()
    assert [row["confirmed"] for row in stage.rows()] == [True]
