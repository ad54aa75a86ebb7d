"""Repair, and analysis with its fixes confirmed, as jobs for a limited worker."""

from msgspec.structs import replace

from tokmend.changes.findings import State, with_every_rule
from tokmend.changes.offers import confirm_fixes
from tokmend.changes.repair import Repair
from tokmend.changes.repair import RepairRequest as RepairRequest
from tokmend.core.findings import FixLevel
from tokmend.core.folders import Folder
from tokmend.core.patches import Patch, RefusedFix
from tokmend.lint.engine import diagnose, in_target
from tokmend.lint.job import Analysis, AnalysisRequest, analyse
from tokmend.tokenizer.bundle import Bundle


def repair(folder: Folder, request: RepairRequest) -> Patch:
    work = Repair(State.of(Bundle(folder, with_every_rule(request.options))), request)
    for level in FixLevel:
        work.advance(level)
    changed, applied, refused = work.state.bundle.changed, work.applied, [*work.refused.values()]
    if failure := work.failure():
        refused += [RefusedFix(each.finding, failure) for each in applied]
        changed, applied = {}, []
    result = Bundle(folder, request.options, changed)
    remaining = [in_target(result, each.finding) for each in diagnose(result).reported]
    return Patch(
        files={folder.path_of(name): content for name, content in changed.items()},
        applied=tuple(applied),
        refused=tuple(refused),
        remaining=confirm_fixes(result, remaining),
    )


def analyse_and_confirm(folder: Folder, request: AnalysisRequest) -> Analysis:
    """Lint a folder, and verify the fixes that its findings offer."""
    analysis = analyse(folder, request)
    findings = confirm_fixes(Bundle(folder, request.options), analysis.findings, request.memo_dir)
    return replace(analysis, findings=findings)
