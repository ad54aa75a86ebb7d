"""`tokmend diff`."""

from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.core.arguments import choose


def diff(
    before: Annotated[
        str, typer.Argument(metavar="BEFORE", help="A folder, a file or owner/name[@revision].")
    ],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The one to compare with it.")],
    runtime: options.Runtimes = None,
    corpus: options.Corpus = None,
    format_: options.TextOrJson = "text",
    config: options.Config = None,
) -> None:
    """Compare two tokenizers or two revisions. Exits with 1 if they differ."""
    import msgspec

    from tokmend.api import comparing
    from tokmend.core.findings import Status
    from tokmend.report.check_json import dump
    from tokmend.report.diff_text import diff_text

    format_ = choose("--format value", format_, options.TEXT_OR_JSON)
    result = comparing.diff(before, after, runtimes=runtime, corpus=corpus, config=config)
    typer.echo(dump(msgspec.to_builtins(result)) if format_ == "json" else diff_text(result))
    if result.status is not Status.CHECKED:
        raise typer.Exit(options.Exit.NOT_CHECKED)
    raise typer.Exit(options.Exit.FINE if result.same else options.Exit.FINDINGS)
