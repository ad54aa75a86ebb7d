"""Verified changes for a terminal: what changes, and the proof."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from typer import style

from tokmend.core.corpus import CorpusChange
from tokmend.core.findings import Finding, FixLevel, Severity
from tokmend.core.patches import (
    AppliedFix,
    Change,
    LoaderEffect,
    LoaderOutcome,
    RefusedFix,
    Verified,
)
from tokmend.core.text import counted, printable, shared_length
from tokmend.report.check_text import count_by_severity, evidence_block, finding_lines, status_line
from tokmend.report.corpus_text import change_count_lines
from tokmend.report.folding import fold, folders_of, group_by, sameness
from tokmend.targets.editing import EditedTarget

_CONTEXT = 3
# Past these, a diff by lines is no longer something to read, and the one by path stands alone.
_LONGEST_LINE = 2000
_MOST_LINES = 400

Files = Mapping[str, tuple[bytes | None, bytes]]


def fix_lines(
    target: str,
    applied: Sequence[AppliedFix],
    refused: Sequence[RefusedFix],
    remaining: Sequence[Finding],
    *,
    preview: Files | None,
    written: Sequence[str],
    corpus: Sequence[CorpusChange] = (),
) -> Iterator[str]:
    verb = "fixed" if preview is None else "would fix"
    for copies in group_by(applied, lambda fix: (sameness(fix.finding), fix.level, fix.summary)):
        yield from applied_lines(copies[0], verb)
        if len(copies) > 1:
            yield f"   = {folders_of([fix.finding for fix in copies])}"
        yield ""
    if preview:
        yield from (*diff_lines(preview), "")
    for refusal in refused:
        yield from (*refused_lines(refusal), "")
    tried = {(refusal.finding.rule, refusal.finding.file) for refusal in refused}
    untried = [finding for finding in remaining if (finding.rule, finding.file) not in tried]
    for finding, *others in fold(untried):
        if finding.severity is not Severity.NOTE:
            yield from (*finding_lines(target, finding, others), "")
    yield from change_count_lines(corpus)
    yield from (f"Wrote {printable(path)}" for path in written)
    left = f"remaining: {count_by_severity(remaining)}" if remaining else "none remain"
    yield f"{verb.capitalize()} {counted(len(applied), 'finding')}; {left}."
    if more := sum(finding.recommended for finding in untried):
        yield f"  Mend {more:,} more with recommended fixes:  add --fixes recommended"
    if unsafe := sum(left.fix is FixLevel.UNSAFE and left.is_worth_fixing for left in untried):
        yield f"  Preview {counted(unsafe, 'unsafe fix', 'unsafe fixes')}:  add --unsafe --diff"


def applied_lines(fix: AppliedFix, verb: str) -> Iterator[str]:
    label = style(f"{verb}[{fix.finding.rule}]", fg="green", bold=True)
    yield f"{label}: {printable(fix.finding.message)}"
    yield f"   = {fix.level} fix: {fix.summary}"
    yield from _verified_lines(fix)


def edit_lines(edited: EditedTarget, *, diff: bool, is_preview: bool) -> Iterator[str]:
    target = printable(edited.target)
    if edited.refused:
        yield f"{target}: {style('nothing was edited', fg='red', bold=True)}: {edited.reason}"
    elif edited.reason:
        yield status_line(edited.target, edited.status, edited.reason)
    elif not edited.applied:
        yield f"{target}: nothing to change"
    label = style("would edit" if is_preview else "edited", fg="green", bold=True)
    for applied in edited.applied:
        yield from (f"{label} {target}: {applied.summary}", *_verified_lines(applied))
    if diff and edited.files:
        yield from ("", *diff_lines(edited.files))
    yield from change_count_lines(edited.corpus)
    yield from (f"Wrote {printable(path)}" for path in edited.written)
    if edited.resize_code:
        yield from ("", "To finish, resize the embeddings:", "")
        yield from (f"    {printable(line)}" for line in edited.resize_code.split("\n"))


def _verified_lines(verified: Verified) -> Iterator[str]:
    yield from change_lines(verified.changes)
    yield from proof_lines(verified.proof)
    for difference in verified.differences:
        yield from (f"   {line}" for line in evidence_block(difference, ("before", "after")))
    yield from loader_lines(verified.loaders)
    yield from (f"   = note: {note}" for note in verified.notes)


def change_lines(changes: Iterable[Change]) -> Iterator[str]:
    for change in changes:
        more = f" (and {change.count - 1:,} more like it)" if change.count > 1 else ""
        yield f"  --> {printable(change.file)} {change.pointer}".rstrip() + more
        if change.before is not None:
            yield style(f"    - {change.before}", fg="red")
        if change.after is not None:
            yield style(f"    + {change.after}", fg="green")


def proof_lines(proof: Iterable[str]) -> Iterator[str]:
    return (f"   = proof: {printable(sentence)}" for sentence in proof)


def loader_lines(outcomes: Iterable[LoaderOutcome]) -> Iterator[str]:
    """Show what changes in each loader. The proof's sentences tell of the others."""
    for row in outcomes:
        if row.effect is LoaderEffect.NOW_LOADS:
            yield printable(f"   = {row.loader} before: {row.before}")
        elif row.effect is LoaderEffect.STILL_FAILS:
            yield printable(f"   = {row.loader} still {row.after}")
        elif row.effect is not LoaderEffect.UNCHANGED:
            yield printable(f"   = {row.loader}: {row.effect} ({row.before} -> {row.after})")


def refused_lines(refused: RefusedFix) -> Iterator[str]:
    label = style(f"refused[{refused.finding.rule}]", fg="yellow", bold=True)
    yield f"{label}: {printable(refused.finding.message)}"
    yield f"   = not applied, because {printable(refused.reason)}"


def diff_lines(files: Files) -> Iterator[str]:
    """A unified diff to read, with control characters spelt out."""
    for name, (before, after) in files.items():
        yield style(f"--- {'/dev/null' if before is None else 'a/' + printable(name)}", bold=True)
        yield style(f"+++ b/{printable(name)}", bold=True)
        hunks = _hunks(before or b"", after)
        if hunks is None:
            yield "(binary or too long to show by lines; the changes are listed by path)"
        for line in hunks or ():
            colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1])
            yield style(printable(line), fg=colour) if colour else printable(line)


def _hunks(before: bytes, after: bytes) -> list[str] | None:
    try:
        old, new = (c.decode().replace("\r\n", "\n").split("\n") for c in (before, after))
    except UnicodeDecodeError:
        return None
    # difflib is quadratic at worst, so it only sees what lies between the equal ends.
    start = max(0, shared_length(old, new) - _CONTEXT)
    tail = max(0, shared_length(old[start:][::-1], new[start:][::-1]) - _CONTEXT)
    old, new = old[start : len(old) - tail], new[start : len(new) - tail]
    if len(set(old).symmetric_difference(new)) > _MOST_LINES or len(old) > 300_000:
        return None
    lines = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        (_, a, _, c, _), (_, _, b, _, d) = group[0], group[-1]
        lines.append(f"@@ -{start + a + 1},{b - a} +{start + c + 1},{d - c} @@")
        for tag, a, b, c, d in group:
            lines += [(" " if tag == "equal" else "-") + line for line in old[a:b]]
            lines += ["+" + line for line in new[c:d] if tag != "equal"]
    too_long = len(lines) > _MOST_LINES or any(len(line) > _LONGEST_LINE for line in lines)
    return None if too_long else lines
