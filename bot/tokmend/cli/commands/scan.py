"""`tokmend scan`."""

import shlex
import sys
from typing import Annotated, Any

import typer

from tokmend.cli import options
from tokmend.cli.options import Exit


def register(app: typer.Typer) -> None:
    app.command()(scan)


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


def scan(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="OWNER_OR_REPO...",
            help="Owners, repos or Hub URLs; - reads a list from standard input. "
            "Default: the targets in the settings.",
        ),
    ] = None,
    from_file: Annotated[
        list[str] | None, _option("--from-file", "FILE", "A list of targets, one a line.")
    ] = None,
    whole_hub: Annotated[bool, typer.Option("--all", help="Every model repo on the Hub.")] = False,
    include: Annotated[
        list[str] | None, _option("--include", "PATTERN", "Only repos that match. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _option("--exclude", "PATTERN", "No repos that match. Repeatable.")
    ] = None,
    search: Annotated[
        str | None, _option("--search", "TEXT", "List only repos with this in their id.")
    ] = None,
    tags: Annotated[
        list[str] | None, _option("--tag", "TAG", "List only repos with this tag. Repeatable.")
    ] = None,
    base_model: Annotated[
        str | None, _option("--base-model", "REPO", "List only repos derived from this one.")
    ] = None,
    top: Annotated[
        int | None, _option("--top", "N", "List only each owner's N most downloaded repos.")
    ] = None,
    db: options.Database = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    runtimes: options.Runtimes = None,
    corpus: options.Corpus = None,
    weights: options.Weights = False,
    fail_on: options.FailOn = None,
    workers: Annotated[
        int | None, _option("--workers", "N", "Analysis processes. Default: one a core, up to 8.")
    ] = None,
    cluster: Annotated[
        str | None, _option("--cluster", "ADDRESS", "Analyse on this Dask scheduler's workers.")
    ] = None,
    concurrency: Annotated[
        int | None, _option("--concurrency", "N", "Requests at once. Default: 32.")
    ] = None,
    quota_reserve: Annotated[
        float | None,
        _option("--quota-reserve", "SHARE", "Share of the quota to leave unused. Default: 0.05."),
    ] = None,
    cache_size: Annotated[
        str | None, _option("--cache-size", "SIZE", "Cap on the file cache. Default: 10 GB.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Check Hub repos and store the findings; unchanged repos are skipped."""
    from tokmend.api import scanning
    from tokmend.cli.exits import threshold
    from tokmend.processes.signals import stop_on_signals
    from tokmend.settings import load_settings

    typed = _gather(targets or [], from_file or [])
    limit = threshold(fail_on, load_settings(config).lint.fail_on)
    with stop_on_signals() as stop:
        result = scanning.scan(
            typed,
            db=db,
            whole_hub=whole_hub,
            include=include or (),
            exclude=exclude or (),
            search=search,
            tags=tags or (),
            base_model=base_model,
            top=top,
            select=select or (),
            ignore=ignore or (),
            runtimes=runtimes,
            corpus=corpus,
            weights=weights,
            workers=workers,
            cluster=cluster,
            concurrency=concurrency,
            quota_reserve=quota_reserve,
            cache_size=cache_size,
            config=config,
            stop=stop,
        )
    for line in result.gaps():
        print(line, file=sys.stderr)
    print(result)
    if any(result.severities.values()):
        # A URL may hold a password, so it is not repeated.
        flag = f" --db {'URL' if '://' in db else shlex.quote(db)}" if db else ""
        print(f"Run `tokmend findings{flag}` to list the findings.", file=sys.stderr)
    if not result.covered:
        raise typer.Exit(Exit.NOT_CHECKED)
    raise typer.Exit(Exit.FINDINGS if result.reaches(limit) else Exit.FINE)


def _gather(arguments: list[str], files: list[str]) -> list[str]:
    from pathlib import Path

    from tokmend.core.target_lists import STDIN, read_hub_targets

    typed = []
    for text in arguments:
        is_list = text == STDIN or (text.lower().endswith(".txt") and Path(text).is_file())
        typed += read_hub_targets(text) if is_list else [text]
    return typed + [target for file in files for target in read_hub_targets(file)]
