"""Verify the fix of one finding, and judge how safe it is."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import asdict, replace

from tokmend.changes.expectations import told
from tokmend.changes.findings import State
from tokmend.changes.trials import Trial
from tokmend.changes.verify import refusing, verify
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel, Safety
from tokmend.core.patches import AppliedFix
from tokmend.lint.engine import in_target
from tokmend.lint.results import Reported, to_reported
from tokmend.processes.guard import StepError
from tokmend.rules.base import Aspect, Fix
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle, UnreadableError

# They change what a model is called with, but no id, text or size.
_HARMLESS_TRAITS = ("model inputs",)


def fix_for(bundle: Bundle, reported: Reported) -> Fix:
    """Run the rule again for its fix, since results are kept without their edits."""
    rule = all_rules()[reported.finding.rule]
    with suppress(UnreadableError, StepError):
        for problem in rule.check(bundle):
            if problem.fix and to_reported(rule, problem).key == reported.key:
                return problem.fix
    raise RefusedError("the rule no longer offers this fix")


def verify_fix(before: State, reported: Reported, fix: Fix) -> tuple[State, AppliedFix]:
    """Raises RefusedError. A fix that changes a working loader is not safe, whatever it claims."""
    safety = fix.safety
    if safety is Safety.SAFE:
        fix = dataclasses.replace(fix, may_change=Aspect.NOTHING)
    with refusing(f"fix:{reported.finding.rule}"):
        result = verify(before, fix, reported)
    verified = result.verified
    if safety is Safety.SAFE and (reasons := tuple(_why_not_safe(result.trials))):
        safety, verified = Safety.UNSAFE, replace(verified, proof=verified.proof + reasons)
    finding = in_target(before.bundle, reported.finding)
    level = FixLevel(safety)
    return result.after, AppliedFix(finding=finding, safety=safety, level=level, **asdict(verified))


def _why_not_safe(trials: Sequence[Trial]) -> Iterator[str]:
    for trial in trials:
        felt = (d for d in trial.differences if not d.mended and d.subject not in _HARMLESS_TRAITS)
        if first := next(felt, None):
            yield f"It is not safe: under {trial.loader}, {told(first, 'changes')}."
