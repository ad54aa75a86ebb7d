"""`tokmend check`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tokmend.cli import options
from tokmend.core.arguments import choose
from tokmend.core.errors import TokmendError

if TYPE_CHECKING:
    from tokmend.core.findings import TargetResult

FORMATS = ("text", "json", "sarif", "github")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def check(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET...",
            help="A folder tree, a file, owner/name[@revision] or a Hub URL; "
            "- reads a list from standard input.",
        ),
    ] = None,
    from_file: options.FromFile = None,
    against: options.Against = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    runtime: options.Runtimes = None,
    reference: options.Reference = None,
    corpus: options.Corpus = None,
    weights: options.Weights = False,
    notes: Annotated[
        bool, typer.Option("--notes", help="List notes, not just count them.")
    ] = False,
    format_: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help=f"One of {', '.join(FORMATS)}.")
    ] = "text",
    output: Annotated[
        Path | None, typer.Option("--output", metavar="FILE", help="Write here, not to stdout.")
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            "--baseline",
            metavar="FILE",
            help="Leave out the findings in this earlier output of --format json.",
        ),
    ] = None,
    fail_on: options.FailOn = None,
    config: options.Config = None,
) -> None:
    """Lint tokenizers, or with --against only what they introduce. Needs no database or token."""
    from tokmend.api.checking import Against, check_all
    from tokmend.cli.exits import exit_code, threshold
    from tokmend.core.findings import Severity
    from tokmend.core.target_lists import gather_targets
    from tokmend.report.baseline import Baseline
    from tokmend.settings import settings_for
    from tokmend.targets.writing import write_output

    format_ = choose("--format value", format_, FORMATS)
    if not (typed := gather_targets(targets or (), from_file or (), hub=False)):
        raise TokmendError("give a target: a folder (`.` for this one), a file or owner/name")
    planned = [(target, settings_for(target, config)) for target in typed]
    limits = [threshold(fail_on, settings.lint.fail_on) for _, settings in planned]
    known = Baseline(baseline) if baseline else None
    lint = {"select": select, "ignore": ignore, "runtimes": runtime, "corpus": corpus}
    other = None if against is None else Against(against)
    found = check_all(planned, other, reference=reference, weights=weights, **lint)
    results = known.new_only(found) if known else found
    text = _render(results, format_, notes=notes or bool(select) or Severity.NOTE in limits)
    if output:
        content = f"{_COLOUR.sub('', text)}\n".encode(errors="backslashreplace")
        write_output(output, content, filter(None, (*typed, *(from_file or ()), corpus, config)))
    elif text:
        typer.echo(text)
    if accepted := sum(
        len(whole.findings) - len(new.findings) for whole, new in zip(found, results, strict=True)
    ):
        typer.echo(f"Left out as in the baseline: {accepted:,}.", err=True)
    judged = zip(results, limits, strict=True)
    raise typer.Exit(
        max(exit_code(result.status, result.findings, limit) for result, limit in judged)
    )


def _render(results: "list[TargetResult]", format_: str, *, notes: bool) -> str:
    from tokmend.report.annotations import annotations
    from tokmend.report.check_json import check_json
    from tokmend.report.check_text import check_text
    from tokmend.report.sarif import sarif

    if format_ == "text":
        return check_text(results, notes=notes)
    return {"json": check_json, "sarif": sarif, "github": annotations}[format_](results)
