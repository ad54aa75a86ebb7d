"""`tokmend fix`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tokmend.cli import options
from tokmend.core.arguments import choose

if TYPE_CHECKING:
    from tokmend.api.fixing import FixResult


def fix(
    target: options.Target,
    select: options.Select = None,
    ignore: options.Ignore = None,
    unsafe: Annotated[
        bool, typer.Option("--unsafe", help="Also apply fixes that change behaviour on purpose.")
    ] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show the change; write nothing.")] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", metavar="PATH", help="Write a repaired copy here, not in place."),
    ] = None,
    runtime: options.Runtimes = None,
    reference: options.Reference = None,
    corpus: options.Corpus = None,
    weights: options.Weights = False,
    format_: options.TextOrJson = "text",
    fail_on: options.FailOn = None,
    config: options.Config = None,
) -> None:
    """Repair tokenizers. Only fixes that pass verification are written."""
    from tokmend.api import fixing
    from tokmend.cli.exits import exit_code, threshold
    from tokmend.settings import settings_for

    format_ = choose("--format value", format_, options.TEXT_OR_JSON)
    limit = threshold(fail_on, settings_for(target, config).lint.fail_on)
    result = fixing.fix(
        target,
        select=select or (),
        ignore=ignore or (),
        unsafe=unsafe,
        output=output,
        dry_run=diff,
        reference=reference,
        runtimes=runtime,
        corpus=corpus,
        weights=weights,
        config=config,
    )
    text = _json(result) if format_ == "json" else "\n".join(_text(result, preview=diff))
    typer.echo(text, err="-" in result.written)
    # A preview leaves the files as they are, so what it would fix still counts.
    unfixed = [*result.remaining, *(each.finding for each in result.applied if diff)]
    raise typer.Exit(exit_code(result.status, unfixed, limit))


def _json(result: "FixResult") -> str:
    from tokmend.report.check_json import dump, finding_json, fix_entry_json

    return dump(
        {
            "target": result.target,
            "status": result.status,
            "reason": result.reason,
            "applied": list(map(fix_entry_json, result.applied)),
            "refused": list(map(fix_entry_json, result.refused)),
            "remaining": list(map(finding_json, result.remaining)),
            "written": result.written,
        }
    )


def _text(result: "FixResult", preview: bool) -> Iterator[str]:
    from tokmend.core.findings import Status
    from tokmend.report.check_text import status_line
    from tokmend.report.patch_text import fix_lines

    if result.status is not Status.CHECKED:
        yield status_line(result.target, result.status, result.reason)
        return
    yield from fix_lines(
        result.target,
        result.applied,
        result.refused,
        result.remaining,
        preview=result.files if preview else None,
        written=result.written,
    )
