"""`tokmend prune`."""

from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.core.errors import TokmendError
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
    cache_size: Annotated[
        str | None,
        typer.Option(
            "--cache-size", metavar="SIZE", help="Shrink the file cache to this; 0 empties it."
        ),
    ] = None,
    db: options.Database = None,
    config: options.Config = None,
) -> None:
    """Forget old scans and shrink the file cache."""
    from tokmend.settings.loading import load_settings
    from tokmend.settings.scan import parse_size
    from tokmend.store.database import open_database
    from tokmend.store.file_cache import FileCache
    from tokmend.store.recording import prune_scans

    settings = load_settings(config)
    try:
        cache_bytes = parse_size(settings.scan.cache_size if cache_size is None else cache_size)
    except ValueError as error:
        raise TokmendError(str(error)) from None
    if (keep := settings.scan.keep_scans if keep is None else keep) is None:
        print("Kept every scan; --keep-scans N forgets the older ones.")
    else:
        with open_database(settings.database(db), create=False) as database:
            print(f"Forgot {counted(prune_scans(database, keep), 'scan')}.")
    cache = FileCache()
    print(f"Freed {cache.trim(cache_bytes) / 2**20:,.1f} MB of the file cache.")
    cache.close()
