"""`tokmend show`: everything that is stored about one repo."""

import sys
from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.cli.stored import Format, open_stored


def show(
    repo: Annotated[str, typer.Argument(metavar="REPO", help="A scanned repo's name or URL.")],
    format: Format = "table",
    db: options.Database = None,
    config: options.Config = None,
) -> None:
    """Show one repo's findings, evidence, history and pull requests."""
    from tokmend.report.repo_page import write_repo

    with open_stored(db, config) as database:
        write_repo(database.show(repo), database.name, format, sys.stdout)
