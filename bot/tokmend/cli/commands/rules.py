"""`tokmend rules`."""

from typing import Annotated

import typer

from tokmend.core.arguments import choose


def rules(
    rule: Annotated[str | None, typer.Argument(metavar="[RULE]", help="A rule to explain.")] = None,
    format_: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="text, json or markdown.")
    ] = "text",
) -> None:
    """List the rules, or explain one."""
    import msgspec

    from tokmend.api.rules import list_rules
    from tokmend.report.check_json import dump
    from tokmend.report.rule_docs import rule_list, rule_page, rule_reference

    format_ = choose("--format value", format_, ("text", "json", "markdown"))
    chosen = list_rules(rule or ())
    if format_ == "json":
        typer.echo(dump(msgspec.to_builtins(chosen)))
    elif rule:
        typer.echo("\n\n".join(rule_page(rule.name) for rule in chosen))
    else:
        typer.echo(rule_reference() if format_ == "markdown" else rule_list())
