"""`tokmend review`."""

from typing import Annotated

import typer

import tokmend
from tokmend.cli import options
from tokmend.cli.options import Exit
from tokmend.core.arguments import choose


def review(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET...",
            help="A pull request's URL or owner/name#N, a repo, or an owner; "
            "- reads a list from standard input.",
        ),
    ] = None,
    from_file: options.FromFile = None,
    submit: Annotated[
        bool,
        typer.Option("--submit", help="Keep one comment on each harmful one. Default: a preview."),
    ] = False,
    event: Annotated[
        str | None,
        typer.Option(
            "--event",
            metavar="FILE",
            help="Read only the pull request or push that this Hub webhook payload names, "
            "if it is among the targets; - reads it from standard input.",
        ),
    ] = None,
    db: options.Database = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    runtime: options.Runtimes = None,
    reference: options.Reference = None,
    corpus: options.Corpus = None,
    weights: options.Weights = False,
    notes: Annotated[
        bool, typer.Option("--notes", help="List notes, not just count them.")
    ] = False,
    format_: options.TextOrJson = "text",
    fail_on: options.FailOn = None,
    config: options.Config = None,
) -> None:
    """Say what other people's pull requests introduce and cure."""
    from tokmend.cli.exits import threshold
    from tokmend.core.findings import Severity
    from tokmend.core.target_lists import gather_targets
    from tokmend.processes.signals import stop_on_signals
    from tokmend.settings import load_settings

    format_ = choose("--format value", format_, options.TEXT_OR_JSON)
    limit = threshold(fail_on, load_settings(config).lint.fail_on)
    typed = gather_targets(targets or (), from_file or (), hub=True)
    with stop_on_signals() as stop:
        result = tokmend.review(
            typed,
            submit=submit,
            event=event,
            db=db,
            select=select,
            ignore=ignore,
            runtimes=runtime,
            reference=reference,
            corpus=corpus,
            weights=weights,
            config=config,
            stop=stop,
        )
    notes = notes or limit is Severity.NOTE
    typer.echo(result.as_json() if format_ == "json" else result.as_text(notes=notes))
    if not submit and any(review.comment and review.comment.text for review in result.reviews):
        typer.echo("Nothing was written to the Hub; --submit does that.", err=True)
    if result.failed or result.stopped:
        raise typer.Exit(Exit.NOT_CHECKED)
    raise typer.Exit(Exit.FINDINGS if result.reaches(limit) else Exit.FINE)
