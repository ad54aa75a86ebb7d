import csv
import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokmend.report.formats import table_lines, write_rows


def written(rows, format, columns=("a",)):
    out = io.StringIO()
    write_rows(iter(rows), columns, format, out)
    return out.getvalue()


def test_a_table_aligns_wide_characters_and_numbers():
    rows = [{"a": "日本", "n": 5, "z": None}, {"a": "x", "n": 120, "z": ["p", "q"]}]
    assert written(rows, "TABLE", "anz") == "a       n  z\n日本    5\nx     120  p, q\n"


def test_only_a_terminal_cuts_the_last_column():
    rows = [{"a": "x", "b": "y" * 99}]
    assert list(table_lines(rows, "ab", 30))[1] == f"x  {'y' * 26}…\n"
    assert "y" * 99 in written(rows, "table", "ab")


@pytest.mark.parametrize(
    ("format", "expected"), [("table", "a\n"), ("json", "[]\n"), ("jsonl", ""), ("csv", "a\n")]
)
def test_no_rows(format, expected):
    assert written([], format) == expected


def test_values_that_json_lacks():
    values = [datetime(2026, 1, 2, 3, tzinfo=UTC), Decimal(7), Decimal("1.5"), b"\0", float("inf")]
    assert (
        written([{"a": values}], "jsonl") == '{"a": ["2026-01-02T03:00:00Z", 7, 1.5, "00", null]}\n'
    )


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=A1", "'=A1"),
        (" +1", "' +1"),
        ("-x", "'-x"),
        ("@x", "'@x"),
        ("\t=A1", "\\t=A1"),
        ("a;=A1", "a;'=A1"),
        ("a=b", "a=b"),
        (-1, "-1"),
    ],
)
def test_a_spreadsheet_runs_no_formula(value, cell):
    assert list(csv.reader(io.StringIO(written([{"a": value}], "csv"))))[1] == [cell]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(min_size=1), max_size=4))
def test_any_text_keeps_to_its_row(texts):
    rows = [{"a": text} for text in texts]
    assert json.loads(written(rows, "json")) == rows
    assert list(map(json.loads, written(rows, "jsonl").splitlines())) == rows
    assert len(list(csv.reader(io.StringIO(written(rows, "csv"))))) == len(rows) + 1
    assert len(written(rows, "table").splitlines()) == len(rows) + 1
