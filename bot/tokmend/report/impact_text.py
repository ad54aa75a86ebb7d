"""What an upgrade changes, for a terminal: grouped by cause, the most downloaded first."""

import posixpath
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace
from typer import style

from tokmend.core.findings import FixLevel, Status
from tokmend.core.text import counted, listed, printable
from tokmend.core.upgrades import BehaviourChange, Effect, ImpactResult, TargetImpact
from tokmend.report.check_text import evidence_block, status_line
from tokmend.report.folding import group_by
from tokmend.rules.registry import all_rules


class _Row(NamedTuple):
    target: TargetImpact
    change: BehaviourChange

    @property
    def place(self) -> str:
        folder = self.change.folder
        return posixpath.join(self.target.target, folder) if folder else self.target.target


def impact_text(result: ImpactResult) -> str:
    rows = [_Row(target, change) for target in result.targets for change in target.changes]
    groups = sorted(group_by(rows, _cause), key=_rank)
    blocks = ["\n".join(_group_lines(group, result)) for group in groups]
    gaps = "\n".join(_gap_lines(result))
    return "\n\n".join(filter(None, [*blocks, gaps, _summary(result, rows)]))


def _cause(row: _Row) -> tuple[str | None, str]:
    """Name a row's group. A specific rule is one cause, however the loader words its error."""
    change = row.change
    if change.rule and not all_rules()[change.rule].fallback:
        return change.rule, change.effect
    return change.rule, f"{change.message} {change.cause}"


def _rank(group: list[_Row]) -> tuple[int, int, int]:
    downloads = {row.target.target: row.target.downloads or 0 for row in group}
    return -sum(downloads.values()), list(Effect).index(group[0].change.effect), -len(group)


def _group_lines(group: list[_Row], result: ImpactResult) -> Iterator[str]:
    first = group[0].change
    label = style(first.rule or first.effect, fg="red", bold=True)
    yield f"{label}: {style(printable(first.message), bold=True)}"
    if first.cause:
        yield f"  = cause: {printable(first.cause)}"
    # Without a rule, the tokenizers need not have one cause, so each shows its own example.
    if first.rule:
        yield from _example(first, "  ")
    mendable = next((row for row in group if row.change.fix), None)
    if advice := (mendable or group[0]).change.help:
        yield f"  = {'fix' if mendable else 'help'}: {printable(advice)}"
    if mendable:
        yield f"  = preview: {printable(_fix_command(mendable, result))}"
    for row in group:
        columns = [printable(row.place)]
        if row.target.downloads:
            columns.append(counted(row.target.downloads, "download"))
        if row.change.fix:
            columns.append(f"{row.change.fix} fix")
        yield "    " + "  ".join(columns)
        if not first.rule:
            yield from _example(row.change, "      ")


def _example(change: BehaviourChange, indent: str) -> Iterator[str]:
    shown = change.evidence
    if shown and change.effect is Effect.SETTINGS:
        yield indent + printable(f"= from {shown.expected} to {shown.actual}")
    elif shown:
        sides = replace(shown, actual=shown.expected or (), expected=shown.actual, loader=None)
        yield from (indent + line for line in evidence_block(sides, ("before", "after")))


def _fix_command(row: _Row, result: ImpactResult) -> str:
    target = row.target.target if row.target.revision else row.place
    words = ["tokmend", "fix", target, "--select", row.change.rule or ""]
    if row.change.fix is not FixLevel.SAFE:
        words += ["--fixes", str(row.change.fix)]
    return shlex.join([*words, "--runtime", f"{result.before},{result.after}", "--diff"])


def _gap_lines(result: ImpactResult) -> Iterator[str]:
    places: dict[str, list[str]] = {}
    for target in result.targets:
        if not target.status.is_verdict:
            yield status_line(target.target, target.status, target.reason)
        for skip in target.skipped:
            place = posixpath.join(target.target, skip.folder).rstrip("/")
            places.setdefault(skip.reason, []).append(place)
    for reason, skipped in places.items():
        yield printable(f"{listed(skipped)}: not compared: {reason}")


def _summary(result: ImpactResult, rows: list[_Row]) -> str:
    missed = sum(not target.status.is_verdict for target in result.targets)
    compared = [target for target in result.targets if target.changed or _is_whole(target)]
    checked = counted(len(compared), "target")
    outcome = f"no change in {checked}" if compared else "no target was wholly compared"
    if rows:
        tokenizers = counted(len({row.place for row in rows}), "tokenizer")
        outcome = f"{tokenizers} changed, in {len(result.changed):,} of {checked}"
    parts = [f"From {result.before} to {result.after}: {outcome}"]
    if skipped := sum(len(target.skipped) for target in result.targets):
        parts.append(f"{counted(skipped, 'tokenizer')} not compared")
    if missed:
        parts.append(f"{counted(missed, 'target')} could not be checked")
    return printable("; ".join(parts)) + "."


def _is_whole(target: TargetImpact) -> bool:
    return target.status is Status.CHECKED and not target.skipped
