"""Give what the real loaders showed to the findings that explain it."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from tokmend.core.findings import Severity
from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import Runtime
from tokmend.lint.memo import Memo
from tokmend.lint.outcomes import Reported, bounded, to_reported
from tokmend.loaders.survey import Verdict, survey
from tokmend.rules.base import ENCODE_FAILURE, LOAD_FAILURE
from tokmend.rules.loaders._problems import (
    RUNTIME_DISAGREEMENT,
    RUNTIME_LOAD_FAILURE,
    differing,
    disagreement_problems,
    evidence_of,
    failing,
    failure_problems,
)
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle

_RUNTIME_RULES = {
    RUNTIME_LOAD_FAILURE: (failing, failure_problems),
    RUNTIME_DISAGREEMENT: (differing, disagreement_problems),
}
_OWN_EVIDENCE_KEPT = 2


def attribute(bundle: Bundle, reported: list[Reported], memo: Memo) -> list[Reported]:
    """The two runtime rules keep only the loaders that no other finding accounts for."""
    static = [each for each in reported if each.finding.rule not in _RUNTIME_RULES]
    fired = [each.finding.rule for each in reported if each.finding.rule in _RUNTIME_RULES]
    if not fired and not any(each.breaks or each.alters or each.explains for each in static):
        return reported
    verdicts = memo.get("survey", tuple[Verdict, ...], partial(survey, bundle))
    shown = list(zip(bundle.options.runtimes, verdicts, strict=True))
    result, explained = [], set()
    for each in static:
        own = [verdict for runtime, verdict in shown if _explains(each, runtime, verdict)]
        explained.update(own)
        result.append(_with_evidence(each, own) if own else each)
    left = [verdict for verdict in verdicts if verdict not in explained]
    for name in fired:
        concerned, problems = _RUNTIME_RULES[name]
        for problem in problems(bundle, left):
            result.append(_seen_on(to_reported(all_rules()[name], problem), concerned(left)))
    return result


def _explains(reported: Reported, runtime: Runtime, verdict: Verdict) -> bool:
    if verdict.disagreement:
        # A loader may accept an unusable file, as slow BERT takes a web page for a vocabulary.
        unusable = reported.breaks if reported.finding.severity is Severity.ERROR else ()
        altered = any(loaders.covers(runtime) for loaders in (*reported.alters, *unusable))
        return altered and not verdict.disagreement.rare
    if not verdict.failure:
        return False
    if any(loaders.covers(runtime) for loaders in reported.breaks):
        return True
    # What stops the built-in loader stops the others, some at an earlier step.
    stops = not {LOAD_FAILURE, ENCODE_FAILURE}.isdisjoint(
        (reported.finding.rule, *reported.explains)
    )
    return stops and reported.finding.file == TOKENIZER and runtime.library != "sentencepiece"


def _with_evidence(reported: Reported, verdicts: Sequence[Verdict]) -> Reported:
    finding = reported.finding
    observed = [bounded(evidence_of(each)) for each in verdicts]
    if any(each.loader is None and each.expected is not None for each in finding.evidence):
        # The file's own ids are what is wrong, so they are not what a loader should give.
        observed = [replace(each, expected=None) for each in observed]
    evidence = (*finding.evidence[:_OWN_EVIDENCE_KEPT], *observed)
    return _seen_on(replace(reported, finding=replace(finding, evidence=evidence)), verdicts)


def _seen_on(reported: Reported, verdicts: Sequence[Verdict]) -> Reported:
    specs = tuple(each.spec for each in verdicts)
    return replace(reported, finding=replace(reported.finding, runtimes=specs))
