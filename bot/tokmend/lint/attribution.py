"""Give what the real loaders showed to the findings that explain it."""

from collections.abc import Sequence

from msgspec.structs import replace

from tokmend.core.findings import Severity
from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import Runtime
from tokmend.lint.results import Reported, bounded
from tokmend.loaders.backends import backend_of
from tokmend.loaders.results import LoaderResult
from tokmend.rules.loaders._problems import evidence_of
from tokmend.rules.registry import all_rules

_OWN_EVIDENCE_KEPT = 2


def attribute(reported: Reported, shown: Sequence[tuple[Runtime, LoaderResult]]) -> Reported:
    """The finding, with the loaders that it accounts for and what they gave."""
    results = [result for runtime, result in shown if _explains(reported, runtime, result)]
    if not results:
        return reported
    finding = reported.finding
    observed = [bounded(evidence_of(each)) for each in results]
    if any(each.loader is None and each.expected is not None for each in finding.evidence):
        # The file's own ids are what is wrong, so they are not what a loader should give.
        observed = [replace(each, expected=None) for each in observed]
    evidence = (*finding.evidence[:_OWN_EVIDENCE_KEPT], *observed)
    specs = tuple(each.spec for each in results)
    return replace(reported, finding=replace(finding, evidence=evidence, runtimes=specs))


def _explains(reported: Reported, runtime: Runtime, result: LoaderResult) -> bool:
    if result.disagreement:
        # A loader may accept an unusable file, as slow BERT takes a web page for a vocabulary.
        unusable = reported.breaks if reported.finding.severity is Severity.ERROR else ()
        altered = any(loaders.covers(runtime) for loaders in (*reported.alters, *unusable))
        return altered and not result.disagreement.rare
    if not result.failure:
        return False
    if any(loaders.covers(runtime) for loaders in reported.breaks):
        return True
    # What stops the built-in loader stops the others, some at an earlier step.
    stops = any(all_rules()[name].fatal for name in (reported.finding.rule, *reported.explains))
    return stops and reported.finding.file == TOKENIZER and not backend_of(runtime).by_pieces
