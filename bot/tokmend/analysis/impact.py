"""Say what an upgrade does to one tokenizer and why, as a job for a limited worker."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokmend.analysis.jobs import AnalysisRequest, analyse
from tokmend.compare.upgrade import TYPE_IDS, Shift, UpgradeDiff, compare_releases
from tokmend.core.findings import Evidence, Finding, Severity, Status
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.upgrades import BehaviourChange, Effect
from tokmend.lint.memo import Memo
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats.wrong_formats import LFS_POINTER, wrong_format
from tokmend.tokenizer.layout import decides_input


class ImpactRequest(Struct, frozen=True, kw_only=True):
    # Its runtimes include the two.
    options: LintOptions
    old: str
    new: str
    memo_dir: str | None = None


class FolderImpact(Struct, frozen=True):
    changes: tuple[BehaviourChange, ...]
    skipped: str | None


def impact_on(folder: Folder, request: ImpactRequest) -> FolderImpact:
    """Run both releases. The rules run only on a tokenizer that changes."""
    bundle = Bundle(folder, request.options)
    runtimes = {runtime.spec: runtime for runtime in request.options.runtimes}
    memo = Memo(bundle, request.memo_dir)
    diff = memo.get(
        f"upgrade {request.old} {request.new}",
        UpgradeDiff,
        lambda: compare_releases(bundle, runtimes[request.old], runtimes[request.new]),
    )
    memo.save()
    if diff.skipped:
        # Nothing is known of a tokenizer that was never fetched, unlike one that is broken.
        for name in filter(decides_input, bundle.names()):
            if wrong_format(bundle, name) == LFS_POINTER:
                raise NotCheckedError(Status.ERROR, f"{name} is {LFS_POINTER}; run `git lfs pull`")
    if not diff.shifts:
        return FolderImpact((), diff.skipped)
    analysis = analyse(folder, AnalysisRequest(options=request.options, memo_dir=request.memo_dir))
    changes = (
        change
        for shift in diff.shifts
        for change in _explained(folder, shift, _causes_of(shift, analysis.findings, request))
    )
    return FolderImpact(tuple(changes), None)


def _causes_of(shift: Shift, findings: Sequence[Finding], request: ImpactRequest) -> list[Finding]:
    """Pick the findings on which one of the releases showed this kind of trouble.

    The first is the one that shows the shift's own text, or else the worst.
    """
    if shift.evidence and shift.evidence.text == TYPE_IDS:
        return [finding for finding in findings if finding.rule == "token-type-ids"][:1]
    hurt = {Effect.FAILS: {request.new}, Effect.LOADS: {request.old}}
    specs = hurt.get(shift.effect, {request.old, request.new})
    causes = [finding for finding in findings if _shows(finding, shift, specs)]
    causes.sort(key=lambda finding: not _has_text_of(shift, finding.evidence))
    # Only ids differ for several reasons at once, and each then needs its own fix.
    further = causes[1:] if shift.effect is Effect.IDS else []
    return causes[:1] + [finding for finding in further if finding.severity > Severity.NOTE]


def _shows(finding: Finding, shift: Shift, specs: set[str]) -> bool:
    observed = [item for item in finding.evidence if item.observed and item.loader in specs]
    if shift.effect is Effect.IDS:
        # A defect on which both releases agree is no cause of a change.
        answers = {(item.text, item.actual) for item in observed if isinstance(item.actual, tuple)}
        return bool(answers) and (len(answers) == len(observed) or len(finding.runtimes) == 1)
    worded = [item for item in observed if isinstance(item.actual, str)]
    if shift.effect in (Effect.FAILS, Effect.LOADS):
        return any(not item.text for item in worded)
    fails_round_trip = any(item.expected == item.text for item in worded)
    return _has_text_of(shift, worded) or (shift.effect is Effect.DECODED and fails_round_trip)


def _has_text_of(shift: Shift, evidence: Sequence[Evidence]) -> bool:
    return any(shift.evidence and item.text == shift.evidence.text for item in evidence)


def _explained(folder: Folder, shift: Shift, causes: list[Finding]) -> Iterator[BehaviourChange]:
    """Yield a change for each cause, or one without. The shift's example goes with the first."""
    change = BehaviourChange(
        folder=folder.prefix, effect=shift.effect, message=shift.message, evidence=shift.evidence
    )
    if not causes:
        yield change
    for finding in causes:
        change = replace(change, rule=finding.rule, cause=finding.message)
        # Where the upgrade is the cure, there is nothing to fix.
        is_cured = shift.effect is Effect.LOADS
        yield change if is_cured else replace(change, fix=finding.fix, help=finding.help)
        change = replace(change, evidence=None)
