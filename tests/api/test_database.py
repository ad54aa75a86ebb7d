"""`tokmend.Database`."""

from datetime import date
from pathlib import Path

import pytest

import tokmend
from tests.schedule.support import ALLOWING, FIXABLE, configure
from tests.store.databases import database, database_url  # noqa: F401
from tests.store.estate import fill

# ruff: noqa: F811


@pytest.fixture
def db(database, database_url):
    fill(database)
    return tokmend.Database(database_url)


def test_findings_are_typed_and_take_one_value_or_several(db):
    [first, *_] = errors = db.findings(severity="error")
    assert (len(errors), first.repo, first.evidence[0].expected) == (3, "acme/base", (1, 9, 2))
    assert isinstance(first, tokmend.StoredFinding)
    assert first.severity is tokmend.Severity.ERROR
    assert len(db.findings(severity=[tokmend.Severity.NOTE, "Warning"], owner="acme,other")) == 2
    assert [each.repo for each in db.iter_findings(new_since=1)] == ["Other/Popular"]
    assert len(db.findings(new_since=date(2001, 1, 1), limit=4)) == 4
    assert db.findings(group_by="owner")[0]["findings"] == 4
    assert db.coverage(repo="gated")["denied"] == 1


def test_show_sql_report_and_prune(db, tmp_path):
    with db:
        assert db.show("partly").skipped[0].rule == "vocab-holes"
        query = "SELECT repo FROM current_findings WHERE downloads > :least"
        assert db.sql(query, {"least": 100}) == [{"repo": "Other/Popular"}]
        assert db.report().startswith("# 3 of 9 repos")
        page = tmp_path / "page.html"
        assert db.report(output=page) == page.read_text()
        assert page.read_text().startswith("<!doctype html>")
        assert db.prune(keep_scans=1).scans == 1


def test_errors_name_keywords(db):
    with pytest.raises(tokmend.TokmendError, match="name another with `db`"):
        tokmend.Database(Path("absent.db"))
    with pytest.raises(tokmend.TokmendError, match="`params`"):
        db.sql("SELECT :a")
    with pytest.raises(tokmend.TokmendError, match="at least 1"):
        db.prune(keep_scans=0)
    with pytest.raises(tokmend.TokmendError, match="Did you mean 'declined'"):
        db.findings(standing="declind")
    with pytest.raises(TypeError, match="severty"):
        db.findings(severty="error")


@pytest.mark.slow
def test_run_returns_what_it_did(hub):
    hub.add_repo("acme/broken", FIXABLE)
    configure(ALLOWING)
    result = tokmend.run(db=Path("own.db"))
    assert (result.status, result.submit, result.scan.severities["error"]) == ("finished", False, 1)
    assert [Path(report).name for report in result.reports] == ["own-report.html"]
    assert [each.repo for each in tokmend.Database("own.db").findings(severity="error")] == [
        "acme/broken"
    ]
