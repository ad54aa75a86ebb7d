"""`tokmend convert`."""

from pathlib import Path
from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.core.arguments import choose


def convert(
    target: options.Target,
    output: Annotated[Path, typer.Option("--output", metavar="DIR", help="The folder to write.")],
    pattern: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="For a tiktoken table: the pattern that splits a text."),
    ] = None,
    runtime: options.Runtimes = None,
    format_: options.TextOrJson = "text",
    config: options.Config = None,
) -> None:
    """Write a tokenizer.json with the ids of another format. Only a proved result is written."""
    import msgspec

    from tokmend.api import converting
    from tokmend.core.errors import RefusedError
    from tokmend.core.snapshots import NotCheckedError
    from tokmend.core.text import printable
    from tokmend.report.check_json import dump
    from tokmend.report.check_text import status_line

    format_ = choose("--format value", format_, options.TEXT_OR_JSON)
    try:
        result = converting.convert(
            target, output, pattern=pattern, runtimes=runtime, config=config
        )
    except NotCheckedError as error:
        typer.echo(status_line(target, error.status, str(error)), err=True)
        raise typer.Exit(options.Exit.NOT_CHECKED) from None
    except RefusedError as error:
        raise RefusedError(f"nothing was converted: {error}") from None
    if format_ == "json":
        typer.echo(dump(msgspec.to_builtins(result)))
        return
    typer.echo(f"{typer.style('converted', fg='green', bold=True)}: {printable(result.source)}")
    for label, sentences in (("proof", result.proof), ("note", result.notes)):
        for sentence in sentences:
            typer.echo(f"   = {label}: {sentence}")
    for path in result.written:
        typer.echo(f"Wrote {printable(path)}")
