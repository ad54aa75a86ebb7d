import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import event

from tests.store.databases import database, database_url  # noqa: F401
from tests.store.estate import MERGE, finding, outcome, query, scan, schema_differences, stored
from tokmend.core.errors import TokmendError
from tokmend.store import database as database_module
from tokmend.store import upgrading
from tokmend.store.database import open_database
from tokmend.store.recording import ScanRecorder

# ruff: noqa: F811

OPEN_ON_CUE = """
import sys
from tokmend.store.database import open_database
print(flush=True)
sys.stdin.readline()
open_database(sys.argv[1]).close()
print("alembic" in sys.modules)
"""


def test_the_migrations_build_the_declared_schema(database):
    assert schema_differences(database) == []


def test_revision_files_are_named_after_their_ids_in_order():
    scripts = ScriptDirectory(str(upgrading.migrations_folder())).walk_revisions()
    assert [script.revision for script in scripts][::-1] == upgrading.known_revisions()


def open_at_once(location, count):
    command = [sys.executable, "-c", OPEN_ON_CUE, location]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen(command, **pipes) for _ in range(count)]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    return [child.communicate()[0].strip() for child in children]


@pytest.mark.slow
def test_processes_can_create_one_database_at_once_and_later_ones_skip_alembic(database_url):
    assert set(open_at_once(database_url, 2)) in ({"True"}, {"True", "False"})
    assert open_at_once(database_url, 1) == ["False"]


def test_a_failed_migration_changes_nothing(database_url, monkeypatch):
    def upgrade_and_fail(connection, upgrade=upgrading.upgrade):
        upgrade(connection)
        raise KeyboardInterrupt

    monkeypatch.setattr(upgrading, "upgrade", upgrade_and_fail)
    with pytest.raises(KeyboardInterrupt):
        open_database(database_url)
    with pytest.raises(TokmendError, match="no tokmend database"):
        open_database(database_url, create=False)


def test_a_newer_database_is_refused(database, database_url):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE tokmend_version SET version_num = '9999'")
    with pytest.raises(TokmendError, match="newer tokmend"):
        open_database(database_url)


def test_other_files_are_refused_and_left_alone(tmp_path):
    text, foreign = tmp_path / "notes.txt", tmp_path / "shop.db"
    text.write_text("not a database " * 20)
    with closing(sqlite3.connect(foreign)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    for path, cause in ((text, "not a SQLite database"), (foreign, "such as 'orders'")):
        before = path.read_bytes()
        with pytest.raises(TokmendError, match=cause):
            open_database(str(path))
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("absent/tokmend.db", "Run `tokmend scan"),
        (".", "is a folder"),
        ("sqlite://", "needs a file name"),
        ("mysql://127.0.0.1/db", "not with mysql"),
    ],
)
def test_a_reader_names_what_is_wrong_and_creates_nothing(location, cause):
    with pytest.raises(TokmendError, match=cause):
        open_database(location, create=False)
    assert not Path("absent").exists()


def test_a_path_and_a_url_reach_the_same_file(tmp_path):
    path = tmp_path / "new folder" / "é 100#.db"
    with open_database(str(path)) as database:
        scan(database, outcome("acme/a", MERGE))
    with open_database(f"sqlite:///{path}", create=False) as database:
        assert len(stored(database)) == 1


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:s3cret@127.0.0.1:{port}/db",
        "postgres://me@127.0.0.1:{port}/db?password=s3cret",
        "postgresql://me:s3cret@127.0.0.1:port/db",
        "postgresql://me:a@s3cret@127.0.0.1:{port}/db",
        "host=127.0.0.1 port={port} password=s3cret",
        "postgresql:/me:s3cret@127.0.0.1:{port}/db",
    ],
)
def test_a_password_is_never_in_an_error(url):
    with socket.socket() as unlistening, pytest.raises(TokmendError) as raised:
        unlistening.bind(("127.0.0.1", 0))
        open_database(url.format(port=unlistening.getsockname()[1]), create=False)
    assert "s3cret" not in str(raised.value)


def test_a_held_lock_stops_a_writer_clearly_and_no_reader(database, database_url, monkeypatch):
    scan(database, outcome("acme/a", MERGE))
    monkeypatch.setattr(database_module, "LOCK_WAIT_SECONDS", 0.05)
    with database.write() as connection:
        connection.exec_driver_sql("DELETE FROM findings")
        with open_database(database_url) as other:
            assert len(stored(other)) == 1
            with pytest.raises(TokmendError, match="locked by another process"):
                scan(other)


def test_a_full_disk_loses_only_the_batch_being_written(tmp_path):
    path = str(tmp_path / "tokmend.db")
    with open_database(path) as database:
        recorder = ScanRecorder.start(database, "acme")
        recorder.record([outcome("acme/a", MERGE)], checkpoint="first")
        # At its page limit SQLite fails just as it does on a full disk.
        event.listen(
            database.engine, "checkout", lambda c, *_: c.execute("PRAGMA max_page_count=1")
        )
        with pytest.raises(TokmendError, match="disk is full"):
            recorder.record([outcome("acme/a", finding(message="x" * 10**6))], checkpoint="second")
    with open_database(path) as database:
        assert query(database, "PRAGMA integrity_check") == [("ok",)]
        assert [one.rule for one in stored(database)] == ["merge-with-space"]
        assert ScanRecorder.start(database, "acme").checkpoint == "first"
