"""The pages on queries and reports say what the commands do."""

import json
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.store.estate import fill
from tests.support import ROOT
from tokmend.cli.app import app
from tokmend.store.database import open_database

QUERIES, REPORTS = ((ROOT / "docs" / name).read_text() for name in ("queries.md", "reports.md"))


@pytest.fixture
def run():
    with open_database("tokmend.db") as database:
        fill(database)

    def invoke(line):
        arguments = shlex.split(line, comments=True)[1:]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, line
        return Path(arguments[-1]).read_text() if "--output" in arguments else result.stdout

    return invoke


def test_every_command_prints_something(run):
    lines = re.findall(r"(?m)^tokmend .*", QUERIES + REPORTS)
    assert len(lines) > 10
    for line in lines:
        assert run(line).strip(), line


def test_the_five_recipes_answer_their_questions(run):
    recipes = re.findall(r"(?m)^(tokmend .*)# (.*\?)$", QUERIES)
    first_rows = {
        question: " ".join(run(line).split("\n")[1].split()) for line, question in recipes
    }
    for question, answer in {
        "What is broken?": "acme/base error merge-with-space",
        "What matters most?": "Other/Popular warning vocab-holes unsafe 9000",
        "What is new since last week?": "acme/base error",
        "Which repos share one cause?": "3 150 safe inherited acme/base",
        "What has the bot done?": "/discussions/",
    }.items():
        assert answer in first_rows[question]


def test_the_views_have_the_documented_columns(run):
    views = re.findall(
        r"(?m)^\| `(\w+)` \| [\w ]+ \| (`.*`) \|$", QUERIES.partition("### Views")[2]
    )
    assert len(views) == 6
    for view, columns in views:
        header = run(f"tokmend sql 'SELECT * FROM {view}' --format csv").split("\n")[0]
        assert header == columns.replace("`", "").replace(" ", "")


def test_the_json_report_has_the_documented_keys(run):
    keys = re.findall(r"(?m)^\| (`[^|]*)", REPORTS.partition("## CSV and JSON")[2])
    report = json.loads(run("tokmend report --format json"))
    assert set(report) == set(re.findall(r"\w+", " ".join(keys)))
