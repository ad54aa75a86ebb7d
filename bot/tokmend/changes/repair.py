"""Apply verified fixes, one by one and level by level, until none is left."""

from msgspec import Struct
from msgspec.structs import replace

from tokmend.changes.findings import State, load_failure
from tokmend.changes.fixes import verify_fix
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel, Severity
from tokmend.core.options import LintOptions
from tokmend.core.patches import AppliedFix, RefusedFix
from tokmend.lint.engine import fix_for, in_target
from tokmend.lint.results import Reported
from tokmend.loaders.reference import reference
from tokmend.rules.base import LOAD_FAILURE

_MOST_FIXES = 64

Key = tuple[str, str, str]


class RepairRequest(Struct, frozen=True, kw_only=True):
    options: LintOptions
    # Narrows the selected rules further; None leaves them as they are.
    rules: tuple[str, ...] | None = None
    fixes: FixLevel = FixLevel.SAFE
    # These rules' fixes are allowed at any level.
    unsafe_rules: tuple[str, ...] = ()
    # Fix only the findings in this file, which is relative to the target.
    only_file: str | None = None

    def allows(self, rule: str, level: FixLevel) -> bool:
        chosen = all(names is None or rule in names for names in (self.rules, self.options.select))
        permitted = self.fixes.includes(level) or rule in self.unsafe_rules
        return chosen and permitted and rule not in self.options.ignore


class Repair:
    """A repair under way. A level starts where the one before ended, so it never does less."""

    def __init__(self, state: State, request: RepairRequest) -> None:
        self.state = state
        self.applied: list[AppliedFix] = []
        # Of the findings that are left.
        self.refused: dict[Key, RefusedFix] = {}
        self._request = request
        self._first_found = {each.key for each in state.diagnosis.reported}
        self._reference = reference(state.bundle)
        # What came of each fix that was tried on the present state.
        self._tried: dict[Key, tuple[State, AppliedFix] | str] = {}

    def advance(self, level: FixLevel) -> None:
        """Ends with a pass that changes nothing, which is what a second run would see."""
        while len(self.applied) <= _MOST_FIXES:
            self.refused = {}
            if not any(self._apply(each, level) for each in self.state.diagnosis.reported):
                return

    def failure(self) -> str | None:
        """Why the fixes so far cannot be written, if they cannot."""
        if len(self.applied) > _MOST_FIXES:
            return "the fixes undo each other"
        if self.applied and (failure := load_failure(self.state.bundle)):
            fatal = (
                e for e in self.state.diagnosis.reported if LOAD_FAILURE in (e.key[0], *e.explains)
            )
            blocker = next((f" ({each.finding.rule})" for each in fatal), "")
            return f"the tokenizer would still not load{blocker}: {failure}"
        return None

    def _apply(self, reported: Reported, limit: FixLevel) -> bool:
        finding, request = in_target(self.state.bundle, reported.finding), self._request

        def is_allowed(level: FixLevel) -> bool:
            return limit.includes(level) and request.allows(finding.rule, level)

        claimed = finding.fix and self._level(reported, finding.fix)
        if not (claimed and is_allowed(claimed) and request.only_file in (None, finding.file)):
            return False
        if reported.key not in self._tried:
            self._tried[reported.key] = self._verify(reported)
        if isinstance(outcome := self._tried[reported.key], str):
            self.refused[reported.key] = RefusedFix(finding, outcome)
            return False
        after, fixed = outcome
        if not is_allowed(fixed.level):
            if claimed is FixLevel.SAFE:
                reason = "it changes what a loader that worked gives, so it is not safe"
                self.refused[reported.key] = RefusedFix(finding, reason)
            return False
        self.state, self._tried = after, {}
        self.applied.append(replace(fixed, is_follow_up=reported.key not in self._first_found))
        # A fix may wipe out a sign of how the model was trained, so the first answer stands.
        if not self._reference.runtime:
            self._reference = reference(after.bundle)
        return True

    def _verify(self, reported: Reported) -> tuple[State, AppliedFix] | str:
        try:
            fix = fix_for(self.state.bundle, reported)
            after, fixed = verify_fix(self.state, reported, fix, self._reference)
        except RefusedError as error:
            return str(error)
        level = self._level(reported, fixed.level)
        recommended = level is not FixLevel.UNSAFE and not self._is_note(reported)
        finding = replace(fixed.finding, fix=level, recommended=recommended)
        notes = fixed.notes + ("not recommended: the finding is only a note",) * (
            level != fixed.level
        )
        return after, replace(fixed, finding=finding, level=level, notes=notes)

    def _level(self, reported: Reported, level: FixLevel) -> FixLevel:
        """A note is not worth a change of behaviour."""
        is_idle = level is FixLevel.RECOMMENDED and self._is_note(reported)
        return FixLevel.UNSAFE if is_idle else level

    def _is_note(self, reported: Reported) -> bool:
        finding = reported.finding
        return self._request.options.severity.get(finding.rule, finding.severity) is Severity.NOTE
