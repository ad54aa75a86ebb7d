import random

import pytest
from sqlalchemy import event

from tests.store.databases import database, database_url  # noqa: F401
from tests.store.estate import (
    HOLES,
    HOSTILE,
    MERGE,
    fill_hostile,
    finding,
    identity,
    outcome,
    query,
    scan,
    stored,
)
from tokmend.core.findings import Skipped, Status
from tokmend.core.loaders import Runtime
from tokmend.core.options import LintOptions
from tokmend.core.repos import KnownRepo
from tokmend.lint.selection import extra_inputs, unselected
from tokmend.loaders.specs import DEFAULT, NAMED_SETS
from tokmend.store.filters import Since
from tokmend.store.pruning import prune_scans
from tokmend.store.recording import ScanRecorder

# ruff: noqa: F811


def test_a_finding_keeps_its_dates_until_it_is_resolved_and_returns_as_new(database):
    first = scan(database, outcome("acme/a", MERGE, HOLES))
    assert (first.new, first.resolved, first.severities["error"], first.repos) == (2, 0, 1, 1)
    born = stored(database)[0]
    assert (born.evidence, born.runtimes) == (MERGE.evidence, MERGE.runtimes)

    reworded = finding("merge-with-space", "error", pointer=MERGE.pointer, message="other words")
    second = scan(database, outcome("acme/a", reworded, revision="r2"))
    assert (second.new, second.resolved) == (0, 1)
    [kept] = stored(database)
    assert (kept.message, kept.first_seen_at) == ("other words", born.first_seen_at)
    [gone] = stored(database, resolved_since=Since(scan=0))
    assert (gone.rule, gone.resolved_scan) == ("vocab-holes", 2)
    assert gone.resolved_at > gone.first_seen_at

    assert scan(database, outcome("acme/a", reworded, HOLES)).new == 1
    assert [one.first_scan for one in stored(database)] == [1, 3]


@pytest.mark.parametrize("status", ["error", "denied", "too-large"])
def test_a_failed_rescan_keeps_the_verdict_and_asks_for_another_attempt(database, status):
    scan(database, outcome("Acme/A", MERGE, fingerprint="f", manifest=b"m", downloads=5))
    failed = outcome("acme/a", status=status, reason="why", fingerprint="g", manifest=b"n")
    summary = scan(database, failed)
    assert (summary.resolved, summary.not_checked) == (0, 1)
    assert [(f.repo, f.status, f.downloads) for f in stored(database)] == [("Acme/A", status, 5)]
    known = ScanRecorder.start(database, "x").known(["ACME/a", "acme/unknown"])
    assert known == {"acme/a": KnownRepo("r1", "f", b"m", settled=False)}


def test_only_a_rule_that_ran_on_a_folder_resolves_its_findings(database):
    nested = finding(file="sub/tokenizer.json")
    scan(database, outcome("acme/a", MERGE, HOLES, nested))
    scan(
        database,
        outcome(
            "acme/a",
            unselected=("merge-with-space",),
            skipped=(Skipped("vocab-holes", "", "unreadable"),),
            tokenizers=(identity(folder="sub"),),
        ),
    )
    assert [(f.rule, f.file) for f in stored(database)] == [
        ("merge-with-space", "tokenizer.json"),
        ("vocab-holes", "tokenizer.json"),
    ]


def test_a_scan_without_loaders_resolves_nothing_that_needs_them(database):
    # It names no loader, since no release in the run showed it.
    scan(database, outcome("acme/a", finding("class-rebuilds-pipeline")))
    assert scan(database, outcome("acme/a", unselected=unselected(LintOptions()))).resolved == 0


def test_a_default_loader_resolves_what_it_showed_before_its_pin_moved(database, monkeypatch):
    def scan_with(default, spec, *findings):
        monkeypatch.setitem(NAMED_SETS, DEFAULT, (default,))
        runtime = Runtime(spec=spec, library="transformers", version=(5, 0, 0))
        inputs = extra_inputs(LintOptions(runtimes=(runtime,)))
        return scan(database, outcome("acme/a", *findings, inputs=inputs)).resolved

    named, old, new = (f"transformers==5.{minor}.0" for minor in (1, 2, 3))
    scan_with(old, named, finding("runtime-load-failure", pointer="/a", runtimes=(named,)))
    assert scan_with(old, old, finding("runtime-load-failure", pointer="/b", runtimes=(old,))) == 0
    assert (
        scan_with(new, named, finding("runtime-load-failure", pointer="/a", runtimes=(named,))) == 0
    )
    assert scan_with(new, new) == 1
    assert [each.runtimes for each in stored(database)] == [(named,)]


@pytest.mark.parametrize("clue", [{"hub_id": "1"}, {"former_name": "ACME/old"}])
def test_a_rename_keeps_the_row_and_its_history(database, clue):
    scan(database, outcome("acme/old", MERGE, hub_id="1"))
    summary = scan(database, outcome("neo/New", MERGE, **clue))
    assert (summary.new, summary.resolved) == (0, 0)
    assert query(database, "SELECT id, name, owner, former_name FROM repos") == [
        (1, "neo/New", "neo", "acme/old")
    ]
    assert query(database, "SELECT name FROM repo_history ORDER BY id") == [
        ("acme/old",),
        ("neo/New",),
    ]


@pytest.mark.parametrize("together", [True, False])
def test_two_repos_can_swap_names(database, together):
    scan(database, outcome("acme/a", MERGE, hub_id="1"), outcome("acme/b", HOLES, hub_id="2"))
    swapped = [outcome("acme/b", MERGE, hub_id="1"), outcome("acme/a", HOLES, hub_id="2")]
    for batch in [swapped] if together else [swapped[:1], swapped[1:]]:
        scan(database, *batch)
    assert [(f.repo, f.first_scan, f.status) for f in stored(database)] == [
        ("acme/b", 1, "checked"),
        ("acme/a", 1, "checked"),
    ]


def test_a_pinned_revision_is_a_row_of_its_own_and_never_goes_missing(database):
    pinned = outcome("acme/a@v1", MERGE, hub_id="1")
    scan(database, outcome("acme/a", hub_id="1"), pinned, outcome("acme/b", HOLES), outcome("z/z"))
    recorder = ScanRecorder.start(database, "acme")
    recorder.record([outcome("acme/a", hub_id="1", status=None)])
    assert recorder.mark_missing("ACME") == 1
    assert recorder.mark_missing("acme") == 0
    assert [finding.repo for finding in stored(database)] == ["acme/a@v1"]
    gone = "SELECT repo, status FROM coverage WHERE left_out = 'gone'"
    assert query(database, gone) == [("acme/b", "not-found")]


def test_an_unfinished_scan_resumes_with_its_checkpoint_and_counts(database):
    first = ScanRecorder.start(database, "acme")
    first.record([outcome("acme/a", MERGE)], checkpoint="page 2")
    first.record([])
    assert not first.finish(complete=False).complete
    assert ScanRecorder.start(database, "other").scan_id != first.scan_id

    resumed = ScanRecorder.start(database, "acme")
    assert (resumed.scan_id, resumed.checkpoint) == (first.scan_id, "page 2")
    resumed.record([outcome("acme/b")])
    assert resumed.mark_missing("acme") == 0
    assert resumed.finish(complete=True).statuses[Status.CHECKED] == 2
    assert ScanRecorder.start(database, "acme").checkpoint is None


def test_overlapping_runs_do_not_mark_each_others_repos_missing(database):
    slow, quick = ScanRecorder.start(database, "acme"), ScanRecorder.start(database, "acme")
    slow.record([outcome("acme/a")])
    quick.finish(complete=True)
    ScanRecorder.start(database, "acme")
    assert slow.mark_missing("acme") == 0


def test_unchanged_repos_cost_a_few_statements_and_update_only_the_listing(database):
    names = [f"acme/m{number}" for number in range(400)]
    scan(database, *(outcome(name, HOLES, downloads=1) for name in names))
    recorder, statements = ScanRecorder.start(database, "acme"), []
    event.listen(database.engine, "before_execute", lambda *call: statements.append(call[1]))
    recorder.record([outcome(name, status=None, downloads=2) for name in names])
    assert len(statements) <= 12
    summary = recorder.finish(complete=True)
    assert (summary.unchanged, summary.severities["warning"], summary.new) == (400, 400, 0)
    assert query(database, "SELECT DISTINCT downloads FROM current_findings") == [(2,)]
    assert query(database, "SELECT count(*) FROM repo_history") == [(400,)]


def test_any_text_or_number_from_a_repo_is_stored_and_matched_again(database):
    fill_hostile(database)
    fill_hostile(database)
    evil = stored(database)[0]
    assert (evil.first_scan, evil.count) == (1, 2**63 - 1)
    assert evil.message == HOSTILE.replace("\0\ud800", "\\u0000\\ud800")
    assert (evil.evidence[0].text, evil.evidence[1].actual) == (HOSTILE, (10**30,))


def test_pruning_keeps_current_findings_and_unfinished_scans(database):
    scan(database, outcome("acme/a", MERGE, HOLES, tokenizers=(identity("old"),)))
    ScanRecorder.start(database, "long").record([outcome("long/one")], checkpoint="here")
    scan(database, outcome("acme/a", MERGE, tokenizers=(identity("new"),)))
    scan(database, outcome("acme/a", status=None))
    assert prune_scans(database, 10) == 0
    assert prune_scans(database, 1) == 2
    assert query(database, "SELECT rule, first_scan FROM findings") == [("merge-with-space", 1)]
    assert query(database, "SELECT content_id FROM tokenizers") == [("new",)]
    assert ScanRecorder.start(database, "long").checkpoint == "here"
    assert scan(database).scan_id == 5


def test_random_histories_leave_each_repos_latest_verdict(database):
    chance = random.Random(7)
    pool = [finding(f"rule-{number % 3}", pointer=f"/{number % 4}") for number in range(14)]
    names, truth = {str(number): f"acme/m{number}" for number in range(6)}, {}
    scan(database, *(outcome(name, hub_id=key) for key, name in names.items()))
    for step in range(25):
        batch = []
        for key in chance.choices(list(names), k=5):
            if chance.random() < 0.2:
                names[key] = f"acme/renamed{step}-{len(batch)}"
            status = chance.choice(["checked", "checked", "error", None])
            found = chance.sample(pool, chance.randrange(5)) if status == "checked" else []
            if status == "checked":
                truth[key] = found
            name = chance.choice([str.upper, str.lower])(names[key])
            batch.append(outcome(name, *found, status=status, hub_id=key))
        scan(database, *batch)
        assert sorted((f.repo.lower(), f.rule, f.pointer) for f in stored(database)) == sorted(
            (names[key], f.rule, f.pointer) for key, found in truth.items() for f in found
        )
