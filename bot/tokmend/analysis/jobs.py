"""Check or repair one folder, as jobs for a limited worker."""

from msgspec import Struct
from msgspec.structs import asdict, replace

from tokmend.analysis.diagnose import Diagnosis, diagnose, with_every_rule
from tokmend.analysis.finding import build_finding
from tokmend.analysis.places import Places
from tokmend.analysis.plan import Plan, Verdict, verdicts
from tokmend.analysis.plan import RepairRequest as RepairRequest
from tokmend.analysis.steps import Step
from tokmend.core.findings import Finding, Skipped, TokenizerIdentity
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import AppliedFix, Patch, RefusedFix
from tokmend.lint.identity import identify
from tokmend.loaders.on_demand import missing_library
from tokmend.tokenizer.bundle import Bundle


class AnalysisRequest(Struct, frozen=True, kw_only=True):
    options: LintOptions
    # Plan the fixes. Without that, findings have the levels that their rules claim.
    plan: bool = True
    # Find each finding's line and column.
    locate: bool = False
    identify: bool = False
    memo_dir: str | None = None


class Analysis(Struct, frozen=True):
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    identity: TokenizerIdentity | None
    # Set when a rule failed and no error in the files accounts for that, or a library is missing.
    failure: str | None


def analyse(folder: Folder, request: AnalysisRequest) -> Analysis:
    bundle = Bundle(folder, request.options)
    diagnosis = diagnose(bundle, request.memo_dir)
    memo = diagnosis.runner.memo
    identity = None
    if request.identify:
        identity = memo.get("identity", TokenizerIdentity | None, lambda: identify(bundle))
    findings = _findings(diagnosis, plan=request.plan, locate=request.locate)
    memo.save()
    return Analysis(
        findings,
        tuple(diagnosis.skipped),
        identity and replace(identity, folder=folder.prefix),
        diagnosis.failure or missing_library(bundle),
    )


class EditedFiles(Struct, frozen=True):
    options: LintOptions
    # The new content of a target's changed files, by their paths within the target.
    changed: dict[str, bytes]


def check_edited(folder: Folder, request: EditedFiles) -> tuple[Finding, ...]:
    """Return what a check will report once the changed files are written."""
    bundle = Bundle(folder, request.options, folder.own_changes(request.changed))
    return _findings(diagnose(bundle), plan=True, locate=False)


def repair(folder: Folder, request: RepairRequest) -> Patch:
    """Apply the proved fixes that the request allows."""
    bundle = Bundle(folder, with_every_rule(request.options))
    plan = Plan(diagnose(bundle, request.memo_dir), request, reuse=True)
    plan.mend_all()
    applied = [_applied(plan, step) for step in plan.steps]
    refused = [
        RefusedFix(build_finding(plan.current, cause), reason)
        for cause in plan.current.causes
        if (reason := plan.refusal(cause))
    ]
    result = plan.current
    if failure := plan.failure():
        refused += [RefusedFix(fix.finding, failure) for fix in applied]
        applied, result = [], plan.first
    changed = result.bundle.changed
    if request.options != result.bundle.options:
        result = diagnose(Bundle(folder, request.options, changed), request.memo_dir)
    return Patch(
        files={folder.path_of(name): content for name, content in changed.items()},
        applied=tuple(applied),
        refused=tuple(refused),
        remaining=_findings(result, plan=True, locate=False),
    )


def _findings(diagnosis: Diagnosis, *, plan: bool, locate: bool) -> tuple[Finding, ...]:
    planned = verdicts(diagnosis) if plan else {}
    places = Places(diagnosis.bundle)
    return tuple(
        build_finding(
            diagnosis, cause, planned.get(cause.key), places.of(cause.problem) if locate else None
        )
        for cause in diagnosis.causes
    )


def _applied(plan: Plan, step: Step) -> AppliedFix:
    return AppliedFix(
        finding=build_finding(step.before, step.cause, Verdict(step.level)),
        level=step.level,
        is_follow_up=all(step.cause.key != cause.key for cause in plan.first.causes),
        **asdict(step.verified),
    )
