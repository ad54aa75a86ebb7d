"""`tokmend rename`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from tokmend.cli import options
from tokmend.core.arguments import choose

if TYPE_CHECKING:
    from tokmend.api.renaming import RenamePull, RenameResult


def rename(
    target: options.Target,
    names: Annotated[
        list[str],
        typer.Argument(metavar="OLD NEW [OLD NEW ...]", help="Each token, and then its new name."),
    ],
    diff: options.Diff = False,
    output: options.ChangedCopy = None,
    runtime: options.Runtimes = None,
    corpus: options.Corpus = None,
    pr: options.Pr = False,
    submit: options.SubmitPr = False,
    db: options.Database = None,
    format_: options.TextOrJson = "text",
    config: options.Config = None,
) -> None:
    """Give tokens new names at the same ids, in every file. Only a proved rename is written."""
    from tokmend.api import renaming
    from tokmend.core.errors import RefusedError, TokmendError
    from tokmend.core.findings import Status
    from tokmend.core.snapshots import NotCheckedError
    from tokmend.core.text import quote
    from tokmend.report.check_json import change_json, dump
    from tokmend.report.check_text import status_line

    as_json = choose("--format value", format_, options.TEXT_OR_JSON) == "json"
    if len(names) % 2:
        raise TokmendError(f"names go in pairs, OLD NEW, and {quote(names[-1])} has no new name")
    try:
        result = renaming.rename(
            target,
            zip(names[::2], names[1::2], strict=True),
            output=output,
            dry_run=diff,
            runtimes=runtime,
            corpus=corpus,
            pr=pr,
            submit=submit,
            db=db,
            config=config,
        )
    except NotCheckedError as error:
        if as_json:
            typer.echo(dump(_outcome(target, error.status, str(error))))
        else:
            typer.echo(status_line(target, error.status, str(error)), err=True)
        raise typer.Exit(options.Exit.NOT_CHECKED) from None
    except RefusedError as error:
        if as_json:
            typer.echo(dump(_outcome(target, Status.CHECKED, str(error)) | {"refused": True}))
        raise RefusedError(f"nothing was renamed: {error}") from None
    if as_json:
        text = dump(_outcome(target, Status.CHECKED, None) | change_json(result))
    else:
        text = "\n".join(_text(result, diff))
    typer.echo(text, err="-" in result.written)


def _outcome(target: str, status: str, reason: str | None) -> dict[str, object]:
    """Return the JSON fields that are there whether or not anything was renamed."""
    return {"target": target, "status": status, "reason": reason, "refused": False, "written": []}


def _text(result: "RenameResult", diff: bool) -> Iterator[str]:
    from tokmend.core.text import printable, quote
    from tokmend.report import patch_text
    from tokmend.report.corpus_text import change_count_lines

    verb = "renamed" if result.written else "would rename"
    for token in result.tokens:
        place = f" in {printable(token.folder)}" if token.folder else ""
        label = typer.style(verb, fg="green", bold=True)
        yield f"{label}: {quote(token.old)} to {quote(token.new)} at id {token.id}{place}"
    yield from patch_text.change_lines(result.changes)
    yield from patch_text.proof_lines(result.proof)
    yield from patch_text.loader_lines(result.loaders)
    yield from (f"   = note: {note}" for note in result.notes)
    if diff:
        yield from ("", *patch_text.diff_lines(result.files))
    yield from change_count_lines(result.corpus)
    yield from (f"Wrote {printable(path)}" for path in result.written)
    if result.pull_request:
        yield from ("", *_pull_lines(result.pull_request))


def _pull_lines(pull: "RenamePull") -> Iterator[str]:
    from tokmend.core.text import printable

    if pull.url:
        yield f"{'Opened' if pull.is_new else 'Already open:'} {printable(pull.url)}"
        return
    yield from (f"# {pull.title}", "", *map(printable, pull.description.split("\n")), "")
    yield "This is a preview. Add --submit to open the pull request."
