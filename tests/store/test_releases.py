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

from tests.store.estate import MERGE, fill, outcome, scan, schema_differences
from tokmend.report.render import render_report
from tokmend.store.database import open_database

DUMPS = sorted((Path(__file__).parent / "releases").glob("*.sql"))


def read_views(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall()
        return {
            name: list(map(dict, connection.execute(f"SELECT * FROM {name}"))) for (name,) in names
        }


def with_one_level(row):
    """A row of 0.2.0, which stored a recommended fix as an unsafe one with a flag, as it is now."""
    if row.get("fix") == "unsafe" and row.get("recommended"):
        return row | {"fix": "recommended"}
    if row.get("unsafe_fixes") and "recommended_fixes" in row:
        return row | {"unsafe_fixes": row["unsafe_fixes"] - row["recommended_fixes"]}
    return row


@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.stem)
def test_a_released_database_opens_whole_and_takes_a_new_scan(dump, tmp_path):
    path = tmp_path / "released.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(dump.read_text())
    before = read_views(path)
    with open_database(str(path), create=False) as database:
        assert schema_differences(database) == []
        after = read_views(path)
        for view, rows in before.items():
            rows = list(map(with_one_level, rows))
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
