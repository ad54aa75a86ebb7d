"""`tokmend prune`."""

from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.core.text import counted


def prune(
    keep: Annotated[
        int | None,
        typer.Option(
            "--keep-scans",
            metavar="N",
            help="Forget all but the latest N scans. Current findings and pull requests stay.",
        ),
    ] = None,
    gone: Annotated[
        bool,
        typer.Option("--gone", help="Forget excluded repos, and those that two scans found gone."),
    ] = False,
    cache_size: Annotated[
        str | None,
        typer.Option(
            "--cache-size", metavar="SIZE", help="Shrink the file cache to this; 0 empties it."
        ),
    ] = None,
    db: options.Database = None,
    config: options.Config = None,
) -> None:
    """Forget old scans and repos, and shrink the file cache."""
    from tokmend.api import database

    result = database.prune(database.load_settings(config), db, keep, gone, cache_size)
    if result.scans is None:
        print("Kept every scan; --keep-scans N forgets the older ones.")
    else:
        print(f"Forgot {counted(result.scans, 'scan')}.")
    if result.repos is not None:
        print(f"Forgot {counted(result.repos, 'repo')}.")
    if result.waiting:
        print(f"Kept {counted(result.waiting, 'repo')} that a second scan has yet to find gone.")
    print(f"Freed {result.freed_bytes / 2**20:,.1f} MB of the file cache.")
