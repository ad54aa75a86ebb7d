"""`tokmend template`."""

import typer

import tokmend
from tokmend.cli import options
from tokmend.core.arguments import choose


def template(
    target: options.Target, format_: options.TextOrJson = "text", config: options.Config = None
) -> None:
    """Show what a chat template supports, and an example of each gap."""
    import msgspec

    from tokmend.core.findings import Status
    from tokmend.report.check_json import dump
    from tokmend.report.template_text import template_text

    format_ = choose("--format value", format_, options.TEXT_OR_JSON)
    result = tokmend.template(target, config=config)
    typer.echo(dump(msgspec.to_builtins(result)) if format_ == "json" else template_text(result))
    if result.status is not Status.CHECKED:
        raise typer.Exit(options.Exit.NOT_CHECKED)
    if any(found.error for found in result.templates):
        raise typer.Exit(options.Exit.FINDINGS)
