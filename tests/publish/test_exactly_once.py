"""Whatever goes wrong, a repo ends up with one pull request."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from tests.publish.stage import JSON_RULE, MINUTE, repo_files, results
from tokmend.store.database import open_database

SETTLE = 15 * MINUTE


@pytest.mark.slow
@pytest.mark.parametrize(
    "loss", [{"status": 504}, {"drop": True}, {"body": b"<html>"}, {"delay": 2}], ids=str
)
def test_an_answer_lost_after_the_commit_landed(stage, hub, loss):
    stage.add("acme/one")
    hub.switches.listing_lag = 5 * MINUTE
    hub.fail("commit", after=True, **loss)
    assert results(stage.open(timeout_seconds=0.5)) == ["hub-failure"]
    assert results(stage.open()) == ["submitting"]
    stage.wait(5 * MINUTE)
    assert results(stage.open()) == ["found", "already-open"]
    assert (stage.statuses(), stage.states()) == (["open"], ["open"])


def test_a_commit_that_never_landed_is_sent_again_after_a_complete_listing(any_stage, hub):
    any_stage.add("acme/one")
    hub.fail("commit", status=500)
    any_stage.open()
    any_stage.wait(SETTLE)
    outage = hub.fail("discussions", status=503, times=None)
    assert results(any_stage.open()) == ["not-checked"]
    assert any_stage.states() == ["submitting"]
    hub.faults.remove(outage)
    assert results(any_stage.open()) == ["planned", "opened"]
    assert any_stage.states() == ["open"]


@pytest.mark.parametrize(("step", "states"), [("preupload", []), ("commit", ["planned"])])
def test_a_429_ends_the_run_and_the_next_carries_on(stage, hub, step, states):
    stage.add("acme/one", "acme/two")
    hub.fail(step, status=429, headers={"Retry-After": "3600"})
    assert results(stage.open()) == ["hub-failure"] * 2
    assert (len(hub.requests(step)), stage.states()) == (1, states)
    assert results(stage.open()) == ["opened"] * 2


def test_a_refusal_is_dropped_without_stopping_the_others(stage, hub):
    stage.add("acme/one", "acme/two")
    hub.fail("commit", status=403, message=f"Blocked: {stage.token}")
    assert results(stage.open()) == ["hub-failure", "opened"]
    assert stage.states() == ["dropped", "open"]
    assert stage.rows()[0]["reason"] == "the Hub refuses (HTTP 403: Blocked: ***)"


def test_an_open_pull_request_is_known_while_the_listing_lags(stage, hub):
    stage.add("acme/one")
    hub.switches.listing_lag = 2 * SETTLE
    stage.open()
    stage.wait(SETTLE + 1)
    assert results(stage.open()) == ["already-open"]


@pytest.mark.slow
@pytest.mark.parametrize("new_name", ["acme/renamed", "acme/ONE", "other/one"])
@pytest.mark.parametrize("lose", [False, True])
def test_a_renamed_repo(stage, hub, new_name, lose):
    stage.add("acme/one")
    stage.open()
    hub.rename("acme/one", new_name)
    assert results(stage.open()) == ["already-open"]
    if lose:
        stage.lose_database()
    stage.scan("ACME/one")
    assert results(stage.open())[-1] == "already-open"
    assert [(row["repo"], row["state"]) for row in stage.rows()] == [(new_name, "open")]


def test_ours_is_found_behind_pages_of_others(stage, hub):
    stage.add("acme/one")
    stage.open()
    hub.switches.discussion_page_size = 2
    for _ in range(5):
        hub.open_pr("acme/one", {"README.md": "x"}, author="bot")
    stage.lose_database()
    stage.scan()
    assert results(stage.open()) == ["found", "already-open"]


def test_a_twin_from_a_database_lost_during_a_lag_is_withdrawn(stage, hub):
    stage.add("acme/one")
    hub.switches.listing_lag = MINUTE
    stage.open()
    stage.lose_database()
    stage.scan()
    stage.open()
    stage.wait(MINUTE)
    assert results(stage.sync()) == ["found", "withdrawn"]
    assert stage.statuses() == ["open", "closed"]


@pytest.mark.slow
def test_several_publishers_share_the_caps(any_stage, hub):
    any_stage.add(*(f"acme/r{n}" for n in range(7)))
    hub.switches.latency = 0.005
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(any_stage.open, max_open_per_owner=5) for _ in range(4)]
    assert sum(results(run.result()).count("opened") for run in runs) == 5
    assert sorted(len(repo.prs) for repo in hub.repos.values()) == [0, 0, 1, 1, 1, 1, 1]
    assert any_stage.states() == ["open"] * 5


def test_every_write_is_in_a_log_that_cannot_be_changed(any_stage, hub):
    any_stage.add("acme/one")
    hub.fail("commit", status=429)
    any_stage.open()
    any_stage.open()
    any_stage.recall("acme/one")
    with open_database(any_stage.location) as database:
        for change in ("DELETE FROM hub_writes", "UPDATE hub_writes SET outcome = ''"):
            with pytest.raises(DBAPIError, match="append-only"), database.write() as connection:
                connection.execute(text(change))
        with database.read() as connection:
            log = connection.execute(
                text("SELECT action, outcome FROM hub_writes ORDER BY id")
            ).all()
    assert [outcome for _, outcome in log[::2]] == ["started"] * len(hub.writes)
    assert [" ".join(row) for row in log[1::2]] == [
        *("upload done", "open rate-limited", "upload done", "open done", "close done")
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "after", "skip"),
    [
        ("discussions", True, 1),
        ("preupload", True, 0),
        ("lfs-put", True, 0),
        ("info", True, 1),
        ("commit", False, 0),
        ("commit", True, 0),
    ],
)
def test_a_process_killed_at_each_step(stage, hub, step, after, skip):
    hub.add_repo("acme/one", repo_files(JSON_RULE), lfs=["tokenizer_config.json"])
    hub.push("acme/one", {"tokenizer_config.json": '{"model_max_length": 7,}'})
    stage.scan()
    hub.fail(step, after=after, skip=skip, drop=True, call=lambda _: process.kill())
    command = ["pr", "open", "--db", stage.location, "--allow", "acme", "--submit"]
    process = subprocess.Popen([sys.executable, "-m", "tokmend", *command])
    assert process.wait() == -9
    stage.open()
    assert len(hub.prs()) == (0 if (step, after) == ("commit", False) else 1)
    stage.wait(SETTLE)
    stage.open()
    assert (stage.statuses(), stage.states()) == (["open"], ["open"])
