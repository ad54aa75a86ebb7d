"""`tokmend scan`."""

import shlex
import sys
from typing import Annotated, Any

import typer

from tokmend.cli import options
from tokmend.cli.options import Exit

_OWN = ("targets", "from_file", "fail_on", "runtimes")


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


def scan(
    context: typer.Context,
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="OWNER_OR_REPO...",
            help="Owners, repos or Hub URLs; - reads a list from standard input. "
            "Default: the targets in the settings.",
        ),
    ] = None,
    from_file: options.FromFile = None,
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
    reference: options.Reference = None,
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
    from tokmend.core.target_lists import gather_targets
    from tokmend.processes.signals import stop_on_signals
    from tokmend.settings import load_settings

    typed = gather_targets(targets or (), from_file or (), hub=True)
    limit = threshold(fail_on, load_settings(config).lint.fail_on)
    # Every other flag is the keyword of the same name.
    keywords = {name: value for name, value in context.params.items() if name not in _OWN}
    with stop_on_signals() as stop:
        result = scanning.scan(typed, runtimes=runtimes, stop=stop, **keywords)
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
