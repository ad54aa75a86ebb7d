"""Decide which fixes a folder gets, and at which level. `check` and `fix` share the plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec import Struct

from tokmend.analysis.attribute import Cause
from tokmend.analysis.diagnose import Diagnosis, diagnose, with_every_rule
from tokmend.analysis.recheck import prove
from tokmend.changes.levels import with_level
from tokmend.changes.verify import load_failure, refusing
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel, Severity
from tokmend.core.folders import GENERATION_CONFIG, MODEL_CONFIG, blob_id
from tokmend.core.options import LintOptions
from tokmend.core.patches import Verified
from tokmend.lint.memo import Memo
from tokmend.lint.results import Key
from tokmend.loaders.reference import Reference, reference
from tokmend.rules.base import LOAD_FAILURE, Fix
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.operation import Aspect

_MOST_FIXES = 64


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


class Verdict(Struct, frozen=True, array_like=True):
    """What the plan makes of one cause's fix."""

    # The lowest level of `fix` at which the cause goes; None if its fix is refused.
    level: FixLevel | None
    refusal: str = ""
    # The loaders that then decode the same ids to another text.
    changes_decoding: tuple[str, ...] = ()


@dataclass(frozen=True)
class Step:
    """One proved fix."""

    before: Diagnosis
    cause: Cause
    after: Diagnosis
    level: FixLevel
    verified: Verified


class Plan:
    """Proves one fix after another, each on the result of the last, and keeps those allowed."""

    def __init__(self, diagnosis: Diagnosis, request: RepairRequest) -> None:
        """`diagnosis` comes from every rule, whatever the request selects."""
        self.first = self.current = diagnosis
        self.steps: list[Step] = []
        # Why the fixes of the causes that are left were refused.
        self.refusals: dict[Key, str] = {}
        self._request = request
        # The first diagnosis whose files name a reference. A fix may wipe out the sign of it.
        self._original = diagnosis
        # What came of each fix that was tried on the current files: a step, or the refusal.
        self._tried: dict[Key, Step | str] = {}

    def advance(self, level: FixLevel) -> None:
        """Take fixes up to this level, the worst cause first, until a pass changes nothing."""
        while len(self.steps) <= _MOST_FIXES:
            self.refusals = {}
            if not any(self._take(cause, level) for cause in self.current.causes):
                return

    def failure(self) -> str | None:
        """Return why the steps so far cannot be written, if they cannot."""
        if len(self.steps) > _MOST_FIXES:
            return "the fixes undo each other"
        if not (self.steps and (failure := load_failure(self.current.bundle))):
            return None
        for cause in self.current.causes:
            if LOAD_FAILURE in (cause.rule, *cause.problem.explains):
                return f"the tokenizer would still not load ({cause.rule}): {failure}"
        return f"the tokenizer would still not load: {failure}"

    def _take(self, cause: Cause, limit: FixLevel) -> bool:
        """Prove a cause's fix if it may be allowed, and take it if it is. Return whether it was."""

        def is_allowed(level: FixLevel) -> bool:
            return limit.includes(level) and self._request.allows(cause.rule, level)

        offer, path = cause.problem.offer, self.current.bundle.folder.path_of(cause.problem.file)
        if not offer or self._request.only_file not in (None, path):
            return False
        if not is_allowed(level_for(offer.level, self._severity(cause))):
            return False
        if cause.key not in self._tried:
            self._tried[cause.key] = self._prove(cause)
        if isinstance(step := self._tried[cause.key], str):
            self.refusals[cause.key] = step
            return False
        if not is_allowed(step.level):
            if offer.level is FixLevel.SAFE:
                reason = "it changes what a loader that worked gives, so it is not safe"
                self.refusals[cause.key] = reason
            return False
        self.steps.append(step)
        self.current, self._tried = step.after, {}
        if not reference(self._original.bundle).runtime:
            self._original = step.after
        return True

    def _prove(self, cause: Cause) -> Step | str:
        is_note = self._severity(cause) is Severity.NOTE
        try:
            with refusing(f"fix:{cause.rule}"):
                fix = self.current.runner.fix_of(cause.problem)
                trained = reference(self._original.bundle)
                return prove_fix(self.current, cause, fix, trained, is_note=is_note)
        except RefusedError as error:
            return str(error)

    def _severity(self, cause: Cause) -> Severity:
        return self._request.options.severity.get(cause.rule, cause.severity)


def prove_fix(
    before: Diagnosis, cause: Cause, fix: Fix, trained: Reference, *, is_note: bool = False
) -> Step:
    """Prove that a fix mends its cause, and find its level. Raises RefusedError."""
    if fix.level is FixLevel.SAFE:
        fix = replace(fix, may_change=Aspect.NOTHING)
    after, result = prove(before, fix, cause)
    level, verified = with_level(result, fix, trained, alters=cause.problem.alters, is_note=is_note)
    return Step(before, cause, after, level, verified)


def level_for(claimed: FixLevel, severity: Severity) -> FixLevel:
    """A note is not worth a change of behaviour, so its fix is either safe or unsafe."""
    is_idle = claimed is FixLevel.RECOMMENDED and severity is Severity.NOTE
    return FixLevel.UNSAFE if is_idle else claimed


def verdicts(diagnosis: Diagnosis) -> dict[Key, Verdict]:
    """Plan a repair, so that findings promise no more than `fix` does. Like folders share it."""
    causes, bundle, memo = diagnosis.causes, diagnosis.bundle, diagnosis.runner.memo
    if not any(cause.problem.offer for cause in causes):
        return {}
    options = bundle.options
    if options != with_every_rule(options):
        bundle = Bundle(bundle.folder, with_every_rule(options), bundle.changed)
        memo = Memo(bundle, memo.directory)

    def work_out() -> list[tuple[Key, Verdict]]:
        with bundle.recording() as reads:
            request = RepairRequest(options=options, fixes=FixLevel.UNSAFE)
            found = list(_verdicts(Plan(diagnose(bundle, memo), request)))
            # Every fine-tune has its own copy of these. The keys that were read are still recorded.
            reads -= {("content", name, ()) for name in (MODEL_CONFIG, GENERATION_CONFIG)}
        return found

    asked = [(cause.problem, cause.severity) for cause in causes], options.select, options.ignore
    planned = memo.get(
        f"plan {blob_id(ascii(asked).encode())}", list[tuple[Key, Verdict]], work_out
    )
    if memo is not diagnosis.runner.memo:
        memo.save()
    return dict(planned)


def _verdicts(plan: Plan) -> Iterator[tuple[Key, Verdict]]:
    waiting = [cause for cause in plan.first.causes if cause.problem.offer]
    for level in FixLevel:
        if waiting:
            plan.advance(level)
        for cause in [] if plan.failure() else _mended(plan, waiting):
            waiting.remove(cause)
            step = _step_for(plan, cause)
            decoding = step.verified.decoding_changes_in() if step else ()
            yield cause.key, Verdict(level_for(level, cause.severity), changes_decoding=decoding)
    for cause in waiting:
        alike = (reason for (rule, _, _), reason in plan.refusals.items() if rule == cause.rule)
        refusal = plan.refusals.get(cause.key) or next(alike, None) or plan.failure()
        yield cause.key, Verdict(None, refusal or "another fix takes its place")


def _mended(plan: Plan, causes: Sequence[Cause]) -> list[Cause]:
    left = {cause.key for cause in plan.current.causes}
    # A fix may only move another problem, as from config.json to a new tokenizer_config.json.
    moved = {rule for rule, _, _ in left - {cause.key for cause in plan.first.causes}}
    gone = (cause for cause in causes if cause.key not in left)
    return [cause for cause in gone if cause.rule not in moved or _step_for(plan, cause)]


def _step_for(plan: Plan, cause: Cause) -> Step | None:
    own = (step for step in plan.steps if step.cause.rule == cause.rule)
    return next((step for step in own if step.cause.problem.path == cause.problem.path), None)
