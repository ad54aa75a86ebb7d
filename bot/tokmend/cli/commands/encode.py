"""`tokmend encode`."""

from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.core.arguments import choose


def encode(
    target: options.Target,
    text: Annotated[
        str | None,
        typer.Argument(metavar="[TEXT]", help="Put -- before a text that starts with a dash."),
    ] = None,
    corpus: options.Corpus = None,
    runtime: options.Runtimes = None,
    format_: options.TextOrJson = "text",
    config: options.Config = None,
) -> None:
    """Show a text's tokens, ids and spans under each loader, or what a corpus loses."""
    import msgspec

    from tokmend.api import comparing
    from tokmend.core.findings import Status
    from tokmend.report.check_json import dump
    from tokmend.report.encode_text import encode_text

    format_ = choose("--format value", format_, options.TEXT_OR_JSON)
    result = comparing.encode(target, text, corpus=corpus, runtimes=runtime, config=config)
    typer.echo(dump(msgspec.to_builtins(result)) if format_ == "json" else encode_text(result))
    if result.status is not Status.CHECKED:
        raise typer.Exit(options.Exit.NOT_CHECKED)
    if not any(row.works for row in result.encodings or result.corpus):
        raise typer.Exit(options.Exit.FINDINGS)
