"""The output formats that every query shares: table, JSON, JSON Lines and CSV."""

import csv
import json
import math
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain, islice
from typing import Any, TextIO

from msgspec import Struct
from msgspec.structs import asdict
from rich.cells import cell_len, set_cell_size

from tokmend.core.arguments import choose
from tokmend.core.text import printable

FORMATS = ("table", "json", "jsonl", "csv")
Row = Mapping[str, Any]

# Column widths come from the first rows, so that a long result streams.
_MEASURED_ROWS = 1000
_NARROWEST_CUT = 24
# What a spreadsheet would run as a formula, at the start of a cell or after a semicolon,
# which separates cells in many locales.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")
# JSON allows these as they are, but a terminal may act on them.
_RAW_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def write_rows(rows: Iterable[Row], columns: Sequence[str], format: str, out: TextIO) -> None:
    """Stream rows. A table and CSV show `columns`; JSON shows each row whole."""
    format, rest = choose("format", format, FORMATS), iter(rows)
    # A query that fails does so before any header is written.
    rows = chain(list(islice(rest, 1)), rest)
    match format:
        case "table":
            width = shutil.get_terminal_size().columns if out.isatty() else None
            out.writelines(table_lines(rows, columns, width))
        case "json":
            out.writelines(json_array(rows))
            out.write("\n")
        case "jsonl":
            out.writelines(f"{to_json(row)}\n" for row in rows)
        case "csv":
            writer = csv.writer(out, lineterminator="\n")
            writer.writerow(map(_csv_cell, columns))
            writer.writerows([_csv_cell(row[column]) for column in columns] for row in rows)


def to_json(value: object) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain)
    except ValueError:
        # JSON has no infinity or NaN.
        finite = json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None)
        text = json.dumps(finite, ensure_ascii=False)
    return _RAW_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def json_array(rows: Iterable[object]) -> Iterator[str]:
    """Yield a JSON array with one row a line."""
    empty = True
    for row in rows:
        yield f"{'[' if empty else ','}\n  {to_json(row)}"
        empty = False
    yield "[]" if empty else "\n]"


def _plain(value: object) -> object:
    match value:
        case datetime():
            moment = value.astimezone(UTC) if value.tzinfo else value
            return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
        case date():
            return value.isoformat()
        case Decimal():
            return int(value) if math.isfinite(value) and value == int(value) else float(value)
        case bytes() | memoryview():
            return value.hex()
        case Mapping():
            return dict(value)
        case Struct():
            return asdict(value)
    return str(value)


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case str() | int() | float():
            return printable(str(value))
        case list() | tuple() if all(isinstance(item, str) for item in value):
            return printable(", ".join(value))
        case list() | tuple() | Mapping():
            return printable(to_json(value))
    return printable(str(_plain(value)))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _csv_cell(value: object) -> str:
    return _text(value) if _is_number(value) else _FORMULA.sub(r"\1'", _text(value))


def table_lines(rows: Iterable[Row], columns: Sequence[str], width: int | None) -> Iterator[str]:
    """Align columns under a header. Given a `width`, cut the last column to fit it."""
    rest = iter(rows)
    first = list(islice(rest, _MEASURED_ROWS))
    numeric = [any(_is_number(row[column]) for row in first) for column in columns]
    widths = [
        max(cell_len(_text(value)) for value in (column, *(row[column] for row in first)))
        for column in columns
    ]
    room = width - sum(widths[:-1]) - 2 * (len(columns) - 1) if width else 0
    for row in chain([{column: column for column in columns}], first, rest):
        cells = [
            _pad(_text(row[column]), size, right)
            for column, size, right in zip(columns, widths, numeric, strict=True)
        ]
        if room >= _NARROWEST_CUT and cells and cell_len(cells[-1].rstrip()) > room:
            cells[-1] = set_cell_size(cells[-1], room - 1) + "…"
        yield "  ".join(cells).rstrip() + "\n"


def _pad(text: str, size: int, right: bool) -> str:
    padding = " " * (size - cell_len(text))
    return padding + text if right else text + padding
