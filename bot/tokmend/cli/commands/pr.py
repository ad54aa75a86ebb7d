"""`tokmend pr`: open, follow and withdraw pull requests."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import tokmend
from tokmend.cli.options import (
    Config,
    Corpus,
    Database,
    Ignore,
    OfferedFixes,
    Reference,
    Runtimes,
    Select,
    UnsafeRules,
    Weights,
)
from tokmend.cli.publishing import publish_and_print
from tokmend.cli.stored import Format

Allow = Annotated[
    list[str] | None,
    typer.Option(
        "--allow",
        metavar="OWNER",
        help="An owner, or one repo, that may get pull requests. Repeat, or use commas.",
    ),
]
Submit = Annotated[bool, typer.Option("--submit", help="Write to the Hub. Default: a preview.")]

_LIST_COLUMNS = ("repo", "state", "url", "rules", "confirmed", "created_at", "reason", "replies")

pr = typer.Typer(help="Open, follow and withdraw pull requests.", no_args_is_help=True)


@pr.command("open")
def open_(
    db: Database = None,
    allow: Allow = None,
    fixes: OfferedFixes = None,
    unsafe_rule: UnsafeRules = None,
    submit: Submit = False,
    select: Select = None,
    ignore: Ignore = None,
    runtime: Runtimes = None,
    weights: Weights = False,
    reference: Reference = None,
    corpus: Corpus = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", metavar="DIR", help="Write the preview's patches here."),
    ] = None,
    again: Annotated[
        bool,
        typer.Option("--again", help="Also offer fixes that were recalled or merged before."),
    ] = False,
    config: Config = None,
) -> None:
    """Preview, or with --submit open, one verified pull request a repo."""
    lint: dict[str, object] = {
        "select": select,
        "ignore": ignore,
        "runtimes": runtime,
        "corpus": corpus,
    }
    terms = {"allow": allow, "fixes": fixes, "unsafe_rules": unsafe_rule, "again": again}
    places = {"db": db, "output": output, "config": config}
    lint |= {"weights": weights, "reference": reference}
    publish_and_print(tokmend.open_pull_requests, submit, **places, **lint, **terms)


@pr.command()
def sync(
    db: Database = None,
    submit: Submit = False,
    allow: Allow = None,
    fixes: OfferedFixes = None,
    unsafe_rule: UnsafeRules = None,
    ignore: Ignore = None,
    runtime: Runtimes = None,
    weights: Weights = False,
    config: Config = None,
) -> None:
    """Record merges and closures; with --submit, withdraw or replace what is obsolete."""
    terms = {
        "allow": allow,
        "fixes": fixes,
        "unsafe_rules": unsafe_rule,
        "ignore": ignore,
        "runtimes": runtime,
        "weights": weights,
    }
    publish_and_print(tokmend.sync_pull_requests, submit, db=db, config=config, **terms)


@pr.command("list")
def list_(
    db: Database = None,
    state: Annotated[
        str | None, typer.Option("--state", metavar="STATE", help="Only those in this state.")
    ] = None,
    format: Format = "table",
    config: Config = None,
) -> None:
    """Show the recorded pull requests, with their states and links."""
    from tokmend.report.formats import write_rows

    rows = tokmend.list_pull_requests(db=db, state=state, config=config)
    write_rows(rows, _LIST_COLUMNS, format, sys.stdout)


@pr.command()
def why(
    repo: Annotated[str, typer.Argument(metavar="REPO")],
    db: Database = None,
    allow: Allow = None,
    fixes: OfferedFixes = None,
    unsafe_rule: UnsafeRules = None,
    runtime: Runtimes = None,
    weights: Weights = False,
    config: Config = None,
) -> None:
    """Name the gates that hold a repo's fixes back."""
    result = tokmend.explain_pull_request(
        repo,
        db=db,
        allow=allow,
        fixes=fixes,
        unsafe_rules=unsafe_rule,
        runtimes=runtime,
        weights=weights,
        config=config,
    )
    print(*(event.line() for event in result.events), sep="\n")


@pr.command()
def withdraw(
    repo: Annotated[str | None, typer.Argument(metavar="[REPO]")] = None,
    rule: Annotated[
        list[str] | None,
        typer.Option("--rule", metavar="RULE", help="Those that fix this rule. Repeatable."),
    ] = None,
    db: Database = None,
    submit: Submit = False,
    config: Config = None,
) -> None:
    """Recall the open pull requests of a repo or a rule. A preview unless --submit."""
    publish_and_print(
        tokmend.withdraw_pull_requests, submit, repo=repo, rules=rule, db=db, config=config
    )
