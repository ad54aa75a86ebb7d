"""`tokmend report`: the whole picture, for people or for other tools."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.cli.stored import Owners, Repos, open_stored
from tokmend.core.errors import TokmendError

Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help="html, markdown, csv or json. Default: by the output's extension, or else markdown.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Default: standard output."),
]
When = Annotated[
    str,
    typer.Option(
        "--since",
        metavar="WHEN",
        help="What counts as new or resolved: a scan's number, a date, an age such as 7d, or last.",
    ),
]

_EXTENSIONS = {".html": "html", ".htm": "html", ".csv": "csv", ".json": "json"}


def report(
    format: Format = None,
    output: Output = None,
    owner: Owners = None,
    repo: Repos = None,
    since: When = "last",
    db: options.Database = None,
    config: options.Config = None,
) -> None:
    """Report what to fix first, what changed and what could not be checked."""
    from tokmend.report.render import render_report, write_report
    from tokmend.store.filters import FindingFilter, Since, split_commas
    from tokmend.targets.writing import write_output

    format = format or _EXTENSIONS.get(output.suffix.lower() if output else "", "markdown")
    scope, start = (
        FindingFilter(owners=split_commas(owner), repos=split_commas(repo)),
        Since.parse(since),
    )
    with open_stored(db, config) as database:
        if output is None or str(output) == "-":
            write_report(database, format, sys.stdout, scope, start)
            return
        output = output.expanduser()
        if database.is_sqlite and output.exists() and output.samefile(database.name):
            raise TokmendError(f"{output} is the database; give --output another name")
        write_output(output, render_report(database, format, scope, start).encode())
        print(f"Wrote {output}", file=sys.stderr)
