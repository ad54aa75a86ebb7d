"""What the commands that read the database share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tokmend import Database

Format = Annotated[
    str, typer.Option("--format", metavar="FORMAT", help="table, json, jsonl or csv.")
]
Owners = Annotated[
    list[str] | None, typer.Option("--owner", metavar="OWNER", help="Only these owners' repos.")
]
Repos = Annotated[
    list[str] | None,
    typer.Option("--repo", metavar="PATTERN", help="Only these repos; * and ? are wildcards."),
]
Teams = Annotated[
    list[str] | None,
    typer.Option("--team", metavar="TEAM", help="Only the repos of these teams in the settings."),
]


@contextmanager
def open_stored(db: str | None, config: Path | None) -> Iterator["Database"]:
    """Open the database of an earlier scan; a reader never creates one."""
    from tokmend.api.database import Database

    with Database(db, config=config) as database:
        try:
            yield database
            sys.stdout.flush()
        except BrokenPipeError:
            # `| head` has read enough. Typer would exit with 1, which stands for findings.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
