"""A database of any release opens whole in this one.

Add a dump when a release changes the schema, and never edit an old one:
python -m tests.store.test_releases > tests/store/releases/VERSION.sql
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData, NullPool, create_engine, inspect, make_url

from tests.store.databases import database_url  # noqa: F401
from tests.store.estate import MERGE, fill, outcome, scan, schema_differences
from tokmend.report.render import render_report
from tokmend.store.database import open_database
from tokmend.store.upgrading import stored_revision, upgrade

DUMPS = sorted((Path(__file__).parent / "releases").glob("*.sql"))


def connect(location):
    url = make_url(location if "://" in location else f"sqlite:///{location}")
    driver = "sqlite" if url.get_backend_name() == "sqlite" else "postgresql+psycopg"
    return create_engine(url.set(drivername=driver), poolclass=NullPool).begin()


def restore(dump, location, scratch):
    """A dump is SQLite's, so PostgreSQL gets that release's migrations and then the rows."""
    is_file = "://" not in location
    with closing(sqlite3.connect(location if is_file else scratch)) as raw:
        raw.executescript(dump.read_text())
    if is_file:
        return
    with connect(str(scratch)) as source, connect(location) as target:
        upgrade(target, stored_revision(source, dump.name))
        (released := MetaData()).reflect(source)
        for table in released.sorted_tables:
            if rows := [row._asdict() for row in source.execute(table.select())]:
                target.execute(table.delete())
                target.execute(table.insert(), rows)
            if "id" in table.c and table.c.id.type.python_type is int:
                counter = f"pg_get_serial_sequence('{table.name}', 'id')"
                target.exec_driver_sql(f"SELECT setval({counter}, max(id)) FROM {table.name}")


def read_views(location):
    with connect(location) as connection:
        return {
            name: [row._asdict() for row in connection.exec_driver_sql(f"SELECT * FROM {name}")]
            for name in inspect(connection).get_view_names()
        }


def with_one_level(row):
    """A row of 0.2.0, which stored a recommended fix as an unsafe one with a flag, as it is now."""
    if row.get("fix") == "unsafe" and row.get("recommended"):
        return row | {"fix": "recommended"}
    if row.get("unsafe_fixes") and "recommended_fixes" in row:
        return row | {"unsafe_fixes": row["unsafe_fixes"] - row["recommended_fixes"]}
    return row


@pytest.mark.slow
@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.stem)
def test_a_released_database_opens_whole_and_takes_a_new_scan(dump, database_url, tmp_path):  # noqa: F811
    restore(dump, database_url, tmp_path / "released.db")
    before = read_views(database_url)
    assert "open" in [row["state"] for row in before["pull_requests"]]
    with open_database(database_url, create=False) as database:
        assert schema_differences(database) == []
        after = read_views(database_url)
        for view, stored in before.items():
            rows = list(map(with_one_level, stored)) if dump.stem == "0.2.0" else stored
            kept = [{column: row[column] for column in rows[0]} for row in after[view]]
            assert sorted(kept, key=repr) == sorted(rows, key=repr), view
        with database.read() as connection:
            totals = connection.exec_driver_sql("SELECT rule, unsafe_fixes FROM rule_totals").all()
        assert dict(totals) == {row["rule"]: row["unsafe_fixes"] for row in after["rule_summary"]}
        report = json.loads(render_report(database, "json"))
        assert (len(report["findings"]), len(report["pull_requests"])) == (5, 2)
        summary = scan(database, outcome("acme/base", MERGE), outcome("acme/tuned"))
        assert (summary.scan_id, summary.new, summary.resolved) == (3, 0, 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, open_database(f"{scratch}/new.db") as new:
        fill(new)
        with closing(sqlite3.connect(new.name)) as raw:
            print("\n".join(raw.iterdump()))
