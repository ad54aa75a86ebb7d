"""`tokmend impact`."""

from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.core.arguments import choose


def impact(
    before: Annotated[
        str,
        typer.Option("--from", metavar="SPEC", help="The release in use: transformers==4.57.6."),
    ],
    after: Annotated[
        str,
        typer.Option(
            "--to", metavar="SPEC", help="The next: a release, LIBRARY==latest or a wheel."
        ),
    ],
    targets: Annotated[
        list[str] | None,
        typer.Argument(metavar="TARGET...", help="A folder tree, owner/name or a whole owner."),
    ] = None,
    from_file: options.FromFile = None,
    format_: options.TextOrJson = "text",
    config: options.Config = None,
) -> None:
    """List the tokenizers that an upgrade of a loader changes. Exits with 1 if there are any."""
    import msgspec

    from tokmend.api import upgrading
    from tokmend.core.target_lists import gather_targets
    from tokmend.report.check_json import dump
    from tokmend.report.impact_text import impact_text

    format_ = choose("--format value", format_, options.TEXT_OR_JSON)
    typed = gather_targets(targets or (), from_file or (), hub=False)
    result = upgrading.impact(typed, before, after, config=config)
    typer.echo(dump(msgspec.to_builtins(result)) if format_ == "json" else impact_text(result))
    if result.changed:
        raise typer.Exit(options.Exit.FINDINGS)
    if not all(target.status.is_verdict for target in result.targets):
        raise typer.Exit(options.Exit.NOT_CHECKED)
