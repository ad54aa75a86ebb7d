"""Verify the fix of one finding, and judge how safe it is."""

import dataclasses
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from tokmend.changes.expectations import told
from tokmend.changes.findings import State
from tokmend.changes.trials import Trial
from tokmend.changes.verify import refusing, verify
from tokmend.core.findings import FixLevel, Safety
from tokmend.core.patches import AppliedFix
from tokmend.lint.engine import in_target
from tokmend.lint.results import Reported
from tokmend.rules.base import Fix
from tokmend.tokenizer.operation import Aspect

# They change what a model is called with, but no id, text or size.
_HARMLESS_TRAITS = ("model inputs",)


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
