"""Findings for a terminal: place, cause, evidence, and what to run next."""

import os
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from typer import style

from tokmend.core.changes import IDS_CHANGED, ChangeResult
from tokmend.core.evidence import evidence_lines
from tokmend.core.findings import (
    NOT_INSTALLED,
    Evidence,
    Finding,
    FixLevel,
    Severity,
    Status,
    TargetResult,
)
from tokmend.core.text import counted, printable
from tokmend.report.check_paths import finding_path
from tokmend.report.folding import fold, folders_of

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_EVIDENCE_SHOWN = 4
_SKIPS_SHOWN = 3


def check_text(results: Sequence[TargetResult], *, notes: bool = False) -> str:
    """With colour codes, which `typer.echo` drops unless it writes to a terminal."""
    lines: list[str] = []
    for result in results:
        for finding, *copies in fold(result.findings):
            if notes or finding.severity is not Severity.NOTE:
                lines += [*finding_lines(result.target, finding, copies), ""]
        lines += _coverage_lines(result)
        if isinstance(result, ChangeResult):
            lines += _change_lines(result, notes)
    return "\n".join([*lines, *_summary_lines(results, notes)])


def finding_lines(target: str, finding: Finding, copies: Sequence[Finding] = ()) -> Iterator[str]:
    colour = _COLOURS[finding.severity]
    label = style(f"{finding.severity}[{finding.rule}]", fg=colour, bold=True)
    yield f"{label}: {style(printable(finding.message), bold=True)}"
    place = printable(finding_path(target, finding.file))
    if finding.line:
        place += f":{finding.line}:{finding.column}"
    gutter = " " * max(2, len(str(finding.line or "")))
    yield f"{gutter}--> {place}" + (f" ({printable(finding.pointer)})" if finding.pointer else "")
    if finding.excerpt:
        text, start, end = finding.excerpt
        marks = style("^" * _width(text[start:end]), fg=colour)
        yield f"{finding.line:>{len(gutter)}} | {text}"
        yield f"{gutter} | {' ' * _width(text[:start])}{marks}"
    for evidence in finding.evidence[:_EVIDENCE_SHOWN]:
        yield from (f"{gutter} {line}" for line in evidence_block(evidence))
    if copies:
        yield f"{gutter} = {folders_of([finding, *copies])}"
    if finding.runtimes:
        yield f"{gutter} = seen on: {', '.join(finding.runtimes)}"
    if finding.help:
        yield f"{gutter} = {style(_help_label(finding), bold=True)}: {printable(finding.help)}"


def evidence_block(evidence: Evidence, labels: tuple[str, str] = ("gets", "wants")) -> list[str]:
    first, *sides = evidence_lines(evidence, labels)
    rest = (f"    {line.label:<{max(map(len, labels))}} {line.value}" for line in sides)
    return [f"= {first.label} {first.value}", *rest]


def plain_details(finding: Finding) -> Iterator[str]:
    """The message, the first evidence and the help, for formats that show the place themselves."""
    yield printable(finding.message)
    for evidence in finding.evidence[:1]:
        yield from (line.removeprefix("= ") for line in evidence_block(evidence))
    if finding.help:
        yield f"{_help_label(finding)}: {printable(finding.help)}"


def _help_label(finding: Finding) -> str:
    return f"{finding.fix} fix" if finding.fix else "help"


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def status_line(target: str, status: Status, reason: str | None) -> str:
    if status is Status.NO_TOKENIZER:
        return f"{printable(target)}: no tokenizer here"
    label = style(f"not checked ({status})", fg="red", bold=True)
    return f"{printable(target)}: {label}: {printable(reason or '')}"


def _coverage_lines(result: TargetResult) -> Iterator[str]:
    if result.status is not Status.CHECKED:
        yield status_line(result.target, result.status, result.reason)
    yield from (skips := skip_lines(result))
    if skips or result.status is not Status.CHECKED:
        yield ""


def skip_lines(result: TargetResult) -> list[str]:
    """Say, for each reason, how many rules could not run. The status tells of absent loaders."""
    rules: dict[str, set[str]] = {}
    for skip in result.skipped:
        if result.status.is_verdict or not skip.reason.endswith(NOT_INSTALLED):
            rules.setdefault(skip.reason, set()).add(skip.rule)
    commonest = sorted(rules.items(), key=lambda item: -len(item[1]))[:_SKIPS_SHOWN]
    return [
        printable(f"{result.target}: {counted(len(names), 'rule')} could not run: {reason}")
        for reason, names in commonest
    ]


def _change_lines(result: ChangeResult, notes: bool) -> Iterator[str]:
    """Say what the target cures, and count what it shares with the other version."""
    lead = f"{printable(result.target)}: "
    cured = [finding for finding in result.cured if notes or finding.severity is not Severity.NOTE]
    for finding in cured:
        label = style(f"cures {finding.severity}[{finding.rule}]", fg="green")
        yield f"{lead}{label}: {printable(finding.message)}"
    if result.inherited:
        shared = count_by_severity(result.inherited)
        yield f"{lead}left out, as also in {printable(result.against)}: {shared}"
    if cured or result.inherited:
        yield ""


def count_by_severity(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    return ", ".join(counted(counts[level], level) for level in Severity if counts[level])


def _summary_lines(results: Sequence[TargetResult], notes: bool) -> Iterator[str]:
    findings = [finding for result in results for finding in result.findings]
    checked = sum(result.status is Status.CHECKED for result in results)
    missed = sum(not result.status.is_verdict for result in results)
    summary = f"Checked {counted(checked, 'target')}"
    if checked or findings:
        distinct = [copies[0] for result in results for copies in fold(result.findings)]
        summary += f": {count_by_severity(distinct) or 'no findings'}"
        if repeats := len(findings) - len(distinct):
            summary += f", and {counted(repeats, 'copy', 'copies')} in other folders"
    yield summary + (f"; {missed:,} could not be checked." if missed else ".")
    shown = [finding for finding in findings if notes or finding.severity is not Severity.NOTE]
    if len(shown) < len(findings):
        yield "  List the notes:  add --notes"
    fixable = [(r, f) for r in results for f in r.findings if f.is_worth_fixing and f in shown]
    yield from _fix_hints([(r.target, f) for r, f in fixable if f.rule != IDS_CHANGED])
    for result in [r for r, f in fixable if f.rule == IDS_CHANGED][:1]:
        if isinstance(result, ChangeResult):
            against = result.against.replace("commit ", "@", 1)
            typed = ["fix", result.target, "--against", against, "--select", IDS_CHANGED]
            command = printable(shlex.join(["tokmend", *typed, "--unsafe", "--diff"]))
            yield f"  Preview the earlier files:  {command}"
    if shown:
        yield f"  Read about a rule:  tokmend rules {shown[0].rule}"


def _fix_hints(fixable: Sequence[tuple[str, Finding]]) -> Iterator[str]:
    """The command for the safe fixes and for the recommended ones, or else for the others."""

    def command(target: str, flags: str, *, preview: bool = False) -> str:
        diff = " --diff" if preview or not os.path.exists(target) else ""  # noqa: PTH110
        return f"tokmend fix {printable(shlex.quote(target))}{flags}{diff}"

    safe = [target for target, f in fixable if f.fix is FixLevel.SAFE]
    more = [target for target, f in fixable if f.fix is FixLevel.RECOMMENDED]
    if safe:
        typed = command(safe[0], "")
        verb = "Preview the fixes" if typed.endswith("--diff") else "Apply the safe fixes"
        yield f"  {verb}:  {typed}"
    if more:
        count = f"{len(more):,} more" if safe else counted(len(more), "finding")
        yield f"  Mend {count} with recommended fixes:  {command(more[0], ' --fixes recommended')}"
    if fixable and not (safe or more):
        yield f"  Preview the fixes:  {command(fixable[0][0], ' --unsafe', preview=True)}"
