"""What the commands that read the database share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tokmend.core.text import counted

if TYPE_CHECKING:
    from tokmend.store.database import Store
    from tokmend.store.filters import FindingFilter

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


@contextmanager
def open_stored(db: str | None, config: Path | None) -> Iterator["Store"]:
    """Open the database of an earlier scan; a reader never creates one."""
    from tokmend.settings.loading import load_settings
    from tokmend.store.database import open_database

    with open_database(load_settings(config).database(db), create=False) as database:
        try:
            yield database
            sys.stdout.flush()
        except BrokenPipeError:
            # `| head` has read enough. Typer would exit with 1, which stands for findings.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn_of_gaps(database: "Store", wanted: "FindingFilter") -> None:
    """An empty list must not pass for a clean bill of health."""
    from tokmend.store.queries import count_statuses

    with database.read() as connection:
        statuses = count_statuses(connection, wanted)
    sys.stdout.flush()
    if not any(statuses.values()):
        print("note: no scanned repo matches.", file=sys.stderr)
    elif count := sum(count for status, count in statuses.items() if not status.is_verdict):
        query = "SELECT repo, status, reason FROM coverage WHERE status <> 'checked'"
        note = f'{counted(count, "repo")} could not be checked; `tokmend sql` lists them: "{query}"'
        print(f"note: {note}", file=sys.stderr)
