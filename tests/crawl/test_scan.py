import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.crawl.support import BROKEN, CLEAN, fine_tune, quick_retries  # noqa: F401
from tokmend.cli.app import app
from tokmend.core.errors import TokmendError
from tokmend.core.paths import cache_dir
from tokmend.crawl.scan import scan
from tokmend.lint.selection import LintPlan
from tokmend.settings.model import Settings
from tokmend.settings.scan import ScanSettings
from tokmend.store import database as database_module
from tokmend.store.database import open_database

# Needs no worker, which keeps the tests of listing and resuming quick.
BARE = {"README.md": "no tokenizer"}


def run(*arguments, stdin=None):
    arguments = ["scan", "--workers", "1", *arguments]
    return CliRunner().invoke(app, arguments, input=stdin, catch_exceptions=False)


def query(sql):
    with closing(sqlite3.connect("tokmend.db")) as connection:
        return connection.execute(sql).fetchall()


def statuses():
    return dict(query("SELECT name, status FROM repos"))


def errors():
    return sorted(query("SELECT repo, rule FROM current_findings WHERE severity = 'error'"))


def scan_until(stop, targets=(), **options):
    settings = Settings(workers=1, scan=ScanSettings(**options))
    with open_database("tokmend.db") as database:
        return scan(database, targets, settings, LintPlan.resolve(settings), stop=stop)


def test_each_repo_of_an_owner_gets_its_outcome(hub):
    hub.switches.page_size = 2
    hub.add_repo("acme/clean", CLEAN, base_model="lab/base")
    hub.add_repo("acme/nested", {f"tokenizer/{name}": text for name, text in BROKEN.items()})
    hub.add_repo("acme/vision", {"config.json": "{}"})
    hub.add_repo("acme/gated", CLEAN, gated=True)
    hub.add_repo("acme/disabled", CLEAN, disabled=True)
    hub.add_repo("other/clean", CLEAN)
    result = run("acme", "acme/Clean", "other/absent")
    assert result.exit_code == 3
    assert "acme/gated: denied: the repo is gated" in result.stderr
    assert statuses() == {
        "acme/clean": "checked",
        "acme/nested": "checked",
        "acme/vision": "no-tokenizer",
        "acme/gated": "denied",
        "acme/disabled": "denied",
        "other/absent": "not-found",
    }
    assert errors() == [("acme/nested", "invalid-json")]
    assert query("SELECT base_model FROM repos WHERE name = 'acme/clean'") == [("lab/base",)]


@pytest.mark.slow
def test_requests_are_spent_only_on_what_changed(hub):
    for number in range(6):
        hub.add_repo(f"acme/m{number}", fine_tune(number, BROKEN))

    def cost(*flags, exit_code=1):
        hub.log.clear()
        assert run("acme", *flags).exit_code == exit_code
        return len(hub.log)

    assert cost() == 1 + 6 * 3 + 2 * len(BROKEN)
    assert cost() == 1
    assert cost("--select", "invalid-json") == 1
    assert query("SELECT unchanged FROM scan_repos") == [(0,)] * 6
    hub.push("acme/m0", {"README.md": "new"})
    assert cost() == 2
    assert len(errors()) == 6


def test_a_failed_rescan_keeps_findings_and_is_tried_again(hub):
    hub.add_repo("acme/m", BROKEN)
    run("acme")
    hub.push("acme/m", CLEAN)
    hub.fail("resolve-cache", cut=5, times=None)
    assert run("acme").exit_code == 3
    assert (statuses(), errors()) == ({"acme/m": "error"}, [("acme/m", "invalid-json")])
    hub.faults.clear()
    assert run("acme").exit_code == 0
    assert errors() == []


def test_a_revision_leaves_the_default_branch_alone(hub):
    old = hub.add_repo("acme/m", BROKEN).sha
    hub.push("acme/m", CLEAN)
    assert run(f"{hub.endpoint}/acme/m/tree/main", f"acme/m@{old}").exit_code == 1
    assert statuses() == {"acme/m": "checked", f"acme/m@{old}": "checked"}
    assert errors() == [(f"acme/m@{old}", "invalid-json")]


def test_renamed_and_deleted_repos(hub):
    for name in ("a", "b", "c"):
        hub.add_repo(f"acme/{name}", BARE)
    run("acme")
    hub.rename("acme/a", "lab/a")
    hub.delete("acme/b")
    assert run("acme/a").exit_code == run("acme", "--include", "c").exit_code == 0
    assert set(statuses().values()) == {"no-tokenizer"}
    run("acme")
    assert statuses() == {"lab/a": "no-tokenizer", "acme/b": "not-found", "acme/c": "no-tokenizer"}


def test_an_owner_in_another_case_on_a_server_that_minds(hub):
    hub.add_repo("AcMe/m", BARE)
    hub.fail("list", body=b"[]")
    assert run("acme").exit_code == 0
    assert hub.log[-1].query["author"] == "AcMe"
    assert list(statuses()) == ["AcMe/m"]


@pytest.mark.parametrize("mirror", [False, True])
def test_one_word_is_an_owner_or_an_old_id_or_a_problem(hub, mirror):
    hub.switches.mirror = mirror
    hub.add_repo("gpt2", BARE)
    hub.rename("gpt2", "lab/gpt2")
    result = run("gpt2", "nobody")
    assert result.exit_code == 3
    assert "nobody" in result.stderr
    assert list(statuses()) == ["lab/gpt2"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("acme --include BERT-*", "acme/bert-a acme/bert-b"),
        ("acme lab/base --exclude acme/bert*,lab/*", "acme/t5"),
        ("acme --search t5", "acme/t5"),
        ("acme lab --tag onnx", "acme/bert-b"),
        ("acme --top 2", "acme/bert-b acme/t5"),
        ("acme --top 1 --exclude t5", "acme/bert-b"),
        ("--all --base-model hf://LAB/Base", "acme/bert-a"),
        ("--all", "acme/bert-a acme/bert-b acme/t5 lab/base"),
        ("acme --search nothing", ""),
    ],
)
def test_filters(hub, flags, expected):
    hub.switches.page_size = 1
    hub.add_repo("lab/base", BARE)
    hub.add_repo("acme/bert-a", BARE, downloads=1, base_model="lab/base")
    hub.add_repo("acme/bert-b", BARE, downloads=2, tags=("onnx",))
    hub.add_repo("acme/t5", BARE, downloads=3)
    assert run(*flags.split()).exit_code == (0 if expected else 3)
    assert sorted(statuses()) == expected.split()


def test_targets_from_lists_and_settings(hub):
    for name in "abcd":
        hub.add_repo(f"acme/{name}", BARE)
    Path("repos").write_text("acme/b\n")
    Path("more").write_text("acme/d\n")
    Path("tokmend.toml").write_text('[scan]\ntargets = "acme/c"\ntargets-file = "more"')
    run("-", "--from-file", "repos", stdin="\ufeff# ours\r\n\r\nacme/a\r\n")
    assert sorted(statuses()) == ["acme/a", "acme/b"]
    run()
    assert len(statuses()) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to scan"),
        ("--all acme", "takes no targets"),
        ("./model", "is a path"),
        ("acme/m --top 3", "need an owner"),
        ("acme --top 0", "top must be at least 1"),
        ("acme --quota-reserve 20", "such as 0.2"),
        ("acme --cache-size lots", "not a size"),
    ],
)
def test_wrong_use_touches_nothing(hub, arguments, message):
    with pytest.raises(TokmendError, match=message):
        run(*arguments.split())
    assert not hub.log
    assert not Path("tokmend.db").exists()


def test_a_bad_token_ends_the_scan(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(TokmendError, match="rejects the token"):
        run(*(f"acme/m{number}" for number in range(100)))
    assert statuses() == {}


def test_a_locked_database_ends_the_scan_and_stays_intact(hub, monkeypatch):
    monkeypatch.setattr(database_module, "LOCK_WAIT_SECONDS", 0.05)
    hub.add_repo("acme/m", BARE)
    open_database("tokmend.db").close()
    with closing(sqlite3.connect("tokmend.db", check_same_thread=False)) as other:
        hub.fail("list", call=lambda _: other.execute("BEGIN IMMEDIATE"))
        with pytest.raises(TokmendError, match="locked"):
            run("acme")
    assert run("acme").exit_code == 0


def test_both_quota_buckets_are_used_without_a_429(hub):
    hub.switches.quotas = {"api": 5, "resolvers": 1000}
    for number in range(30):
        hub.add_repo(f"acme/m{number}", fine_tune(number))
    assert run("acme").exit_code == 0
    assert list(statuses().values()) == ["checked"] * 30
    assert len(hub.requests("list", "tree")) == 4
    assert len(hub.downloads) == 30 + len(CLEAN)


def test_a_cache_smaller_than_one_repo_changes_no_finding(hub):
    for number in range(12):
        padded = BROKEN["tokenizer.json"] + b" " * number
        hub.add_repo(f"acme/m{number}", BROKEN | {"tokenizer.json": padded})
    assert run("acme", "--cache-size", "1 KB").exit_code == 1
    assert len(errors()) == 12
    assert not [path for path in cache_dir().glob("*/**/*") if path.is_file()]


def test_prune(hub):
    hub.add_repo("acme/m", BROKEN)
    for _ in range(3):
        run("acme")
    result = CliRunner().invoke(app, ["prune", "--keep-scans", "1", "--cache-size", "0"])
    assert "Forgot 2 scans" in result.stdout
    assert errors() == [("acme/m", "invalid-json")]
    assert not any(cache_dir().glob("files/*/*"))


@pytest.mark.parametrize("cursor_expires", [False, True])
def test_the_whole_hub_resumes_at_the_page_that_failed(hub, cursor_expires):
    hub.switches.page_size = 2
    for number in range(10):
        hub.add_repo(f"owner{number}/m", BARE)
    hub.fail("list", skip=3, status=500, times=None)
    assert run("--all").exit_code == 3
    hub.faults.clear()
    hub.log.clear()
    hub.fail("list", status=400, times=int(cursor_expires))
    assert run("--all").exit_code == 0
    assert len(hub.log) == (6 if cursor_expires else 2)
    assert (len(statuses()), query("SELECT count(*) FROM scans")) == (10, [(1,)])


def test_a_stopped_list_of_repos_resumes_after_those_finished(hub):
    names = [hub.add_repo(f"acme/m{number:02}", BARE).name for number in range(60)]
    stop = threading.Event()
    hub.fail("info", repo=names[50], call=lambda _: stop.set(), delay=60)
    assert not scan_until(stop, names, concurrency=1).complete
    hub.log.clear()
    result = scan_until(threading.Event(), names[::-1])
    assert (result.scan_id, result.covered, result.repos) == (1, True, 60)
    assert {request.repo for request in hub.log} == set(names[40:])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "exit_code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 3), (signal.SIGINT, 3)]
)
def test_a_scan_that_is_ended_loses_and_repeats_nothing(hub, ending, exit_code):
    hub.switches.page_size = 3
    for number in range(9):
        hub.add_repo(f"acme/m{number}", fine_tune(number, BROKEN))
    open_database("tokmend.db").close()
    hub.fail("tree", repo="acme/m4", delay=60)
    command = [sys.executable, "-m", "tokmend", "scan", "--all", "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while len(statuses()) < 8:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
        os.kill(process.pid, ending)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == exit_code
    hub.log.clear()
    assert run("--all").exit_code == 1
    assert {request.repo for request in hub.log} == {None, "acme/m4"}
    assert (len(errors()), query("SELECT count(*) FROM scans")) == (9, [(1,)])
