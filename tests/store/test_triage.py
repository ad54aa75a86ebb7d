"""Accepted findings, repos that are left out, and the totals that follow both."""

import random
from datetime import timedelta

import pytest

import tokmend
from tests.store.databases import database, database_url  # noqa: F401
from tests.store.estate import HOLES, MERGE, NOTE, add_pull, finding, outcome, query, scan
from tokmend.core.acceptance import Acceptance, today
from tokmend.core.folders import is_excluded
from tokmend.store.filters import FindingFilter
from tokmend.store.groups import group_findings
from tokmend.store.pruning import prune_repos, prune_scans
from tokmend.store.recording import ScanRecorder

# ruff: noqa: F811

FROZEN = Acceptance(reason="Frozen.", rules=("vocab-holes",))


def changes(summary):
    return summary.new, summary.resolved, summary.accepted, summary.returned


def test_an_accepted_finding_is_never_resolved_and_returns_as_itself(database, database_url):
    scan(database, outcome("acme/a", MERGE, HOLES))
    accepted = scan(database, outcome("acme/a", status=None, acceptances=(FROZEN,)))
    assert (changes(accepted), accepted.severities["warning"]) == ((0, 0, 1, 0), 0)
    assert query(database, "SELECT rule FROM current_findings") == [("merge-with-space",)]
    assert query(database, "SELECT rule, reason, until FROM accepted_findings") == [
        ("vocab-holes", "Frozen.", None)
    ]
    assert changes(scan(database, outcome("acme/a", MERGE, HOLES))) == (0, 0, 0, 1)
    details = tokmend.Database(database_url).show("acme/a")
    assert [each.first_scan for each in details.findings] == [1, 1]
    assert [(each["scan"], each["reason"]) for each in details.decisions] == [
        (2, "Frozen."),
        (3, None),
    ]


def test_an_accepted_finding_is_not_new_and_can_be_mended(database):
    scan(database, outcome("acme/a"))
    assert changes(scan(database, outcome("acme/a", HOLES, acceptances=(FROZEN,)))) == (0, 0, 1, 0)
    assert changes(scan(database, outcome("acme/a", acceptances=(FROZEN,)))) == (0, 1, 0, 0)
    assert prune_scans(database, 1) == 2


def test_the_last_day_ends_an_acceptance_even_in_a_repo_that_was_not_reached(database, monkeypatch):
    short = Acceptance(reason="Today.", rules=FROZEN.rules, until=today())
    scan(
        database,
        outcome("acme/a", HOLES, acceptances=(short,)),
        outcome("acme/b", HOLES, acceptances=(short, FROZEN)),
    )
    assert scan(database).returned == 0
    tomorrow = tokmend.store.recording.now() + timedelta(days=1)
    monkeypatch.setattr(tokmend.store.recording, "now", lambda: tomorrow)
    assert scan(database).returned == 1
    assert query(database, "SELECT repo FROM current_findings") == [("acme/a",)]


def test_findings_under_an_excluded_path_are_accepted(database):
    copy = finding(file="checkpoint-9/tokenizer.json")
    scan(database, outcome("acme/a", HOLES, copy))
    excluded = (Acceptance(reason="Excluded.", paths=("checkpoint-*",)),)
    assert changes(scan(database, outcome("acme/a", HOLES, acceptances=excluded))) == (0, 0, 1, 0)


@pytest.mark.parametrize(
    ("pattern", "excluded"),
    [
        ("checkpoint-*", ["Checkpoint-1", "runs/checkpoint-2/tokenizer"]),
        ("**/checkpoint-*/", ["Checkpoint-1", "runs/checkpoint-2/tokenizer"]),
        ("./runs/*", ["runs", "runs/checkpoint-2/tokenizer"]),
        (" runs\\checkpoint-2 ", ["runs/checkpoint-2/tokenizer"]),
        ("run", []),
        ("", []),
    ],
)
def test_path_patterns(pattern, excluded):
    folders = ["", "Checkpoint-1", "runs", "runs/checkpoint-2/tokenizer"]
    assert [folder for folder in folders if is_excluded(folder, [pattern])] == excluded


def test_repos_leave_the_counts_come_back_and_can_be_forgotten(database, database_url):
    names = ["acme/kept", "acme/gone", "acme/scratch", "acme/declined"]
    scan(database, *(outcome(name, MERGE) for name in names))
    add_pull(database, "acme/declined", "declined", 1, "merge-with-space")
    recorder = ScanRecorder.start(database, "acme")
    recorder.record([outcome("acme/kept", status=None), outcome("acme/typo", status="not-found")])
    assert recorder.mark_missing("acme", lambda name: name != "acme/scratch") == 2
    assert recorder.mark_excluded(lambda name: name == "acme/scratch") == 1
    assert recorder.finish(complete=True).resolved == 0
    db = tokmend.Database(database_url)
    assert [each.repo for each in db.findings()] == ["acme/kept"]
    assert {status: n for status, n in db.coverage().items() if n} == {"checked": 1, "not-found": 1}
    assert (db.show("gone").left_out, len(db.show("gone").findings)) == ("gone", 1)

    assert scan(database, outcome("acme/scratch", status=None)).new == 0
    assert prune_repos(database) == 0
    recorder = ScanRecorder.start(database, "acme")
    recorder.mark_missing("acme", lambda name: name in ("acme/gone", "acme/declined"))
    assert [prune_repos(database), prune_repos(database)] == [2, 0]
    assert sorted(query(database, "SELECT repo, left_out FROM coverage")) == [
        ("acme/declined", "forgotten"),
        ("acme/kept", None),
        ("acme/scratch", None),
        ("acme/typo", None),
    ]
    assert query(database, "SELECT repo, state FROM pull_requests") == [
        ("acme/declined", "declined")
    ]
    assert len(db.findings()) == 2


def test_the_running_totals_follow_random_histories(database):
    chance = random.Random(5)
    kinds = [MERGE, HOLES, NOTE, finding(file="b/tokenizer.json", fix="unsafe", recommended=True)]
    for _ in range(15):
        recorder = ScanRecorder.start(database, "acme")
        recorder.record(
            [
                outcome(
                    f"acme/m{number}",
                    *chance.sample(kinds, chance.randrange(5)),
                    status=chance.choice(["checked", "checked", None, "error", "not-found"]),
                    downloads=chance.choice([None, 3, 500]),
                    hub_id=chance.choice([None, f"id{number}", f"id{chance.randrange(8)}"]),
                    acceptances=chance.choice([(), (), (FROZEN,)]),
                )
                for number in chance.sample(range(8), 6)
            ]
        )
        recorder.mark_excluded(lambda _: chance.random() < 0.3)
        recorder.mark_missing("acme", lambda _: chance.random() < 0.5)
        recorder.finish(complete=True)
        if chance.random() < 0.2:
            prune_repos(database)
        with database.read() as connection:
            kept = group_findings(connection, FindingFilter(), "rule")
            assert kept == group_findings(connection, FindingFilter(owners=("acme",)), "rule")
        assert sorted(query(database, "SELECT rule, findings, repos FROM rule_summary")) == sorted(
            (group["rule"], group["findings"], group["repos"]) for group in kept
        )
