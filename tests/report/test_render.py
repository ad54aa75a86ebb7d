import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from tests.store.databases import database, database_url  # noqa: F401
from tests.store.estate import MERGE, fill, fill_hostile, finding, outcome, scan
from tokmend.cli.app import app
from tokmend.core.errors import TokmendError
from tokmend.core.evidence import evidence_lines
from tokmend.core.findings import NOT_INSTALLED, Evidence, Skipped
from tokmend.report import charts, wording
from tokmend.report.render import REPORT_FORMATS, render_report
from tokmend.rules.registry import all_rules
from tokmend.store.database import open_database
from tokmend.store.filters import FindingFilter, Since
from tokmend.store.pruning import prune_scans
from tokmend.store.recording import ScanRecorder

# ruff: noqa: F811


def test_json_holds_the_whole_picture(database):
    fill(database)
    report = json.loads(render_report(database, "json"))
    counts = {"repos": 9, "findings": 5, "errors": 3, "new": 1, "resolved": 1}
    assert report["summary"].items() >= counts.items()
    assert [cause["origin"] for cause in report["causes"]][:2] == ["acme/base", "Other/Popular"]
    assert [(s["errors"], s["warnings"], s["notes"]) for s in report["scans"]] == [(3, 1, 1)] * 2
    named = {
        name: [row["repo"] for row in report[name]]
        for name in ("new", "resolved", "not_checked", "drift", "pull_requests")
    }
    assert named == {
        "new": ["Other/Popular"],
        "resolved": ["acme/mended"],
        "not_checked": ["acme/gated"],
        "drift": ["acme/drifted"],
        "pull_requests": ["acme/mended", "acme/base"],
    }
    assert len(list(csv.DictReader(io.StringIO(render_report(database, "csv"))))) == 5


def test_the_trend_outlasts_pruning(database):
    for broken in ("ab", "abc", "c", "cd"):
        scan(database, *(outcome(f"acme/{name}", *[MERGE] * (name in broken)) for name in "abcd"))
    for keep, errors in ((4, [2, 3, 1, 2]), (2, [1, 2]), (1, [2])):
        prune_scans(database, keep)
        assert [s["errors"] for s in json.loads(render_report(database, "json"))["scans"]] == errors


@pytest.mark.slow
@pytest.mark.parametrize("format", REPORT_FORMATS)
def test_a_report_for_one_owner_names_no_other(database, format):
    fill(database)
    text = render_report(database, format, FindingFilter(owners=("other",)), Since(scan=0))
    assert "Other/Popular" in text
    assert "acme" not in text


def test_nothing_checked_is_not_called_clean(database):
    assert "No repos have been scanned" in render_report(database, "html")
    scan(database, outcome("acme/a", status="denied"))
    for format in ("html", "markdown"):
        assert "No tokenizer was checked in 1 repo" in render_report(database, format)


def test_a_repo_with_skipped_rules_is_not_called_clean(database):
    fill(database)
    page = render_report(database, "html")
    assert "<b>2</b> clean" in page
    assert "<b>1</b> partly checked" in page


def test_markdown_leads_with_what_to_fix_first(database):
    fill(database)
    text = render_report(database, "markdown")
    assert text.startswith("# 3 of 9 repos have tokenizer errors\n")
    assert (
        "1. **error** `merge-with-space` in [acme/base](https://huggingface.co/acme/base)" in text
    )
    assert "Inherited from acme/base by 2 repos" in text
    assert "| denied | it is gated |" in text


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_a_note_steers_nobody_to_an_unsafe_fix(database, format):
    note = finding("added-token-not-in-vocab", "note", "unsafe")
    scan(database, *(outcome(f"acme/{name}", note, base_model="acme/a") for name in "ab"))
    text = render_report(database, format)
    assert note.rule in text and "--unsafe" not in text


def test_a_repos_text_is_not_markdown(database):
    fill_hostile(database)
    text = render_report(database, "markdown")
    assert text.replace("\n", "").isprintable()
    blocks = MarkdownIt().enable("table").parse(text)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    assert not {token.type for token in tokens} & {"html_inline", "html_block", "image"}
    targets = [token.attrs["href"] for token in tokens if token.type == "link_open"]
    assert all(target.startswith("https://huggingface.co/acme/") for target in targets)
    assert any(token.type == "text" and "alert(1)>|`[a]" in token.content for token in tokens)


def test_links_follow_the_endpoint_without_its_login(database, monkeypatch):
    fill(database)
    monkeypatch.setenv("HF_ENDPOINT", "http://me:s3cret@127.0.0.1:8080/hub/")
    page = render_report(database, "html")
    assert 'href="http://127.0.0.1:8080/hub/acme/base/blob/r1/tokenizer.json"' in page
    assert "s3cret" not in page


def test_the_command_writes_a_file_by_its_extension_but_never_over_the_database(tmp_path):
    path = str(tmp_path / "tokmend.db")
    with open_database(path) as database:
        fill(database)

    def report(*arguments):
        return CliRunner().invoke(app, ["report", "--db", path, *arguments], catch_exceptions=False)

    assert report("--output", str(tmp_path / "new" / "r.HTML")).stdout == ""
    assert (tmp_path / "new" / "r.HTML").read_text().startswith("<!doctype html>")
    with pytest.raises(TokmendError, match="is the database"):
        report("--output", path)
    assert "5 new and 1 resolved since scan 0" in report("--since", "0").stdout


@pytest.mark.parametrize(
    ("actual", "expected", "parts"),
    [
        ((1, 7, 8, 2), (1, 9, 2), ("[1, ", "7, 8", ", 2]")),
        ((5,), (0, 5, 2), ("[", "5", "]")),
        ((1, 1), (1, 1, 1), ("[1, 1", "", "]")),
        ((), (1,), ("[", "", "]")),
        ((*[0] * 50, 9), (0,) * 51, ("[…, 0, 0, 0, 0, 0, 0, ", "9", "]")),
        ((9, *[0] * 50), (0,) * 51, ("[", "9", f", {'0, ' * 23}… 51 ids]")),
    ],
)
def test_evidence_marks_where_the_ids_differ(actual, expected, parts):
    assert evidence_lines(Evidence("t", actual, expected))[1] == ("gets", *parts)


def test_evidence_of_a_failed_loader_and_of_long_texts():
    [failed] = evidence_lines(Evidence("", "no such class", loader="transformers==5.0"))
    assert failed[1] == 'transformers==5.0 fails: "no such class"'
    _, gets, wants = evidence_lines(Evidence("t", "x" * 500 + "A", "x" * 500 + "B"))
    assert (gets[1], wants[1]) == (f'"…{"x" * 40}A"', f'"…{"x" * 40}B"')


def test_every_rule_can_say_who_is_hurt():
    assert [name for name in all_rules() if not wording.rule_harm(name)] == []
    assert wording.rule_harm("of-another-release") == ""


def test_large_numbers_are_short():
    numbers = (0, 999, 1000, 1250_000, 999_999, 45_600_000)
    assert list(map(wording.compact, numbers)) == ["0", "999", "1K", "1.2M", "1M", "46M"]


def test_a_long_history_fits_the_chart_and_ends_at_the_last_scan():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    scans = [
        {"scan": n, "started_at": start + timedelta(n), "errors": n, "warnings": 7, "notes": 0}
        for n in range(1, 366)
    ]
    trend = charts.trend(scans)
    assert len(trend.columns) <= 30
    assert trend.columns[-1].scan["scan"] == 365
    assert [value for value, _ in trend.grid] == [0, 100, 200, 300, 400]


@pytest.mark.parametrize("format", ["html", "markdown", "json"])
def test_a_report_says_when_the_real_loaders_did_not_run(database, format):
    def report_after(loaders, **fields):
        recorder = ScanRecorder.start(database, "acme", loaders)
        recorder.record([outcome("acme/a", **fields)])
        recorder.finish(complete=True)
        return render_report(database, format)

    assert "real loaders" not in report_after(["transformers==4.57.6"])
    assert "ran no real loaders" in report_after([])
    skipped = (Skipped("runtime-failure", "", f"not checked on x: {NOT_INSTALLED}"),)
    assert "so they have not checked 1 repo" in report_after([], skipped=skipped)
