"""Verify the fix of one finding, and give it its level."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from tokmend.changes import levels
from tokmend.changes.expectations import told
from tokmend.changes.findings import State
from tokmend.changes.trials import Trial, own_trial, source_trial
from tokmend.changes.verify import Verification, refusing, verify
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel
from tokmend.core.folders import GGUF
from tokmend.core.patches import AppliedFix
from tokmend.core.text import printable
from tokmend.lint.engine import in_target
from tokmend.lint.results import Reported
from tokmend.loaders.compare import Kind
from tokmend.loaders.reference import Reference
from tokmend.rules import Aspect, Fix
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.probes import named_tokens

# Only the real loaders can show this of a new file or another class.
DECODING_CHANGES = " Decoded text changes too."


def verify_fix(
    before: State, reported: Reported, fix: Fix, reference: Reference
) -> tuple[State, AppliedFix]:
    """Raises RefusedError. A rule only claims a level: what the loaders show decides it."""
    if fix.level is FixLevel.SAFE:
        fix = dataclasses.replace(fix, may_change=Aspect.NOTHING)
    with refusing(f"fix:{reported.finding.rule}"):
        result = verify(before, fix, reported)
        level, proof, notes = _judge(before.bundle, result, reported, fix, reference)
    summary = result.verified.summary
    found = (each for trial in result.trials for each in trial.differences)
    if "decod" not in summary.lower() and any(each.kind is Kind.DECODED for each in found):
        summary += DECODING_CHANGES
    verified = replace(
        result.verified,
        summary=summary,
        proof=(*result.verified.proof, *map(printable, proof)),
        notes=(*result.verified.notes, *map(printable, notes)),
    )
    return result.after, AppliedFix(
        finding=in_target(before.bundle, reported.finding),
        level=level,
        **asdict(verified),
    )


def _judge(
    bundle: Bundle, result: Verification, reported: Reported, fix: Fix, reference: Reference
) -> tuple[FixLevel, Sequence[str], Sequence[str]]:
    """The level, the sentences that prove it and, for an unsafe fix, what is left to decide."""
    proof = []
    if fix.level is FixLevel.SAFE:
        proof = [f"It is not safe: {reason}." for reason in levels.why_not_safe(result.trials)]
        if not proof:
            return FixLevel.SAFE, (), ()
    claimed = fix.level is not FixLevel.UNSAFE
    if not any(each.after.works for each in result.trials):
        return FixLevel.UNSAFE, proof, ["not recommended: no real loader has shown it"] * claimed
    own = own_trial(bundle, result.after.bundle, result.texts)
    trials = [*filter(None, [own]), *result.trials]
    named = (each for each in result.trials if each.runtime == reference.runtime)
    trained = (next(named, None) if reference.runtime else own) if reference.known else None
    if bundle.has(GGUF) and not reference.runtime:
        trained = source_trial(bundle, result.texts)
    if _is_shown(reported, result.trials) and (not trained or trained.matching.gives_model_inputs):
        proof += _spare_agreed_ids(trials, fix)
    if not claimed:
        return FixLevel.UNSAFE, proof, ["not recommended: only the author can say what was meant"]
    tokens = (*named_tokens(bundle), *named_tokens(result.after.bundle))
    if reason := next(levels.why_not_recommended(trials, trained, fix, tokens), None):
        return FixLevel.UNSAFE, proof, [f"not recommended: {reason}"]
    if trained and trained.before.works:
        kept = f"{trained.loader} gives the ids that it gave"
        proof.append(f"{kept}, and every other loader is unchanged or now agrees with it.")
        proof += [] if reference.agreed else [reference.reason]
    return FixLevel.RECOMMENDED, proof, ()


def _is_shown(reported: Reported, trials: Sequence[Trial]) -> bool:
    """False if the loaders that the defect sets apart did not run, so that all seem to agree."""
    runtimes = [each.runtime for each in trials if each.runtime]
    return not reported.alters or any(a.covers(r) for a in reported.alters for r in runtimes)


def _spare_agreed_ids(trials: Sequence[Trial], fix: Fix) -> list[str]:
    if (found := levels.change_of_agreed_ids(trials, fix)) is None:
        return []
    if not fix.ids_are_the_defect:
        raise RefusedError(f"{told(found, 'would change')}, although every loader agrees on it")
    return [
        f"Every loader had the defect, so ids on which they agreed change: {told(found, 'goes')}."
    ]
