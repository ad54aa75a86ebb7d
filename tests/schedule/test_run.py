"""`tokmend run` against the loopback Hub."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import tokmend
from tests.loaders.test_defaults import no_index  # noqa: F401
from tests.schedule.support import ALLOWING, CLEAN, FIXABLE, MINIMAL, configure, invoke, run, sql
from tests.store.databases import database_url  # noqa: F401
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Severity
from tokmend.core.options import LOADERS_NOT_RUN
from tokmend.report.slack import slack_text
from tokmend.schedule import run as running
from tokmend.settings import load_settings
from tokmend.settings.run import parse_duration
from tokmend.store.database import open_database
from tokmend.store.run_news import News, PullNews, ReplyNews, RuleNews
from tokmend.store.runs import run_lock


@pytest.fixture
def acme(hub, token):
    hub.add_repo("acme/broken", FIXABLE)
    hub.add_repo("acme/fine", CLEAN)
    configure(ALLOWING)
    return hub


def test_a_minimal_file_gives_a_scan_and_a_report_without_a_token(hub, tmp_path):
    hub.add_repo("acme/broken", FIXABLE)
    (tmp_path / "settings.toml").write_text(MINIMAL)
    result = invoke("run", "--config", tmp_path / "settings.toml")
    assert result.exit_code == 1
    assert "Scan 1: 1 repo" in result.stdout and "This was a preview" in result.stdout
    assert "`allow` under [publish]" in result.stderr
    assert "acme/broken" in (tmp_path / "tokmend-report.html").read_text()


@pytest.mark.slow
def test_it_writes_only_when_told_to_and_only_once(acme):
    assert run()[1]["pull_requests"] == {"would-open": 1}
    configure(ALLOWING + "[run]\nsubmit = true\nreport = ['out/a.md', 'out/a.JSON']")
    assert run("--preview")[1]["submit"] is False
    assert not acme.writes
    code, summary = run("--exit-zero")
    assert (code, summary["account"], summary["pull_requests"]) == (0, "bot", {"opened": 1})
    assert json.loads(Path("out/a.JSON").read_text())["pull_requests"][0]["state"] == "open"
    assert run()[1]["held_by"] == {"already-open": 1}
    assert len(acme.prs()) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "nothing to scan"),
        ("[scan]\ntargets-file = 'absent.txt'", "cannot read"),
        (MINIMAL + "[run]\nsumbit = true", "Did you mean 'submit'"),
        (MINIMAL + "[run]\ntime-budget = 'soon'", "not a time budget"),
        (MINIMAL + "[run]\nreport = 'report.pdf'", "must end in"),
        (MINIMAL + "[run]\nreport = 'tokmend.toml/report.html'", "not a writable folder"),
        ("db = 'a.json'\n" + MINIMAL + "[run]\nreport = 'a.json'", "is the database"),
        (MINIMAL + "[run]\nwebhook-url = 'hooks/s3cret'", "webhook URL is not valid"),
        (MINIMAL + "[publish]\nunsafe-rules = ['invalid-jsno']", "unknown rule"),
        (MINIMAL + "[lint]\nignore = ['invalid-jsno']", "unknown rule"),
    ],
)
def test_wrong_settings_fail_before_the_scan(acme, text, message):
    configure(text)
    result = invoke("run", "--log-format", "JSON")
    assert result.exit_code == 2
    assert message in json.loads(result.stderr.splitlines()[-1])["message"]
    assert "s3cret" not in result.output
    assert not acme.requests("list")


@pytest.mark.parametrize("role", ["read", "rejected", "missing"])
def test_the_token_is_checked_before_the_scan(acme, monkeypatch, role):
    tokens = {"read": acme.add_account("reader", role="read"), "rejected": "hf_no", "missing": ""}
    monkeypatch.setenv("HF_TOKEN", tokens[role])
    with pytest.raises(TokmendError, match="token"):
        invoke("run", "--submit")
    assert not acme.requests("list")


@pytest.mark.slow
def test_an_overlapping_run_does_nothing(acme, database_url):  # noqa: F811
    with open_database(database_url) as database, run_lock(database) as held:
        result = invoke("run", "--db", database_url, "--submit")
        assert held and result.exit_code == 0 and "Another run" in result.stdout
        assert not acme.log
    assert run("--db", database_url)[1]["status"] == "finished"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_next_run_carries_on_after_a_signal(acme, webhook, number):
    for index in range(2):
        acme.add_repo(f"acme/more-{index}", FIXABLE)
    acme.fail("commit", after=True, delay=0.2, call=lambda request: process.send_signal(number))
    command = [sys.executable, "-m", "tokmend", "run", "--submit"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    output = process.communicate()[0]
    if number == signal.SIGTERM:
        assert process.returncode == 3 and "1 opened" in output and "Stopped early" in output
    assert len(acme.prs()) == 1 and not webhook.texts

    assert run("--submit")[1]["status"] == "finished"
    assert [row["state"] for row in sql("SELECT state FROM pull_requests")] == ["open"] * 3
    assert len(acme.prs()) == 3
    (text,) = webhook.texts
    assert "`invalid-json` in 3 repos" in text and "3 pull requests opened" in text


@pytest.mark.slow
def test_a_scan_leaves_part_of_the_time_budget_to_pull_requests(acme, monkeypatch):
    run()
    acme.add_repo("acme/slow", FIXABLE)
    clock = [0.0]
    monkeypatch.setattr(running, "monotonic", lambda: clock[0])
    acme.fail("tree", repo="acme/slow", delay=1, call=lambda request: clock.insert(0, 46 * 60))
    code, summary = run("--submit", "--time-budget", "1h")
    assert (code, summary["status"], summary["scan"]["complete"]) == (3, "out-of-time", False)
    assert summary["reports"] and len(acme.prs("acme/broken")) == 1

    summary = run("--submit", "--time-budget", "1h")[1]
    assert (summary["status"], summary["scan"]["id"]) == ("finished", 2)
    assert len(acme.prs()) == 2


@pytest.mark.slow
def test_pull_requests_go_first_when_scans_keep_being_stopped(acme):
    run()
    configure(ALLOWING + "[run]\nsubmit = true")
    opened = []
    for _ in range(3):
        stop = threading.Event()
        acme.fail("list", delay=0.6, call=lambda request, stop=stop: stop.set())
        assert running.run_once((), load_settings(), None, stop).status == "stopped"
        opened.append(len(acme.prs()))
    assert opened == [0, 0, 1]


@pytest.mark.slow
def test_a_failure_while_publishing_still_gives_the_report_and_the_post(acme, webhook):
    acme.fail("discussions", status=401, message="Invalid credentials in Authorization header")
    code, summary = run("--submit", "--exit-zero")
    assert code == 3 and "token" in summary["problems"][0]
    assert len(acme.requests("whoami")) == 1
    assert summary["reports"] and summary["webhook"] == "posted"


@pytest.mark.slow
def test_news_is_posted_once_and_outlasts_a_failing_webhook(
    acme,
    token,
    webhook,
    database_url,  # noqa: F811
):
    flags = ("--db", database_url, "--submit", "--exit-zero")
    for webhook.status in (500, 302):
        result = invoke("run", *flags)
        assert result.exit_code == 3 and f"status {webhook.status}" in result.stderr
        assert "s3cret" not in result.output and token not in result.output
    webhook.status = 200
    assert [run(*flags)[1]["webhook"] for _ in range(2)] == ["posted", "nothing-new"]
    acme.merge("acme/broken", 1)
    acme.push("acme/fine", FIXABLE)
    run(*flags)

    first, second = webhook.texts
    assert f"`invalid-json` in 1 repo: <{acme.endpoint}/acme/broken|acme/broken>" in first
    assert f"opened: <{acme.endpoint}/acme/broken/discussions/1|acme/broken#1>" in first
    assert f"`invalid-json` in 1 repo: <{acme.endpoint}/acme/fine|acme/fine>" in second
    assert "1 pull request merged" in second and "1 pull request opened" in second
    assert not any(token in sent or "Authorization" in sent for sent in webhook.headers)


@pytest.mark.slow
def test_a_run_from_a_notebook_posts_and_its_report_has_the_teams(acme, webhook):
    async def cell():
        return tokmend.run()

    configure(MINIMAL + '[teams]\nzebras = ["acme/b*"]\n')
    assert asyncio.run(cell()).webhook == "posted"
    assert "zebras" in Path("tokmend-report.html").read_text()


@pytest.mark.slow
def test_a_private_repo_is_not_gone_for_want_of_a_token(acme, token, monkeypatch):
    acme.repo("acme/broken").private = True
    configure(MINIMAL)
    run()
    monkeypatch.delenv("HF_TOKEN")
    result = invoke("run")
    assert result.exit_code == 3 and "1 error" in result.stdout
    assert "acme/broken: denied: the repo is private, and no token is set" in result.stderr
    monkeypatch.setenv("HF_TOKEN", token)
    code, summary = run()
    assert (code, summary["scan"]["new"]) == (1, 0)


@pytest.mark.slow
def test_without_the_default_loaders_a_run_fails_says_so_and_opens_nothing(
    acme,
    webhook,
    no_index,  # noqa: F811
):
    for _ in range(2):
        code, summary = run("--submit", "--exit-zero")
        assert (code, summary["scan"]["repos"]["checked"]) == (3, 0)
        assert summary["scan"]["findings"]["error"] == 1
        assert [LOADERS_NOT_RUN in problem for problem in summary["problems"]] == [True]
    [posted] = webhook.texts
    assert LOADERS_NOT_RUN in posted and "2 repos not checked" in posted
    assert "could not be checked" in Path("tokmend-report.html").read_text()
    assert invoke("scan").exit_code == 3
    opening = invoke("pr", "open", "--submit")
    assert opening.exit_code == 3 and "[loaders-missing]" in opening.stdout
    assert not acme.writes
    code, summary = run("--submit", "--runtime", "none")
    assert (code, summary["pull_requests"], summary["scan"]["new"]) == (1, {"opened": 1}, 0)


@pytest.mark.slow
def test_the_webhook_hears_once_of_a_repo_that_cannot_be_checked(acme, webhook):
    run()
    acme.add_repo("acme/gated", CLEAN, gated=True, granted=())
    acme.fail("resolve", repo="acme/gated", status=403, code="GatedRepo", times=None)
    assert [run()[1]["webhook"] for _ in range(2)] == ["posted", "nothing-new"]
    assert "1 repo not checked" in webhook.texts[-1]


@pytest.mark.slow
def test_an_unreachable_webhook_is_not_named(acme, webhook):
    configure(MINIMAL)
    webhook.shutdown()
    webhook.server_close()
    result = invoke("run")
    assert result.exit_code == 3 and "cannot reach the webhook" in result.stderr
    assert "s3cret" not in result.output


def test_names_stay_text_and_a_message_stays_short():
    name = "a/<!channel> & @here\n<@U1>"
    rules = tuple(RuleNews(f"rule-{n}", Severity.ERROR, 5000, (name,)) for n in range(40))
    pulls = tuple(PullNews(n, "open", "a/b", n) for n in range(500))
    text = slack_text(
        News(rules, (), pulls, (ReplyNews(1, "a/b", 1, name, f"`{name}"),), 0, None, 0)
    )
    assert "|a/&lt;!channel&gt; &amp; @\u200bhere\\n&lt;@\u200bU1&gt;> and 4,999 more" in text
    assert not any(mention in text for mention in ("<!", "<@", "@here"))
    assert "28 more rules" in text and "and 492 more" in text and len(text.splitlines()) == 16


def test_every_log_line_is_json(acme):
    configure(ALLOWING + "[run]\nlog-format = 'json'")
    acme.fail("list", call=lambda request: print("a library's", "remark", file=sys.stderr))
    records = list(map(json.loads, invoke("run").stderr.splitlines()))
    assert all({"time", "level", "event", "message"} <= record.keys() for record in records)
    assert "a library's remark" in [record["message"] for record in records]
    assert {"repo": "acme/broken", "action": "would-open"}.items() <= records[-1].items()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), (" 50 MIN ", 3000), ("1h30m", 5400), ("1.5 hours", 5400), ("1d 2\u00a0h", 93600)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "50", "0m", "-5m", "5ms", "1,5h", "1 month", "1:30"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="not a time budget"):
        parse_duration(text)
