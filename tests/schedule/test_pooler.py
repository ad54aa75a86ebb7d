"""`run` and the queries behind PgBouncer in transaction mode."""

import subprocess
import sys
import threading
import time

import pytest

import tokmend
from tests.crawl.support import fine_tune
from tests.schedule.support import ALLOWING, FIXABLE, configure, run, sql
from tests.store.databases import SERVER, database_url  # noqa: F401
from tests.store.pgbouncer import PGBOUNCER, pooled
from tokmend.store import database as store
from tokmend.store import runs

# ruff: noqa: F811

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (SERVER and PGBOUNCER), reason="needs PostgreSQL and pgbouncer"),
    pytest.mark.parametrize("database_url", ["postgres"], indirect=True),
]


def test_runs_open_and_follow_pull_requests(hub, token, webhook, database_url, monkeypatch):
    for number in range(8):
        hub.add_repo(f"acme/m{number}", fine_tune(number, FIXABLE))
    configure(ALLOWING + "[run]\nsubmit = true\nreport = 'report.html'")
    with pooled(database_url) as url:
        monkeypatch.setenv("TOKMEND_DB", url)
        assert run("--exit-zero")[1]["pull_requests"] == {"opened": 8}
        hub.merge("acme/m0", 1)
        code, summary = run("--exit-zero")
        assert (code, summary["pull_requests"]["merged"], summary["webhook"]) == (0, 1, "posted")
        assert sql("SELECT current_setting('TimeZone') AS zone") == [{"zone": "UTC"}]
        with tokmend.Database(url) as db:
            assert len(db.findings(rule="invalid-json")) == 7


def test_writers_take_turns_and_give_up_in_time(database_url, monkeypatch):
    monkeypatch.setattr(store, "LOCK_WAIT_SECONDS", 0.2)
    with pooled(database_url) as url, store.open_database(url) as database:
        with database.write(), pytest.raises(tokmend.TokmendError, match="locked by another"):
            runs.count_start(database)
        monkeypatch.undo()
        writers = [threading.Thread(target=runs.count_start, args=[database]) for _ in range(8)]
        for step in (threading.Thread.start, threading.Thread.join):
            for writer in writers:
                step(writer)
        assert runs.count_start(database) == 8


def test_the_run_lock_outlasts_an_idle_limit_and_ends_with_its_process(database_url):
    holder = (
        "import sys; from tokmend.store import database, runs; runs._HEARTBEAT_SECONDS = 0.05\n"
        "with runs.run_lock(database.open_database(sys.argv[1])) as held:\n"
        "    print(held, flush=True); input()"
    )

    def is_free():
        with runs.run_lock(database) as held:
            return held

    with (
        pooled(database_url, idle_transaction_timeout=1) as url,
        store.open_database(url) as database,
    ):
        assert is_free() and is_free()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", holder, url], **pipes) as child:
            assert child.stdout.readline() == b"True\n"
            time.sleep(1.6)
            assert not is_free()
            child.kill()
        assert any(is_free() or time.sleep(0.05) for _ in range(100))
