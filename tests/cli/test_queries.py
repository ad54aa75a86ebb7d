"""`findings`, `show` and `sql`."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.store.databases import database, database_url  # noqa: F401
from tests.store.estate import MERGE, fill, fill_hostile, outcome, query, scan
from tests.support import FOUNDING, read_tree
from tokmend.cli.app import app
from tokmend.core.errors import TokmendError
from tokmend.store.database import open_database

# ruff: noqa: F811

FAMILY = ["acme/base", "acme/tuned", "acme/tuned_2"]


@pytest.fixture
def run(database, database_url):
    fill(database)

    def invoke(*arguments, stdin=None):
        command = [*arguments, "--db", database_url]
        result = CliRunner().invoke(app, command, input=stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return invoke


@pytest.fixture
def rows(run):
    return lambda *arguments, **more: json.loads(run(*arguments, "--format", "json", **more).stdout)


def test_findings_have_the_shape_of_checks_with_a_repo(rows):
    assert (
        rows("findings")[0].items()
        >= {
            "repo": "acme/base",
            "rule": "merge-with-space",
            "severity": "error",
            "file": "tokenizer.json",
            "pointer": "/model/merges/0",
            "message": "about merge-with-space",
            "fix": "safe",
            "runtimes": ["transformers==4.57.6"],
            "evidence": [
                {"text": "a b", "actual": [1, 7, 8, 2], "expected": [1, 9, 2], "loader": None}
                | {"observed": False}
            ],
        }.items()
    )


@pytest.mark.slow
def test_filters_and_orders(rows):
    everything = [*FAMILY, "Other/Popular", "acme/tuned_2"]
    for flags, expected in {
        "": everything,
        "--owner OTHER": ["Other/Popular"],
        "--owner https://huggingface.co/other,acme": everything,
        "--repo ACME/Base": ["acme/base"],
        "--repo https://huggingface.co/acme/base/blob/main/tokenizer.json": ["acme/base"],
        "--repo acme/tuned* --severity error": FAMILY[1:],
        "--repo acme/tune_*": [],
        "--repo popular --repo b?se": ["acme/base", "Other/Popular"],
        "--rule Merge_With_Space": FAMILY,
        "--severity WARNING,note": everything[3:],
        "--fix safe": FAMILY,
        "--fix none": ["acme/tuned_2"],
        "--fixable": everything[:4],
        "--runtime transformers": FAMILY,
        "--runtime Transformers==4.57.6": FAMILY,
        "--runtime transformers==4.5": [],
        "--tokenizer c0f --severity error": FAMILY,
        "--new-since last": ["Other/Popular"],
        "--new-since 1": ["Other/Popular"],
        "--new-since 2": [],
        "--new-since 7d": everything,
        "--new-since 2999-01-01": [],
        "--resolved-since 2001-01-01T10:00+02:00": ["acme/mended"],
        "--resolved-since last": ["acme/mended"],
        "--resolved-since 2": [],
        "--sort downloads --limit 2": ["Other/Popular", "acme/base"],
        "--sort newest --limit 1": ["Other/Popular"],
    }.items():
        assert [row["repo"] for row in rows("findings", *flags.split())] == expected, flags


def test_groups_count_a_repos_downloads_once(rows):
    def groups(by, *columns):
        return [tuple(row[name] for name in columns) for row in rows("findings", "--group-by", by)]

    assert groups("rule", "rule", "repos", "downloads", "safe_fixes") == [
        ("merge-with-space", 3, 150, 3),
        ("vocab-holes", 1, 9000, 0),
        ("added-token-not-in-vocab", 1, 0, 0),
    ]
    assert groups("repo", "repo", "errors", "notes")[2] == ("acme/tuned_2", 1, 1)
    assert groups("owner", "owner", "repos", "findings") == [("acme", 3, 4), ("Other", 1, 1)]
    assert groups("tokenizer", "tokenizer", "repos", "downloads") == [
        ("c0ffee", 3, 150),
        (None, 1, 9000),
    ]
    assert groups("cause", "origin", "repo_names")[0] == ("acme/base", FAMILY)


def test_wrong_use_names_the_cause(run):
    for command, cause in {
        "findings --severity eror": "Did you mean 'error'",
        "findings --rule nonsense": "unknown rule 'nonsense'",
        "findings --format xml": "unknown format",
        "findings --group-by colour": "unknown grouping",
        "findings --sort size": "unknown order",
        "findings --new-since 01/02/2026": "not a scan or a time",
        "findings --new-since 9": "the latest is 2",
        "show acme/absent": "not in the database",
        "show acme": "is an owner",
        "show acme/*": "not an owner or a repo",
        "sql ;": "empty",
        "sql SELECT(:a)": "a value for :a; give it with --param",
        "sql SELECT(1) -p a=1": "no parameter :a",
        "sql SELECT(nothing)": "the query failed",
    }.items():
        with pytest.raises(TokmendError, match=cause):
            run(*command.split())


def test_an_empty_list_does_not_pass_for_clean(run):
    assert "1 repo could not be checked" in run("findings", "--repo", "acme/gated").stderr
    assert "no scanned repo matches" in run("findings", "--owner", "acne").stderr
    assert run("findings", "--owner", "other").stderr == ""


def test_a_scans_new_findings(rows):
    assert [one["repo"] for one in rows("findings", "--new-since", "1")] == ["Other/Popular"]


def test_show_gives_evidence_history_and_pull_requests(run, rows):
    page = " ".join(run("show", "ACME/base").stdout.split())
    assert "Gets [1, 7, 8, 2] Should get [1, 9, 2]" in page
    assert "open merge-with-space https://huggingface.co/acme/base/discussions/4" in page
    assert "scan 2  resolved vocab-holes" in run("show", "mended").stdout
    assert "between ids 1,024 and 2,047" in run("show", "acme/drifted").stdout
    assert "denied: it is gated" in run("show", "hf://acme/gated").stdout
    mended = rows("show", "acme/mended")
    assert [entry["revision"] for entry in mended["history"]] == ["r1", "r2"]
    assert (mended["findings"], mended["pull_requests"][0]["state"]) == ([], "merged")


def test_show_follows_a_rename(database, rows):
    scan(database, outcome("neo/root", MERGE, former_name="acme/base"))
    shown = rows("show", "acme/base")
    assert (shown["repo"], shown["pull_requests"][0]["number"]) == ("neo/root", 4)


def test_sql_takes_parameters_and_keeps_every_column(rows):
    text = """SELECT\xa0owner, count(*) AS n, 1 AS n, ':not' AS kept FROM current_findings -- :nor
              WHERE repo LIKE '%/%' AND rule <> :rule GROUP BY owner HAVING count(*) > :n;"""
    flags = ["-p", "rule=x'; DROP TABLE repos; --", "--param", "n=1"]
    expected = [{"owner": "acme", "n": 4, "n_2": 1, "kept": ":not"}]
    assert rows("sql", text, *flags) == expected
    assert rows("sql", "-", *flags, stdin=f"\ufeff{text}\r\n") == expected


def test_the_documented_views(rows):
    assert rows("sql", "SELECT * FROM rule_summary WHERE severity = 'error'") == [
        {"rule": "merge-with-space", "severity": "error", "findings": 3, "repos": 3}
        | {"safe_fixes": 3, "unsafe_fixes": 0, "recommended_fixes": 0}
    ]
    assert rows("sql", "SELECT repo, reason FROM coverage WHERE status = 'denied'") == [
        {"repo": "acme/gated", "reason": "it is gated"}
    ]
    assert rows("sql", "SELECT repo FROM resolved_findings") == [{"repo": "acme/mended"}]


def test_sql_writes_nothing(database, run, rows):
    for statement in (
        "DELETE FROM findings",
        "WITH x AS (SELECT 1) UPDATE findings SET rule = 'x'",
        "WITH x AS (DELETE FROM findings RETURNING 1) SELECT * FROM x",
        "SELECT 1; DELETE FROM findings",
        "SELECT 1; COMMIT; DELETE FROM findings",
        "DROP VIEW current_findings",
        "CREATE TEMP TABLE t (a int)",
        "ATTACH 'copy.db' AS other",
        "VACUUM INTO 'copy.db'",
        "VACUUM",
        "PRAGMA journal_mode = DELETE",
        "PRAGMA user_version = 1",
        "UPDATE sqlite_master SET name = 'x'",
        "SELECT load_extension('absent')",
        "SELECT nextval('scans_id_seq')",
    ):
        with pytest.raises(TokmendError):
            run("sql", statement)
    assert query(database, "SELECT count(*) FROM current_findings WHERE rule <> 'x'") == [(5,)]
    assert not Path("copy.db").exists()


def test_sql_works_during_a_write_and_can_describe_the_schema(database, rows):
    with database.write() as connection:
        connection.exec_driver_sql("DELETE FROM findings")
        assert rows("sql", "SELECT count(*) AS n FROM current_findings") == [{"n": 5}]
        connection.rollback()
    if database.is_sqlite:
        assert rows("sql", "PRAGMA table_info(coverage)")[0]["name"] == "repo"
        specs = "SELECT DISTINCT value FROM current_findings, json_each(runtimes)"
        assert rows("sql", specs) == [{"value": "transformers==4.57.6"}]


def test_a_real_scan_traces_inheritance_and_drift(hub, database_url):
    broken = read_tree(FOUNDING / "merges-with-spaces")
    hub.add_repo("acme/base", broken)
    hub.add_repo("acme/tuned", broken, base_model="acme/base")
    hub.add_repo("acme/sound", FOUNDING / "null-post-processor")
    swapped = json.loads((FOUNDING / "null-post-processor" / "tokenizer.json").read_bytes())
    vocab = swapped["model"]["vocab"]
    first, second = list(vocab)[-2:]
    vocab[first], vocab[second] = vocab[second], vocab[first]
    hub.add_repo("acme/swapped", {"tokenizer.json": json.dumps(swapped)}, base_model="acme/sound")

    def run(*arguments):
        command = [*arguments, "--db", database_url]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    run("scan", "acme", "--select", "merge-with-space")
    report = json.loads(run("report", "--format", "json"))
    assert [(c["origin"], c["relation"], c["repos"]) for c in report["causes"]] == [
        ("acme/base", "inherited", 2)
    ]
    assert [row["repo"] for row in report["drift"]] == ["acme/swapped"]


def test_a_reader_that_stops_early_is_no_failure():
    open_database("tokmend.db").close()
    endless = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) SELECT x FROM c"
    command = [sys.executable, "-m", "tokmend", "sql", endless]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline().strip() == b"x"
        child.stdout.close()
        assert (child.wait(), child.stderr.read()) == (0, b"")


@pytest.mark.parametrize("format", ["table", "json", "jsonl", "csv"])
def test_a_repos_text_stays_text(database, run, format):
    fill_hostile(database)
    for command in (
        ["findings"],
        ["findings", "--group-by", "rule"],
        ["findings", "--group-by", "cause"],
        ["show", "acme/evil"],
        ["sql", "SELECT * FROM current_findings"],
    ):
        text = run(*command, "--format", format).stdout
        assert text.replace("\n", "").isprintable()
        if format == "csv":
            assert not any(cell[:1] == "=" for row in csv.reader(io.StringIO(text)) for cell in row)
