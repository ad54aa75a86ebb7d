"""`tokmend rules`."""

from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(rules)


def rules(
    rule: Annotated[str | None, typer.Argument(metavar="[RULE]", help="A rule to explain.")] = None,
    format_: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="text, json or markdown.")
    ] = "text",
) -> None:
    """List the rules, or explain one."""
    from tokmend.cli.verdicts import choose
    from tokmend.lint.selection import rule_names
    from tokmend.report.check_json import dump
    from tokmend.report.rule_docs import rule_list, rule_page, rule_reference
    from tokmend.rules.registry import all_rules

    format_ = choose("--format", format_, ("text", "json", "markdown"))
    chosen = [all_rules()[name] for name in (rule_names([rule]) if rule else all_rules())]
    if format_ == "json":
        fields = ("name", "severity", "fix", "summary", "docs")
        typer.echo(dump([{field: getattr(each, field) for field in fields} for each in chosen]))
    elif rule:
        typer.echo("\n\n".join(map(rule_page, chosen)))
    else:
        typer.echo(rule_reference() if format_ == "markdown" else rule_list())
