"""Decide which fixes a folder gets, and at which level. `check` and `fix` share the plan."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from tokmend.analysis.attribute import Cause
from tokmend.analysis.diagnose import Diagnosis, diagnose, with_every_rule
from tokmend.analysis.steps import Step, prove_steps
from tokmend.changes.verify import load_failure
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel, Severity
from tokmend.core.folders import GENERATION_CONFIG, MODEL_CONFIG, blob_id
from tokmend.core.options import LintOptions
from tokmend.lint.memo import memo_of
from tokmend.lint.results import Key
from tokmend.loaders.saved_by import SavedBy, saved_by
from tokmend.rules.base import LOAD_FAILURE
from tokmend.tokenizer.bundle import Bundle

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
    # Where an earlier check has kept its results and proofs.
    memo_dir: str | None = None

    def allows(self, rule: str, level: FixLevel) -> bool:
        chosen = all(names is None or rule in names for names in (self.rules, self.options.select))
        permitted = self.fixes.includes(level) or rule in self.unsafe_rules
        return chosen and permitted and rule not in self.options.ignore


class Verdict(Struct, frozen=True, array_like=True):
    """What the plan makes of one cause's fix."""

    # The lowest level of `fix` at which the cause goes; None if its fix is refused.
    level: FixLevel | None
    refusal: str = ""
    # False if the level is only what the rule claims.
    tried: bool = True
    # Why a fix that its rule would recommend is unsafe.
    not_recommended: str = ""
    # The loaders that then decode the same ids to another text.
    changes_decoding: tuple[str, ...] = ()


class Refusal(Struct, frozen=True):
    reason: str


class Plan:
    """Proves one fix after another, each on the result of the last, and keeps those allowed."""

    def __init__(
        self, diagnosis: Diagnosis, request: RepairRequest, *, reuse: bool = False
    ) -> None:
        """`diagnosis` comes from every rule. With `reuse`, the proofs that a check kept count."""
        self.first = self.current = diagnosis
        self.steps: list[Step] = []
        # What came of each fix that was tried on the current files.
        self.tried: dict[Key, Step | Refusal] = {}
        self._request, self._reuse = request, reuse

    def mend_serious(self, level: FixLevel) -> None:
        """Take the fixes of errors and warnings, up to a level. A check goes no further."""
        self._take_together(level)
        self._advance(level, Severity.WARNING)

    def mend_all(self) -> None:
        """Take every fix that the request allows. It begins as a check does."""
        self.mend_serious(FixLevel.SAFE)
        self.mend_serious(FixLevel.RECOMMENDED)
        self._advance(FixLevel.RECOMMENDED, Severity.NOTE)
        self._advance(FixLevel.UNSAFE, Severity.NOTE)

    def failure(self) -> str | None:
        """Return why the steps so far cannot be written, if they cannot."""
        if len(self.steps) > _MOST_FIXES:
            return "the fixes undo each other"
        return _load_failure(self.current) if self.steps else None

    def refusal(self, cause: Cause) -> str | None:
        """Return why a current cause's fix was tried and not taken, unless for its level alone."""
        if isinstance(tried := self.tried.get(cause.key), Refusal):
            return tried.reason
        if tried and self.claimed_level(cause) is FixLevel.SAFE:
            return "it changes what a loader that worked gives, so it is not safe"
        return None

    def claimed_level(self, cause: Cause) -> FixLevel | None:
        return best_level(cause, self._request.options)

    def _advance(self, level: FixLevel, least: Severity) -> None:
        """Take fixes, that of the worst cause first, until a pass changes nothing."""
        while len(self.steps) <= _MOST_FIXES:
            if not any(self._take(cause, level) for cause in self._eligible(level, least)):
                return

    def _eligible(self, limit: FixLevel, least: Severity) -> Iterator[Cause]:
        for cause in self.current.causes:
            path = self.current.bundle.folder.path_of(cause.problem.file)
            is_wanted = self._severity(cause) >= least and self._request.only_file in (None, path)
            claimed = self.claimed_level(cause)
            if is_wanted and claimed and self._allows(cause, claimed, limit):
                yield cause

    def _take(self, cause: Cause, limit: FixLevel) -> bool:
        if cause.key not in self.tried:
            try:
                (self.tried[cause.key],) = self._prove([cause])
            except RefusedError as error:
                self.tried[cause.key] = Refusal(str(error))
        step = self.tried[cause.key]
        if isinstance(step, Refusal) or not self._allows(cause, step.level, limit):
            return False
        self._accept([step])
        return True

    def _take_together(self, level: FixLevel) -> None:
        """Try the fixes of mere settings in one proof. If that fails, each gets its own."""
        settings = [
            cause
            for cause in self._eligible(level, Severity.WARNING)
            if self.claimed_level(cause) is level and cause.key not in self.tried
            if not (cause.hurts or cause.problem.breaks or cause.problem.alters)
        ]
        if len(settings) > 1:
            with suppress(RefusedError):
                self._accept(self._prove(settings))

    def _prove(self, causes: Sequence[Cause]) -> list[Step]:
        is_note = self._severity(causes[0]) is Severity.NOTE
        return prove_steps(self.current, causes, self._signs(), is_note=is_note, reuse=self._reuse)

    def _accept(self, steps: Sequence[Step]) -> None:
        self.steps += steps
        self.current, self.tried = steps[-1].after, {}

    def _signs(self) -> SavedBy:
        """A fix may wipe out a sign of what saved the files, so go by the first readable ones."""
        states = (self.first, *(step.after for step in self.steps))
        for bundle in (state.bundle for state in states):
            if bundle.tokenizer_config.readable or not bundle.tokenizer_config.exists:
                break
        return saved_by(bundle)

    def _allows(self, cause: Cause, level: FixLevel, limit: FixLevel) -> bool:
        return limit.includes(level) and self._request.allows(cause.rule, level)

    def _severity(self, cause: Cause) -> Severity:
        return self._request.options.severity.get(cause.rule, cause.severity)


def best_level(cause: Cause, options: LintOptions) -> FixLevel | None:
    """Return the best level that the proof of a cause's fix can give; None if it has no fix."""
    if not (offer := cause.problem.offer):
        return None
    # A note is not worth a change of behaviour, and only real loaders can show one to be right.
    is_note = options.severity.get(cause.rule, cause.severity) is Severity.NOTE
    lacks_loaders = offer.needs_loaders and not options.runtimes
    if offer.level is FixLevel.RECOMMENDED and (is_note or lacks_loaders):
        return FixLevel.UNSAFE
    return offer.level


def verdicts(diagnosis: Diagnosis) -> dict[Key, Verdict]:
    """Prove what a check offers as safe or recommended for an error or a warning.

    Other fixes keep the level that their rules claim, and are proved when someone asks for them.
    """
    bundle, options = diagnosis.bundle, diagnosis.bundle.options
    claims = {cause.key: best_level(cause, options) for cause in diagnosis.causes}
    found = {key: Verdict(level, tried=False) for key, level in claims.items() if level}
    serious = [cause for cause in diagnosis.causes if cause.severity > Severity.NOTE]
    if all(claims[cause.key] in (None, FixLevel.UNSAFE) for cause in serious):
        return found
    if options != with_every_rule(options):
        bundle = Bundle(bundle.folder, with_every_rule(options), bundle.changed)

    def work_out() -> list[tuple[Key, Verdict]]:
        with bundle.recording() as reads:
            request = RepairRequest(options=options, fixes=FixLevel.RECOMMENDED)
            proved = list(_verdicts(Plan(diagnose(bundle, diagnosis.memo_dir), request)))
            # Every fine-tune has its own copy of these. The keys that were read are still recorded.
            reads -= {("content", name, ()) for name in (MODEL_CONFIG, GENERATION_CONFIG)}
        return proved

    problems = [(cause.problem, cause.severity) for cause in diagnosis.causes]
    question = blob_id(ascii((problems, options.select, options.ignore, options.severity)).encode())
    memo = memo_of(bundle, diagnosis.memo_dir)
    found |= memo.get(f"plan {question}", list[tuple[Key, Verdict]], work_out)
    memo.save()
    return found


def _verdicts(plan: Plan) -> Iterator[tuple[Key, Verdict]]:
    waiting = [cause for cause in plan.first.causes if cause.problem.offer]
    for level in (FixLevel.SAFE, FixLevel.RECOMMENDED):
        plan.mend_serious(level)
        for cause in [] if plan.failure() else _mended(plan, waiting):
            waiting.remove(cause)
            step = _step_for(plan, cause)
            # A note that goes along with another's recommended fix is not recommended for that.
            is_side_effect = not step and cause.severity is Severity.NOTE
            if level is FixLevel.SAFE or not is_side_effect:
                decoding = step.verified.decoding_changes_in() if step else ()
                yield cause.key, Verdict(level, changes_decoding=decoding)
    for cause in waiting:
        if verdict := _verdict_on_unmended(plan, cause):
            yield cause.key, verdict


def _verdict_on_unmended(plan: Plan, cause: Cause) -> Verdict | None:
    """Return None for a fix that a check does not try."""
    tried = _attempt_at(plan, cause)
    if isinstance(tried, Refusal):
        return Verdict(None, tried.reason)
    if (failure := _load_failure(plan.current)) and not _may_come_to_load(plan):
        return Verdict(None, failure)
    if tried:
        obstacle = tried.verified.facts.not_recommended
        decoding = tried.verified.decoding_changes_in()
        return Verdict(tried.level, not_recommended=obstacle, changes_decoding=decoding)
    if cause.severity is Severity.NOTE and not failure:
        return None
    # It was out of reach, so `--fixes recommended` would not mend it either.
    return Verdict(FixLevel.UNSAFE, tried=False)


def _attempt_at(plan: Plan, cause: Cause) -> Step | Refusal | None:
    """Return what came of trying a cause's fix. An earlier fix may have moved the cause."""
    if any(left.key == cause.key for left in plan.current.causes):
        return plan.tried.get(cause.key)
    return next((tried for key, tried in plan.tried.items() if key.rule == cause.rule), None)


def _may_come_to_load(plan: Plan) -> bool:
    """Whether a fix that has not been refused may yet make the files load."""
    return any(
        left.problem.offer and left.is_fatal and not isinstance(plan.tried.get(left.key), Refusal)
        for left in plan.current.causes
    )


def _load_failure(diagnosis: Diagnosis) -> str | None:
    """Return why no fix of these files is written, if they do not load."""
    if not (failure := load_failure(diagnosis.bundle)):
        return None
    for cause in diagnosis.causes:
        if LOAD_FAILURE in (cause.rule, *cause.problem.explains):
            return f"the tokenizer would still not load ({cause.rule}): {failure}"
    return f"the tokenizer would still not load: {failure}"


def _mended(plan: Plan, causes: Sequence[Cause]) -> list[Cause]:
    left = {cause.key for cause in plan.current.causes}
    # A fix may only move another problem, as from config.json to a new tokenizer_config.json.
    moved = {key.rule for key in left - {cause.key for cause in plan.first.causes}}
    gone = (cause for cause in causes if cause.key not in left)
    return [cause for cause in gone if cause.rule not in moved or _step_for(plan, cause)]


def _step_for(plan: Plan, cause: Cause) -> Step | None:
    own = (step for step in plan.steps if step.cause.rule == cause.rule)
    return next((step for step in own if step.cause.problem.path == cause.problem.path), None)
