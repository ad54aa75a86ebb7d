"""`tokmend sql`: a read-only query."""

import sys
from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.cli.stored import Format, open_stored
from tokmend.core.errors import TokmendError

Query = Annotated[
    str, typer.Argument(metavar="QUERY", help="One SELECT, or - to read it from standard input.")
]
Parameters = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="NAME=VALUE", help="The value of :NAME. Repeatable."),
]


def sql(
    query: Query,
    param: Parameters = None,
    format: Format = "table",
    db: options.Database = None,
    config: options.Config = None,
) -> None:
    """Run a read-only SQL query.

    The views are current_findings, accepted_findings, resolved_findings, rule_summary, coverage,
    id_drift, pull_requests and replies.
    """
    from tokmend.core.user_files import MAX_USER_FILE_BYTES, decode_typed
    from tokmend.report.formats import write_rows

    parameters = dict(map(_parameter, param or ()))
    if query == "-":
        query = decode_typed(sys.stdin.buffer.read(MAX_USER_FILE_BYTES), "standard input")
    with open_stored(db, config) as database, database.stream_sql(query, parameters) as result:
        columns, rows = result
        write_rows(rows, columns, format, sys.stdout)


def _parameter(typed: str) -> tuple[str, str]:
    name, equals, value = typed.partition("=")
    if not equals:
        raise TokmendError(f"write --param {typed}=VALUE")
    return name.strip().removeprefix(":"), value
