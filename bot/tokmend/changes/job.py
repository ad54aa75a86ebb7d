"""Repair as a job for a limited worker: verified fixes, one by one, to a fixed point."""

from collections.abc import Iterator

from msgspec import Struct

from tokmend.changes.findings import State, load_failure, with_every_rule
from tokmend.changes.fixes import verify_fix
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel, Safety
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import AppliedFix, Patch, RefusedFix
from tokmend.lint.engine import diagnose, fix_for, in_target
from tokmend.lint.results import Reported
from tokmend.tokenizer.bundle import Bundle

_MOST_FIXES = 64


class RepairRequest(Struct, frozen=True, kw_only=True):
    options: LintOptions
    # Narrows the selected rules further; None leaves them as they are.
    rules: tuple[str, ...] | None = None
    fixes: FixLevel = FixLevel.SAFE
    # Allow unsafe fixes: all of them, or those of the named rules.
    unsafe: bool = False
    unsafe_rules: tuple[str, ...] = ()
    # Fix only the findings in this file, which is relative to the target.
    only_file: str | None = None

    def wants(self, rule: str, safety: Safety | None) -> bool:
        chosen = all(names is None or rule in names for names in (self.rules, self.options.select))
        unsafe = self.unsafe or self.fixes is FixLevel.UNSAFE
        permitted = safety is Safety.SAFE or unsafe or rule in self.unsafe_rules
        return chosen and rule not in self.options.ignore and safety is not None and permitted


def repair(folder: Folder, request: RepairRequest) -> Patch:
    original = Bundle(folder, with_every_rule(request.options))
    state, applied, refused = _fix_to_fixed_point(State.of(original), request)
    result = state.bundle
    if applied and (failure := _final_failure(result, applied)):
        refused += [RefusedFix(each.finding, failure) for each in applied]
        result, applied = original, []
    remaining = diagnose(Bundle(folder, request.options, result.changed)).reported
    return Patch(
        files={folder.path_of(name): content for name, content in result.changed.items()},
        applied=tuple(applied),
        refused=tuple(refused),
        remaining=tuple(in_target(result, each.finding) for each in remaining),
    )


def _fix_to_fixed_point(
    state: State, request: RepairRequest
) -> tuple[State, list[AppliedFix], list[RefusedFix]]:
    """Ends with a pass that changes nothing, which is what a second run would see."""
    applied: list[AppliedFix] = []
    while len(applied) <= _MOST_FIXES:
        refused = []
        for reported in _candidates(state, request):
            try:
                state, fixed = _attempt(state, reported, request)
            except RefusedError as error:
                refused.append(RefusedFix(in_target(state.bundle, reported.finding), str(error)))
            else:
                applied.append(fixed)
                break
        else:
            return state, applied, refused
    return state, applied, []


def _candidates(state: State, request: RepairRequest) -> Iterator[Reported]:
    for each in state.diagnosis.reported:
        in_scope = request.only_file in (None, state.bundle.folder.path_of(each.finding.file))
        if in_scope and request.wants(each.finding.rule, each.finding.fix):
            yield each


def _attempt(state: State, reported: Reported, request: RepairRequest) -> tuple[State, AppliedFix]:
    after, fixed = verify_fix(state, reported, fix_for(state.bundle, reported))
    if not request.wants(fixed.finding.rule, fixed.safety):
        raise RefusedError("it changes what a loader that worked gives, so it is not safe")
    return after, fixed


def _final_failure(result: Bundle, applied: list[AppliedFix]) -> str | None:
    if len(applied) > _MOST_FIXES:
        return "the fixes undo each other"
    if failure := load_failure(result):
        return f"the tokenizer would still not load: {failure}"
    return None
