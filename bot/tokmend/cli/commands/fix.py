"""`tokmend fix`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from tokmend.cli import options
from tokmend.core.arguments import choose

if TYPE_CHECKING:
    from tokmend.api.fixing import FixResult


def fix(
    target: options.Target,
    against: options.Against = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    fixes: Annotated[
        str | None,
        typer.Option("--fixes", metavar="LEVEL", help="safe (the default), recommended or unsafe."),
    ] = None,
    unsafe: Annotated[bool, typer.Option("--unsafe", help="Short for --fixes unsafe.")] = False,
    unsafe_rule: options.UnsafeRules = None,
    diff: options.Diff = False,
    output: options.ChangedCopy = None,
    pr: options.Pr = False,
    submit: options.SubmitPr = False,
    db: options.Database = None,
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
    from tokmend.cli.publishing import print_result
    from tokmend.settings import settings_for

    format_ = choose("--format value", format_, options.TEXT_OR_JSON)
    limit = threshold(fail_on, settings_for(target, config).lint.fail_on)
    result = fixing.fix(
        target,
        against=against,
        select=select or (),
        ignore=ignore or (),
        fixes=fixes,
        unsafe=unsafe,
        unsafe_rules=unsafe_rule or (),
        output=output,
        dry_run=diff,
        reference=reference,
        pr=pr,
        submit=submit,
        db=db,
        runtimes=runtime,
        corpus=corpus,
        weights=weights,
        config=config,
    )
    text = _json(result) if format_ == "json" else "\n".join(_text(result, diff, pr))
    typer.echo(text, err="-" in result.written)
    if result.pull_requests and format_ == "text":
        print_result(result.pull_requests, submit)
    if result.pull_requests and result.pull_requests.failed:
        raise typer.Exit(options.Exit.NOT_CHECKED)
    # What is neither written nor in a pull request still counts.
    is_offered = submit and result.pull_requests and result.pull_requests.events[-1].url
    unfixed = [
        *result.remaining,
        *(applied.finding for applied in result.applied if diff or (pr and not is_offered)),
    ]
    raise typer.Exit(exit_code(result.status, unfixed, limit))


def _json(result: "FixResult") -> str:
    import msgspec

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
            "corpus": msgspec.to_builtins(result.corpus),
            "pull_requests": msgspec.to_builtins(result.pull_requests),
        }
    )


def _text(result: "FixResult", diff: bool, pr: bool) -> Iterator[str]:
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
        preview=result.files if diff else {} if pr else None,
        written=result.written,
        corpus=result.corpus,
    )
