"""`tokmend check`."""

from typing import Annotated

import typer

from tokmend.cli import options

FORMATS = ("text", "json")


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    targets: Annotated[
        list[str],
        typer.Argument(metavar="TARGET...", help="A folder, a file or owner/name[@revision]."),
    ],
    select: options.Select = None,
    ignore: options.Ignore = None,
    runtime: options.Runtimes = None,
    corpus: options.Corpus = None,
    weights: options.Weights = False,
    notes: Annotated[
        bool, typer.Option("--notes", help="List notes, not just count them.")
    ] = False,
    format_: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help=f"One of {', '.join(FORMATS)}.")
    ] = "text",
    fail_on: options.FailOn = None,
    config: options.Config = None,
) -> None:
    """Lint tokenizers. Needs no database and no token."""
    from tokmend.api.checking import check_all, resolve_plan
    from tokmend.api.session import settings_for
    from tokmend.cli.verdicts import choose, exit_code, threshold
    from tokmend.core.findings import Severity
    from tokmend.report.check_json import check_json
    from tokmend.report.check_text import check_text

    format_ = choose("--format", format_, FORMATS)
    planned = [(target, settings_for(target, config)) for target in targets]
    limits = [threshold(fail_on, settings.lint.fail_on) for _, settings in planned]
    results = check_all(
        planned, lambda s: resolve_plan(s, select, ignore, runtime, corpus, weights)
    )
    if format_ == "json":
        typer.echo(check_json(results))
    else:
        typer.echo(check_text(results, notes=notes or bool(select) or Severity.NOTE in limits))
    judged = zip(results, limits, strict=True)
    raise typer.Exit(max(exit_code(each.status, each.findings, limit) for each, limit in judged))
