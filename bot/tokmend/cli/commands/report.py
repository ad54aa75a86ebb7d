"""`tokmend report`: the whole picture, for people or for other tools."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.cli.stored import Owners, Repos, Teams, open_stored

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


def report(
    format: Format = None,
    output: Output = None,
    owner: Owners = None,
    repo: Repos = None,
    team: Teams = None,
    since: When = "last",
    db: options.Database = None,
    config: options.Config = None,
) -> None:
    """Report what to fix first, what changed and what could not be checked."""
    with open_stored(db, config) as database:
        database.report(
            format, output=output or "-", owner=owner, repo=repo, team=team, since=since
        )
    if output and str(output) != "-":
        print(f"Wrote {output}", file=sys.stderr)
