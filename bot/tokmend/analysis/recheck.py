"""Prove an operation: give it to the verifier, and hold its result against every rule."""

from collections.abc import Sequence

from tokmend.analysis.attribute import Cause
from tokmend.analysis.diagnose import Diagnosis, diagnose
from tokmend.changes.verify import Defect, Rehearsal, load_failure, verify
from tokmend.core.errors import RefusedError
from tokmend.core.findings import Severity
from tokmend.loaders.saved_by import SavedBy, saved_by
from tokmend.processes.guard import renew_allowance
from tokmend.rules.base import Needs
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.operation import Operation


def prove_operation(
    before: Diagnosis,
    operation: Operation,
    mends: Sequence[Cause] = (),
    signs: SavedBy | None = None,
) -> tuple[Diagnosis, Rehearsal]:
    """Return the diagnosis of the edited files and the proof, or raise RefusedError.

    `before` comes from every rule, whatever the user selected. `mends` are the causes that must
    go, and `signs` tell what saved the files before any fix.
    """

    def run_rules(edited: Bundle) -> list[str]:
        renew_allowance()
        after = diagnose(edited, before.memo_dir)
        _require_nothing_new(before, after, operation, mends)
        for cause in mends:
            _require_gone(before, after, cause)
        return sorted({cause.rule for cause in new_causes(before, after)})

    texts = [item.text for cause in mends for item in cause.evidence]
    hurt = [spec for cause in mends for spec in cause.runtimes]
    names_loaders = any(cause.problem.breaks or cause.problem.alters for cause in mends)
    defect = Defect(texts, hurt, signs or saved_by(before.bundle), names_loaders) if mends else None
    rehearsal = verify(before.bundle, operation, run_rules, defect)
    after = diagnose(rehearsal.after, before.memo_dir)
    after.runner.memo.save()
    return after, rehearsal


def new_causes(before: Diagnosis, after: Diagnosis) -> list[Cause]:
    """Return the errors and warnings of the rules that have more of them than before."""
    earlier = (*before.causes, *before.silenced)
    return [
        cause
        for cause in after.causes
        if cause.severity is not Severity.NOTE
        and _count_alike(cause, after.causes) > _count_alike(cause, earlier)
    ]


def _count_alike(cause: Cause, causes: Sequence[Cause]) -> int:
    """Count by rule and not by place, since a problem can move to a file that a fix creates."""
    return sum(other.rule == cause.rule and other.severity >= cause.severity for other in causes)


def _require_gone(before: Diagnosis, after: Diagnosis, mended: Cause) -> None:
    others = {cause.key for cause in (*before.causes, *before.silenced)} - {mended.key}
    for cause in (*after.causes, *after.silenced):
        # A lesser problem is another one: valid JSON, for instance, may reveal a repeated key.
        if cause.rule != mended.rule or cause.key in others or cause.severity < mended.severity:
            continue
        # In another file it has only moved, unless it was there all along.
        is_elsewhere = cause.problem.file != mended.problem.file
        if not (is_elsewhere and _was_hidden(cause, before, after.bundle, [mended])):
            raise RefusedError(f"the finding would remain: {cause.problem.message}")
    if mended.rule in _skipped_rules(after) - _skipped_rules(before):
        raise RefusedError("the rule could no longer check the result")


def _require_nothing_new(
    before: Diagnosis, after: Diagnosis, operation: Operation, mends: Sequence[Cause]
) -> None:
    for new in new_causes(before, after):
        # A loader that ignores a right fix then differs from the file, which its trial shows.
        # A repo that is mended before its base then differs from that base.
        rule = all_rules()[new.rule]
        is_expected = rule.takes_results or Needs.BASE in rule.needs
        if is_expected or new.rule in operation.reveals or new.severity < operation.refused_from:
            continue
        if not _was_hidden(new, before, after.bundle, mends):
            raise RefusedError(f"it would cause {new.rule}: {new.problem.message}")
    failed_before = {failed.rule for failed in before.runner.failed}
    for failed in after.runner.failed:
        if failed.rule not in failed_before:
            raise RefusedError(f"{failed.rule} could not check the result: {failed.reason}")


def _was_hidden(new: Cause, before: Diagnosis, after: Bundle, mends: Sequence[Cause]) -> bool:
    """Whether the problem was there all along, behind a defect that kept the rules from it."""
    old = before.bundle
    if new.rule in _skipped_rules(before) or load_failure(old):
        return True
    edited = [name for name, content in after.changed.items() if content != old.changed.get(name)]
    edited_json = (old.json(name) for name in edited if name.endswith(".json"))
    if any(file.exists and not file.readable for file in edited_json):
        return True
    stopped_a_loader = any(cause.problem.breaks for cause in mends)
    return stopped_a_loader and new.problem.file not in edited


def _skipped_rules(diagnosis: Diagnosis) -> set[str]:
    return {skipped.rule for skipped in diagnosis.skipped}
