"""Say what an upgrade does to one tokenizer and why, as a job for a limited worker."""

from collections.abc import Sequence

from msgspec import Struct

from tokmend.analysis.jobs import AnalysisRequest, analyse
from tokmend.compare.upgrade import TYPE_IDS, Shift, UpgradeDiff, compare_releases
from tokmend.core.findings import Finding
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.upgrades import BehaviourChange, Effect
from tokmend.lint.memo import Memo
from tokmend.tokenizer.bundle import Bundle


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
    if not diff.shifts:
        return FolderImpact((), diff.skipped)
    analysis = analyse(folder, AnalysisRequest(options=request.options, memo_dir=request.memo_dir))
    changes = (
        _explained(folder, shift, _cause_of(shift, analysis.findings, request))
        for shift in diff.shifts
    )
    return FolderImpact(tuple(changes), None)


def _cause_of(shift: Shift, findings: Sequence[Finding], request: ImpactRequest) -> Finding | None:
    """Pick the worst finding on which one of the releases showed this kind of trouble."""
    if shift.evidence and shift.evidence.text == TYPE_IDS:
        return next((finding for finding in findings if finding.rule == "token-type-ids"), None)
    hurt = {Effect.FAILS: {request.new}, Effect.LOADS: {request.old}}
    specs = hurt.get(shift.effect, {request.old, request.new})
    seen = [finding for finding in findings if specs.intersection(finding.runtimes)]
    return next((finding for finding in seen if _shows(finding, shift, specs)), None)


def _shows(finding: Finding, shift: Shift, specs: set[str]) -> bool:
    observed = [item for item in finding.evidence if item.observed and item.loader in specs]
    if shift.effect in (Effect.FAILS, Effect.LOADS):
        return any(isinstance(item.actual, str) and not item.text for item in observed)
    if shift.effect is Effect.IDS:
        # A defect on which both releases agree is no cause of a change.
        answers = {(item.text, item.actual) for item in observed if isinstance(item.actual, tuple)}
        return bool(answers) and (len(answers) == len(observed) or len(finding.runtimes) == 1)
    texts = [item for item in observed if isinstance(item.actual, str) and item.text]
    if shift.effect is Effect.DECODED:
        return any(not item.text.startswith(("a chat", "a prompt", "a pair")) for item in texts)
    return any(shift.evidence and item.text == shift.evidence.text for item in texts)


def _explained(folder: Folder, shift: Shift, finding: Finding | None) -> BehaviourChange:
    return BehaviourChange(
        folder=folder.prefix,
        effect=shift.effect,
        message=shift.message,
        evidence=shift.evidence,
        rule=finding.rule if finding else None,
        cause=finding.message if finding else None,
        fix=finding.fix if finding else None,
        help=finding.help if finding else "",
    )
