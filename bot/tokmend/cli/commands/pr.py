"""`tokmend pr`: open, follow and withdraw pull requests."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokmend.cli.options import Config, Corpus, Database, Exit, Ignore, Runtimes, Select, Weights
from tokmend.cli.stored import Format
from tokmend.core.errors import TokmendError, unknown_name

if TYPE_CHECKING:
    from tokmend.publish.events import PullEvent
    from tokmend.publish.publisher import Publisher
    from tokmend.settings import Settings

Allow = Annotated[
    list[str] | None,
    typer.Option(
        "--allow",
        metavar="OWNER",
        help="An owner, or one repo, that may get pull requests. Repeat, or use commas.",
    ),
]
UnsafeRules = Annotated[
    list[str] | None,
    typer.Option("--unsafe-rule", metavar="RULE", help="Also offer this rule's unsafe fix."),
]
Submit = Annotated[bool, typer.Option("--submit", help="Write to the Hub. Default: a preview.")]

_LIST_COLUMNS = ("repo", "state", "url", "rules", "confirmed", "created_at", "reason")

pr = typer.Typer(help="Open, follow and withdraw pull requests.", no_args_is_help=True)


@pr.command("open")
def open_(
    db: Database = None,
    allow: Allow = None,
    unsafe_rule: UnsafeRules = None,
    submit: Submit = False,
    select: Select = None,
    ignore: Ignore = None,
    runtime: Runtimes = None,
    weights: Weights = False,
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
    from tokmend.publish.opening import open_pulls
    from tokmend.publish.preview import Preview

    settings = _settings(config, allow, unsafe_rule)
    if not settings.publish.allow:
        raise TokmendError("no owner is allowed; name one with --allow, or under [publish]")
    if submit and output:
        raise TokmendError("--output writes a preview's patches; leave out --submit")
    preview = Preview(output)
    lint = {"select": select, "ignore": ignore, "runtimes": runtime, "corpus": corpus}
    with _publisher(settings, db, submit, weights=weights, **lint) as publisher:
        events = _show(open_pulls(publisher, preview, again=again))
    for line in preview.lines():
        print(line)
    _finish(events, submit)


@pr.command()
def sync(
    db: Database = None,
    submit: Submit = False,
    allow: Allow = None,
    unsafe_rule: UnsafeRules = None,
    runtime: Runtimes = None,
    weights: Weights = False,
    config: Config = None,
) -> None:
    """Record merges and closures; with --submit, withdraw or replace what is obsolete."""
    from tokmend.publish.syncing import sync_pulls

    settings = _settings(config, allow, unsafe_rule)
    with _publisher(settings, db, submit, runtimes=runtime, weights=weights) as publisher:
        _finish(_show(sync_pulls(publisher)), submit)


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
    from tokmend.settings import load_settings
    from tokmend.store.database import open_database
    from tokmend.store.pull_queries import list_pulls
    from tokmend.store.pull_records import PullState

    wanted = state and state.strip().lower()
    if wanted and wanted not in tuple(PullState):
        raise unknown_name("state", wanted, PullState, f"Use {', '.join(PullState)}.")
    with open_database(load_settings(config).database(db), create=False) as database:
        rows = [row for row in list_pulls(database) if not wanted or row["state"] == wanted]
    write_rows(rows, _LIST_COLUMNS, format, sys.stdout)


@pr.command()
def why(
    repo: Annotated[str, typer.Argument(metavar="REPO")],
    db: Database = None,
    allow: Allow = None,
    unsafe_rule: UnsafeRules = None,
    runtime: Runtimes = None,
    weights: Weights = False,
    config: Config = None,
) -> None:
    """Name the gates that hold a repo's fixes back."""
    from tokmend.publish.explaining import explain, named_repo

    settings = _settings(config, allow, unsafe_rule)
    with _publisher(settings, db, False, runtimes=runtime, weights=weights) as publisher:
        _show(explain(publisher, named_repo(publisher.database, repo)))


@pr.command()
def withdraw(
    repo: Annotated[str | None, typer.Argument(metavar="[REPO]")] = None,
    rule: Annotated[
        list[str] | None,
        typer.Option("--rule", metavar="RULE", help="Those that fix this rule. Repeatable."),
    ] = None,
    repo_flag: Annotated[
        str | None, typer.Option("--repo", metavar="REPO", help="The same as the argument.")
    ] = None,
    db: Database = None,
    submit: Submit = False,
    config: Config = None,
) -> None:
    """Recall the open pull requests of a repo or a rule. A preview unless --submit."""
    from tokmend.lint.selection import rule_names
    from tokmend.publish.explaining import named_repo
    from tokmend.publish.withdrawing import recall

    if repo and repo_flag:
        raise TokmendError("name one repo, as the argument or with --repo")
    typed, rules = repo or repo_flag, rule_names(rule or ())
    if not typed and not rules:
        raise TokmendError("name a repo, or a rule with --rule")
    with _publisher(_settings(config, None, None), db, submit) as publisher:
        found = named_repo(publisher.database, typed) if typed else None
        _finish(_show(recall(publisher, found, rules)), submit)


def _settings(config: Path | None, allow: list[str] | None, unsafe: list[str] | None) -> "Settings":
    """A flag replaces the file's list, so that a command can be narrower than the schedule."""
    from msgspec.structs import replace

    from tokmend.publish.publisher import tidy_settings
    from tokmend.settings import load_settings

    settings = load_settings(config)
    publish = replace(
        settings.publish,
        allow=tuple(allow or settings.publish.allow),
        unsafe_rules=tuple(unsafe or settings.publish.unsafe_rules),
    )
    return replace(settings, publish=tidy_settings(publish))


@contextmanager
def _publisher(
    settings: "Settings", db: str | None, submit: bool, **lint: Any
) -> Iterator["Publisher"]:
    from tokmend.lint.selection import LintPlan
    from tokmend.processes.signals import stop_on_signals
    from tokmend.publish.publisher import start_publisher
    from tokmend.store.database import open_database
    from tokmend.workers.pool import LocalWorkers

    with open_database(settings.database(db), create=False) as database:
        plan = LintPlan.resolve(settings, **lint)
        with (
            LocalWorkers(1) as workers,
            stop_on_signals() as stop,
            start_publisher(
                database, settings.publish, plan, workers, submit=submit, stop=stop
            ) as publisher,
        ):
            yield publisher
    if stop.is_set():
        print("Stopped early; the same command carries on.", file=sys.stderr)
        raise typer.Exit(Exit.NOT_CHECKED)


def _show(events: Iterable["PullEvent"]) -> list["PullEvent"]:
    from tokmend.publish.events import lines

    arriving, kept = tee(events)
    for line in lines(arriving):
        print(line, flush=True)
    return list(kept)


def _finish(events: list["PullEvent"], submit: bool) -> None:
    from tokmend.publish.events import Action, count_actions

    note = "" if submit else " Nothing was written to the Hub; --submit does that."
    print(f"{count_actions(events).capitalize()}.{note}", file=sys.stderr)
    if any(event.action is Action.FAILED for event in events):
        raise typer.Exit(Exit.NOT_CHECKED)
