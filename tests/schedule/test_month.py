"""A month of weekly runs, the first by release 0.1.0, in which every output gives the same counts.

month-0.1.0.sql is what `tokmend run` of that release stored about the repos of `set_up`.
"""

import csv
import io
import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

import tokmend
from tests.crawl.support import fine_tune
from tests.schedule.support import CLEAN, FIXABLE, configure, invoke, run, sql
from tokmend.core.acceptance import today
from tokmend.core.text import counted
from tokmend.lint import selection

BROKEN = ["base", "tuned", "legacy-1", "legacy-2", "doomed", "scratch", "stubborn"]
SETTINGS = """
[scan]
targets = ["acme"]
exclude = {exclude}
[lint]
select = ["invalid-json"]
[publish]
allow = ["acme"]
deny = ["acme/runs", "acme/legacy-*", "acme/scratch", "acme/doomed"]
[run]
submit = true
[teams]
old = ["acme/legacy-*"]
"""
ACCEPTING = f"""
[[lint.repo-ignores]]
repos = ["acme/legacy-1"]
reason = "Frozen for a paper."
[[lint.repo-ignores]]
repos = ["acme/legacy-2"]
rules = ["invalid-json"]
reason = "Replaced next week."
until = {today() + timedelta(days=10)}
"""


def set_up(hub):
    for number, name in enumerate(BROKEN):
        hub.add_repo(f"acme/{name}", fine_tune(number, FIXABLE), downloads=100 - number)
    hub.add_repo("acme/sound", CLEAN)
    folders = ("checkpoint-1", "checkpoint-2", "checkpoint-3")
    hub.add_repo("acme/runs", {f"{d}/{n}": text for d in folders for n, text in FIXABLE.items()})


def report(format):
    return invoke("report", "--format", format).stdout


def count(view, condition="1 = 1"):
    return sql(f"SELECT count(*) AS n FROM {view} WHERE {condition}")[0]["n"]


def week(**expected):
    """Run, and hold the summary, SQL and each report to the expected counts."""
    code, summary = run("--exit-zero")
    assert code == 0, summary
    scan, errors = summary["scan"], expected["errors"]
    expected = {"new": 0, "resolved": 0, "accepted": 0, "returned": 0} | expected
    counted_by_run = scan | {"errors": scan["findings"]["error"], "repos": scan["repos"]["checked"]}
    document = json.loads(report("json"))
    for counts in (counted_by_run, document["summary"]):
        assert {name: counts[name] for name in expected} == expected
    assert {
        "errors": count("current_findings"),
        "accepted": count("accepted_findings"),
        "new": count("current_findings", f"first_scan = {scan['id']}"),
        "resolved": count("resolved_findings", f"resolved_scan = {scan['id']}"),
        "repos": count("coverage", "left_out IS NULL"),
    }.items() <= expected.items()
    assert {
        sql("SELECT sum(findings) AS n FROM rule_summary")[0]["n"],
        sum(rule["findings"] for rule in document["rules"]),
        sum(cause["findings"] for cause in document["causes"]),
        document["scans"][-1]["errors"],
        len(document["findings"]),
        len(list(csv.DictReader(io.StringIO(report("csv"))))),
    } == {errors}
    affected = {finding["repo"] for finding in document["findings"]}
    assert set(summary["repos"]["scan"]["errors"]) == affected
    markdown, page = report("markdown"), Path("tokmend-report.html").read_text()
    assert f": {counted(errors, 'error')}, 0 warnings" in markdown
    assert f"{counted(errors, 'finding')} from" in page
    for text in (markdown, page):
        assert f"{len(affected)} of {expected['repos']} repos have tokenizer errors" in text
        assert re.search(rf"\b{expected['new']} new(,| and) {expected['resolved']} resolved", text)
        assert (f"{expected['accepted']} accepted finding" in text) == bool(expected["accepted"])
    return summary


def standings():
    rows = sql("SELECT repo, coalesce(gate, standing) AS standing FROM current_findings")
    return {row["repo"].removeprefix("acme/"): row["standing"] for row in rows}


@pytest.mark.slow
def test_every_output_agrees_for_a_month(hub, token, webhook, monkeypatch):
    set_up(hub)
    with closing(sqlite3.connect("tokmend.db")) as connection:
        connection.executescript(Path(__file__).with_name("month-0.1.0.sql").read_text())
    assert len(tokmend.Database().findings(fix="recommended")) == 10

    # Week 2: the upgrade finds nothing new, and two findings are accepted.
    configure(SETTINGS.format(exclude=[]) + ACCEPTING)
    summary = week(repos=9, errors=8, accepted=2)
    opened = ["acme/base", "acme/tuned", "acme/stubborn"]
    assert summary["repos"]["pull_requests"]["opened"] == opened
    assert summary["repos"]["held_by"]["denied"] == ["acme/doomed", "acme/scratch", "acme/runs"]
    assert "tokenizer.json in 3 folders" in invoke("findings").stdout
    assert "Frozen for a paper." in invoke("findings", "--accepted", "--team", "old").stdout

    # Week 3: a merge, a merge that is undone, a decline, a deletion and an exclusion.
    hub.merge("acme/base", 1)
    hub.merge("acme/tuned", 1)
    hub.push("acme/tuned", {"tokenizer.json": FIXABLE["tokenizer.json"]})
    hub.close("acme/stubborn", 1, "Why does a BOM matter, <!channel>?")
    hub.delete("acme/doomed")
    configure(SETTINGS.format(exclude=["scratch"]) + ACCEPTING)
    summary = week(repos=7, errors=5, accepted=2, resolved=1)
    assert summary["repos"]["scan"]["gone"] == ["acme/doomed"]
    assert "Why does a BOM matter" in summary["replies"][0]["text"]
    assert "`Why does a BOM matter, &lt;!channel&gt;?`" in webhook.texts[-1]

    # Week 4: one acceptance has run out, and a new repo is broken.
    monkeypatch.setattr(selection, "today", lambda: today() + timedelta(days=14))
    hub.add_repo("acme/fresh", FIXABLE)
    summary = week(repos=8, errors=7, accepted=1, returned=1, new=1)
    assert (summary["repos"]["scan"]["returned"], summary["replies"]) == (["acme/legacy-2"], [])
    assert re.search("No longer accepted: error .*acme/legacy-2", webhook.texts[-1])
    assert "Reply" not in webhook.texts[-1]
    assert standings() == {
        "tuned": "merged-not-effective",
        "stubborn": "declined",
        "fresh": "open",
        "legacy-2": "denied",
        "runs": "denied",
    }
    history = invoke("show", "legacy-2").stdout
    assert Counter(re.findall("found|accepted|returned|resolved", history)) == Counter(
        ["found", "accepted", "returned"]
    )

    # Week 5: the checkpoints are excluded, and what has left is forgotten.
    settings = SETTINGS.replace("[lint]", '[lint]\nexclude-paths = ["checkpoint-[12]"]')
    configure(settings.format(exclude=["scratch"]) + ACCEPTING)
    assert "Forgot 2 repos." in invoke("prune", "--gone").stdout
    assert week(repos=8, errors=5, accepted=3)["webhook"] == "nothing-new"


@pytest.mark.slow
def test_an_owners_name_is_enough_for_a_report_and_a_preview(hub, token):
    set_up(hub)
    result = invoke("run", "acme")
    assert "(first scan)" in result.stdout and " new" not in result.stdout
    assert "  would-open: acme/base, acme/tuned" in result.stdout
    assert f"and {len(hub.log)} requests" in result.stdout
    assert "ready to open" in Path("tokmend-report.html").read_text()
    assert "No owner may get pull requests" in invoke("run", "acme", "--submit").stderr
    assert not hub.writes
