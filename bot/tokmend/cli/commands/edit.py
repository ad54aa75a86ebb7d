"""`tokmend edit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tokmend
from tokmend.cli import options
from tokmend.core.arguments import choose
from tokmend.core.errors import TokmendError
from tokmend.core.text import quote

if TYPE_CHECKING:
    from tokmend.api.editing import EditResult


def _repeatable(flag: str, metavar: str, help: str) -> object:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeatable.")


def edit(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET...",
            help="A folder, a file or owner/name[@branch]; - reads a list from standard input.",
        ),
    ] = None,
    from_file: options.FromFile = None,
    add_token: Annotated[
        list[str] | None, _repeatable("--add-token", "TEXT", "Add a token at the next free id.")
    ] = None,
    remove_token: Annotated[
        list[str] | None, _repeatable("--remove-token", "TEXT", "Remove a token; no id may shift.")
    ] = None,
    set_: Annotated[
        list[str] | None, _repeatable("--set", "ROLE=TOKEN", "Give pad, eos or another role.")
    ] = None,
    add_stop_token: Annotated[
        list[str] | None, _repeatable("--add-stop-token", "TOKEN", "Stop generation there too.")
    ] = None,
    chat_template: Annotated[
        Path | None,
        typer.Option("--chat-template", metavar="FILE", help="Replace the chat template."),
    ] = None,
    support: Annotated[
        list[str] | None,
        _repeatable(
            "--support",
            "NAME",
            "Add to the chat template: assistant-mask, developer, typed-content, null-content "
            "or prefix-preserving.",
        ),
    ] = None,
    will_resize: Annotated[
        bool,
        typer.Option(
            "--will-resize", help="Add tokens beyond the embeddings: you will resize them."
        ),
    ] = False,
    diff: options.Diff = False,
    output: options.ChangedCopy = None,
    pr: options.Pr = False,
    submit: options.SubmitPr = False,
    db: options.Database = None,
    runtime: options.Runtimes = None,
    corpus: options.Corpus = None,
    weights: options.Weights = False,
    format_: options.TextOrJson = "text",
    config: options.Config = None,
) -> None:
    """Add or remove tokens, set roles and stop tokens, or change the chat template."""
    from tokmend.core.target_lists import gather_targets
    from tokmend.processes.signals import stop_on_signals

    format_ = choose("--format value", format_, options.TEXT_OR_JSON)
    with stop_on_signals() as stop:
        result = tokmend.edit(
            gather_targets(targets or (), from_file or (), hub=False),
            add_tokens=add_token or (),
            remove_tokens=remove_token or (),
            roles=_roles(set_ or []),
            add_stop_tokens=add_stop_token or (),
            chat_template=chat_template,
            support=support or (),
            will_resize=will_resize,
            output=output,
            dry_run=diff,
            pr=pr,
            submit=submit,
            db=db,
            runtimes=runtime,
            corpus=corpus,
            weights=weights,
            config=config,
            stop=stop,
        )
    if format_ == "json":
        typer.echo(_json(result), err=any("-" in edited.written for edited in result.targets))
    else:
        _print_text(result, diff=diff, pr=pr, submit=submit)
    if any(target.refused for target in result.targets):
        raise typer.Exit(options.Exit.FATAL)
    failed = result.pull_requests and result.pull_requests.failed
    if failed or any(target.reason for target in result.targets):
        raise typer.Exit(options.Exit.NOT_CHECKED)


def _json(result: "EditResult") -> str:
    import msgspec

    from tokmend.report.check_json import change_json, dump

    pulls = msgspec.to_builtins(result.pull_requests)
    return dump({"targets": list(map(change_json, result.targets)), "pull_requests": pulls})


def _print_text(result: "EditResult", *, diff: bool, pr: bool, submit: bool) -> None:
    from tokmend.cli.publishing import print_result
    from tokmend.report.patch_text import edit_lines

    for edited in result.targets:
        # A pull request's text says the same, once for all the repos that share it.
        if not (pr and edited.applied and not diff):
            text = "\n".join(edit_lines(edited, diff=diff, is_preview=diff or pr))
            typer.echo(text, err=bool(edited.reason) or "-" in edited.written)
    if result.pull_requests:
        print_result(result.pull_requests, submit)


def _roles(typed: list[str]) -> dict[str, str]:
    roles: dict[str, str] = {}
    for pair in typed:
        role, equals, token = pair.partition("=")
        if not equals:
            raise TokmendError(f"--set takes ROLE=TOKEN, such as pad=<pad>, and not {quote(pair)}")
        if roles.setdefault(role, token) != token:
            raise TokmendError(f"--set gives the role {quote(role)} to two tokens")
    return roles
