"""Every command that a report or a finding prints really runs."""

import html
import re
import shlex

import pytest
from typer.testing import CliRunner

from tests.publish.conftest import empty_database, stage, warm_workers  # noqa: F401
from tests.publish.stage import JSON_RULE, MERGE_RULE, WITH_DROPOUT, repo_files
from tests.support import ROOT, write_tree
from tokmend.cli.app import app


def run(line):
    result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
    assert result.exit_code in (0, 1), f"{line}\n{result.output}"
    return result.stdout


def printed_commands(database, repos):
    page = run(f"tokmend report --db {database} --format html")
    markdown = run(f"tokmend report --db {database} --format markdown")
    shown = "".join(run(f"tokmend show {repo} --db {database}") for repo in repos)
    return {
        *map(html.unescape, re.findall(r"<pre><code>(tokmend .*?)</code>", page)),
        *re.findall(r"`(tokmend .*?)`", markdown),
        *re.findall(r"(?m)^  (?:Preview|Apply as [a-z ]+?)  +(tokmend .*)", shown),
    }


@pytest.mark.slow
def test_the_commands_of_a_report_open_each_fix_once(stage):  # noqa: F811
    family = [f"acme/twin-{number}" for number in range(4)]
    stage.hub.add_repo("acme/dropout", repo_files() | WITH_DROPOUT)
    stage.hub.add_repo("acme/alone", repo_files(MERGE_RULE))
    stage.add(*family, rules=(JSON_RULE,), base_model="other/base")
    stage.open(allow=(family[0],))
    stage.open(submit=False, allow=("acme",))
    commands = printed_commands(stage.location, ["acme/dropout", "acme/alone", family[0]])

    applying = sorted(line for line in commands if "--submit" in line)
    assert len(applying) == 3 and not any(family[0] in line for line in applying)
    for line in (*(commands - set(applying)), *applying):
        run(line)
    assert sorted(row["repo"] for row in stage.rows()) == ["acme/alone", "acme/dropout", *family]


def test_a_cards_commands_take_the_flag_that_its_gate_names(stage):  # noqa: F811
    stage.hub.add_repo("acme/dropout", repo_files() | WITH_DROPOUT)
    stage.scan()
    stage.open(submit=False)
    page = run(f"tokmend report --db {stage.location} --format html")
    reason = stage.why("acme/dropout")[-1].line()
    rule = re.search(r"unsafe_rules='(.*?)'", reason)[1]
    for line in re.findall(r"<pre><code>(tokmend .*?)</code>", page):
        run(f"{html.unescape(line)} --unsafe-rule {rule}")
    assert stage.states() == ["open"]


@pytest.mark.slow
def test_the_commands_under_a_check_run():
    write_tree("my model", repo_files(JSON_RULE) | WITH_DROPOUT)
    write_tree("other", WITH_DROPOUT)
    for target in ("'my model'", "other"):
        commands = re.findall(r"(?m):  (tokmend .*)", run(f"tokmend check {target}"))
        assert len(commands) > 1
        for line in commands:
            run(line)


def test_every_command_that_a_message_names_has_those_flags():
    sources = "".join(path.read_text() for path in (ROOT / "bot").rglob("*.py"))
    named = set(re.findall(r"`tokmend ((?!stop)[a-z]+(?: (?:[a-z]+|--[a-z-]+))*)", sources))
    assert len(named) > 10
    for line in named:
        command, *flags = line.split(" --")
        usage = run(f"tokmend {command} --help")
        assert [flag for flag in flags if f"--{flag.split()[0]}" not in usage] == [], line
