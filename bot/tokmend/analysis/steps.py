"""Prove the fixes of one or more causes, and keep the proof for the `fix` that may follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from msgspec import Struct, structs

from tokmend.analysis.attribute import Cause
from tokmend.analysis.diagnose import Diagnosis, diagnose
from tokmend.analysis.recheck import prove_operation
from tokmend.changes.consistency import completed
from tokmend.changes.levels import with_level
from tokmend.changes.verify import described, refusing
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel
from tokmend.core.folders import blob_id
from tokmend.core.patches import Verified
from tokmend.core.proofs import worded
from tokmend.jsonedit.edits import Edit
from tokmend.lint.saved import SavedResult, content_name
from tokmend.loaders.saved_by import SavedBy
from tokmend.rules.base import Fix
from tokmend.tokenizer.operation import Aspect


@dataclass(frozen=True)
class Step:
    """One proved fix. Fixes that were proved together share `before` and `after`."""

    before: Diagnosis
    cause: Cause
    after: Diagnosis
    level: FixLevel
    verified: Verified


class _KeptProof(Struct, frozen=True):
    files: dict[str, bytes]
    level: FixLevel
    verified: tuple[Verified, ...]


def prove_steps(
    before: Diagnosis, causes: Sequence[Cause], signs: SavedBy, *, is_note: bool, reuse: bool
) -> list[Step]:
    """Return a step for each cause, or raise RefusedError. With `reuse`, a kept proof will do."""
    saved = _place_of_proof(before, (signs, is_note, [cause.key for cause in causes]))
    if reuse and saved and (kept := saved.read(_KeptProof)):
        after = diagnose(before.bundle.with_files(kept.files), before.memo_dir)
        proofs = zip(causes, kept.verified, strict=True)
        return [Step(before, cause, after, kept.level, verified) for cause, verified in proofs]

    with refusing(f"fix:{' '.join(cause.rule for cause in causes)}"):
        fixes = [before.runner.fix_of(cause.problem) for cause in causes]
        steps = prove_fixes(before, causes, fixes, signs, is_note=is_note)
    # What could not be run today may be there next time.
    if saved and not steps[0].verified.facts.not_run:
        proofs_made = tuple(step.verified for step in steps)
        saved.write(_KeptProof(steps[0].after.bundle.changed, steps[0].level, proofs_made))
    return steps


def prove_fixes(
    before: Diagnosis,
    causes: Sequence[Cause],
    fixes: Sequence[Fix],
    signs: SavedBy,
    *,
    is_note: bool = False,
) -> list[Step]:
    """Prove that the fixes mend their causes, and find their level. Raises RefusedError."""
    fixes = [completed(before.bundle, fix) for fix in fixes]
    whole = fixes[0] if len(fixes) == 1 else _joined(fixes)
    if whole.level is FixLevel.SAFE:
        whole = replace(whole, may_change=Aspect.NOTHING)
    after, result = prove_operation(before, whole, causes, signs)
    alters = [hurt for cause in causes for hurt in cause.problem.alters]
    level, verified = with_level(result, whole, signs, alters=alters, is_note=is_note)
    if len(fixes) == 1:
        return [Step(before, causes[0], after, level, verified)]
    if level is not whole.level or any(trial.changes_ids for trial in result.all_trials):
        raise RefusedError("each fix needs a proof of its own")
    facts = structs.replace(verified.facts, other_fixes=len(fixes) - 1)
    shared = worded(structs.replace(verified, facts=facts))
    return [
        Step(before, cause, after, level, described(shared, before.bundle, fix, fix.list_edits()))
        for cause, fix in zip(causes, fixes, strict=True)
    ]


def _joined(fixes: Sequence[Fix]) -> Fix:
    """Join fixes that only set values, each in another place, and expect nothing of their own."""
    edits: list[Edit] = []
    for fix in fixes:
        # Two fixes may need the same edit.
        edits += [edit for edit in fix.list_edits() if edit not in edits]
    places = {(edit.file, getattr(edit, "path", None)) for edit in edits}
    may_change = reduce(or_, (fix.may_change for fix in fixes))
    has_expectations = any(fix.matches or fix.traits or fix.probes for fix in fixes)
    if len(places) < len(edits) or may_change not in Aspect.LENGTH or has_expectations:
        raise RefusedError("each fix needs a proof of its own")
    return Fix(
        summary="",
        edits=edits,
        may_change=may_change,
        level=fixes[0].level,
        prove=lambda after: [sentence for fix in fixes for sentence in fix.prove(after)],
    )


def _place_of_proof(before: Diagnosis, question: object) -> SavedResult | None:
    """A proof is reused only for the very same files and options."""
    bundle = before.bundle
    if not before.memo_dir or not (files := content_name(bundle.folder, bundle.options)):
        return None
    edited = {name: blob_id(content) for name, content in sorted(bundle.changed.items())}
    return SavedResult(before.memo_dir, blob_id(ascii((files, edited, question)).encode()))
