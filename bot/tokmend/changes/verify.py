"""Prove one fix, or refuse it with the reason."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tokmend.changes.behaviour import Difference, saved_lengths, sizes, text_differences
from tokmend.changes.loader_proof import LoaderProof, prove_on_loaders
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.findings import Evidence, Finding, Safety, Severity
from tokmend.core.folders import TOKENIZER
from tokmend.core.options import LintOptions
from tokmend.core.patches import AppliedFix
from tokmend.core.text import counted, printable, quote, show_value
from tokmend.lint.engine import Diagnosis, diagnose, in_target
from tokmend.lint.results import Reported, bounded
from tokmend.processes.guard import StepError, guarded, renew_allowance
from tokmend.rules.base import Aspect, Fix, Needs
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import base_vocabulary, main_format, working_pipeline
from tokmend.tokenizer.patching import apply_edits, describe_edits
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import probe_texts

_DIFFERENCES_SHOWN = 3


@dataclass(frozen=True)
class State:
    """A bundle, and what every rule makes of it whatever the user selected."""

    bundle: Bundle
    diagnosis: Diagnosis

    @classmethod
    def of(cls, bundle: Bundle) -> "State":
        renew_allowance()
        return cls(bundle, diagnose(bundle))


def with_every_rule(options: LintOptions) -> LintOptions:
    """A fix must not cause a finding, not even one that the user would not be shown."""
    return replace(options, select=None, ignore=(), severity={})


def verify(before: State, reported: Reported, fix: Fix) -> tuple[State, AppliedFix]:
    """Apply the fix in memory. Whether the final result loads is for the caller to require."""
    try:
        with guarded(f"fix:{reported.finding.rule}"):
            return _verify(before, reported, fix)
    except StepError as error:
        if isinstance(error.__cause__, TokmendError):
            raise error.__cause__ from None
        raise RefusedError(f"it cannot be verified: {error}") from None


def _verify(before: State, reported: Reported, fix: Fix) -> tuple[State, AppliedFix]:
    renew_allowance()
    edits = list(fix.edits())
    after = State.of(apply_edits(before.bundle, edits))
    if (failure := load_failure(after.bundle)) and not load_failure(before.bundle):
        raise RefusedError(f"the result would not load: {failure}")
    require_no_new_findings(before, after, was_unusable=bool(reported.breaks))
    _require_gone(before, after, reported)
    shown = [evidence.text for evidence in reported.finding.evidence]
    texts = list(dict.fromkeys([*shown, *fix.probes(), *probe_texts(before.bundle)]))
    renew_allowance()
    sentences, differences = _compare(before.bundle, after.bundle, fix, texts)
    sentences += fix.prove(after.bundle)
    loaders = LoaderProof(fix.safety)
    if before.bundle.options.runtimes:
        loaders = prove_on_loaders(before.bundle, after.bundle, reported.finding, fix, texts)
    changes = describe_edits(before.bundle, edits)
    return after, AppliedFix(
        finding=in_target(before.bundle, reported.finding),
        safety=loaders.safety,
        summary=printable(fix.summary),
        changes=tuple(replace(c, before="(not shown)") if fix.conceal else c for c in changes),
        proof=(
            "The finding is gone, and no new error or warning appears.",
            *map(printable, (*sentences, *loaders.sentences)),
        ),
        differences=tuple(map(bounded, differences[:_DIFFERENCES_SHOWN])),
        loaders=loaders.outcomes,
    )


def load_failure(bundle: Bundle) -> str | None:
    """Why the built-in loader cannot use the files, if it cannot."""
    if bundle.has(TOKENIZER):
        loaded = main_format(bundle).load()
        return printable(str(loaded)) if isinstance(loaded, StepError) else None
    try:
        base_vocabulary(bundle)
    except UnreadableError as error:
        return str(error)
    return None


def _require_gone(before: State, after: State, reported: Reported) -> None:
    rule, file, _ = reported.key
    known = {each.key for each in before.diagnosis.reported} - {reported.key}
    for each in (*after.diagnosis.reported, *after.diagnosis.silenced):
        # Valid JSON can show a lesser flaw, and a repeated key is another cause than a comma.
        revealed = each.finding.severity.rank < reported.finding.severity.rank
        if each.key[:2] == (rule, file) and each.key not in known and not revealed:
            raise RefusedError(f"the finding would remain: {each.finding.message}")
    if rule in _skipped(after) - _skipped(before):
        raise RefusedError("the rule could no longer check the result")


def require_no_new_findings(before: State, after: State, *, was_unusable: bool = False) -> None:
    """A finding that the defect was hiding is not new. `was_unusable`: it stopped some loader."""
    earlier = [each.finding for each in (*before.diagnosis.reported, *before.diagnosis.silenced)]
    now = [each.finding for each in after.diagnosis.reported]
    for new in now:
        # A loader that ignores a right fix then differs from the file; the loader proof says so.
        if new.severity is Severity.NOTE or Needs.LOADERS in all_rules()[new.rule].needs:
            continue
        grew = _count_like(new, now) > _count_like(new, earlier)
        if grew and not _was_hidden(new, before, after, was_unusable):
            raise RefusedError(f"it would cause {new.rule}: {new.message}")
    failed_before = {each.rule for each in before.diagnosis.failed}
    for failed in after.diagnosis.failed:
        if failed.rule not in failed_before:
            raise RefusedError(f"{failed.rule} could not check the result: {failed.reason}")


def _count_like(finding: Finding, findings: Sequence[Finding]) -> int:
    """By rule, not by place: a finding can move to a file that the fix creates."""
    worse = (each for each in findings if each.severity.rank >= finding.severity.rank)
    return sum(each.rule == finding.rule for each in worse)


def _was_hidden(finding: Finding, before: State, after: State, was_unusable: bool) -> bool:
    old = before.bundle
    if finding.rule in _skipped(before) or load_failure(old):
        return True
    edited = [n for n, content in after.bundle.changed.items() if content != old.changed.get(n)]
    if any(n.endswith(".json") and old.has(n) and not old.json(n).readable for n in edited):
        return True
    return was_unusable and finding.file not in edited


def _skipped(state: State) -> set[str]:
    return {each.rule for each in state.diagnosis.skipped}


def _compare(
    before: Bundle, after: Bundle, fix: Fix, texts: Sequence[str]
) -> tuple[list[str], list[Evidence]]:
    if not working_pipeline(after):
        return [], []
    if not working_pipeline(before):
        was = "did not load" if before.has(TOKENIZER) else "was absent"
        return [f"{TOKENIZER} {was} before, and loads now."], []
    if before.content_id(TOKENIZER) == after.content_id(TOKENIZER):
        return [f"{TOKENIZER} loads, and is not changed."], []
    old, new = main_format(before).load(), main_format(after).load()
    assert isinstance(old, Pipeline) and isinstance(new, Pipeline)
    declared = Aspect.NOTHING if fix.safety is Safety.SAFE else fix.may_change
    differences = list(text_differences(old, new, texts))
    for difference in differences:
        _require_declared(difference, declared, fix)
    probed = counted(len(texts), "probe text")
    if differences:
        changed = min(len(differences), len(texts))
        sentences = [f"{TOKENIZER} loads; {changed} of {probed} change, all as declared."]
    else:
        sentences = [f"{TOKENIZER} loads; {probed} give the same ids and decoded text."]
    sentences += _size_changes(old, new, declared)
    if saved_lengths(before) != saved_lengths(after) and Aspect.LENGTH not in declared:
        raise RefusedError("it would change the saved padding or truncation")
    return sentences, [difference.evidence for difference in differences]


def _require_declared(difference: Difference, declared: Aspect, fix: Fix) -> None:
    evidence = difference.evidence
    narrowed = difference.aspect is not Aspect.FRAMING and fix.only_texts
    in_scope = not narrowed or narrowed(evidence.text)
    if difference.aspect is Aspect.IDS and fix.only_ids is not None:
        in_scope = in_scope and any(each in fix.only_ids for each in evidence.expected or ())
    if difference.broke or difference.aspect not in declared or not in_scope:
        old, new = show_value(evidence.actual), show_value(evidence.expected or ())
        raise RefusedError(f"{quote(evidence.text)} would change from {old} to {new}")


def _size_changes(old: Pipeline, new: Pipeline, declared: Aspect) -> Iterator[str]:
    for name, was, now in zip(
        ("vocab_size", "len(tokenizer)"), sizes(old), sizes(new), strict=True
    ):
        if was != now and Aspect.SIZE not in declared:
            raise RefusedError(f"{name} would change from {was:,} to {now:,}")
        if was != now:
            yield f"{name} changes from {was:,} to {now:,}."
        elif Aspect.SIZE in declared:
            yield f"{name} stays {now:,}."
