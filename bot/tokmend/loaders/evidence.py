"""Turn what real loaders showed into evidence that wants the reference's ids."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tokmend.core.findings import Evidence
from tokmend.loaders.reference import Reference
from tokmend.loaders.results import LoaderResult


def evidence_of(
    result: LoaderResult, results: Sequence[LoaderResult], reference: Reference
) -> Iterator[Evidence]:
    """For one loader that failed or differed. Without a reference, it shows both sides."""
    if not (found := result.disagreement):
        if result.failure:
            yield Evidence("", result.failure, loader=result.spec, observed=True)
        return
    spec = reference.runtime.spec if reference.runtime else None
    wanted = next((result for result in results if result.spec == spec), None)
    if not reference.known and not found.generic:
        yield replace(found.evidence, expected=None)
        yield replace(_from_the_other_side(found.evidence, result.baseline), expected=None)
    elif not (wanted and wanted.departures and result.departures):
        yield found.evidence
    elif result.departures != wanted.departures:
        yield from _against(result, wanted)
    else:
        # This loader is right, so the evidence is about those that follow the baseline.
        others = [e.spec for e in results if e.works and e.compared and not e.departures]
        yield from (_from_the_other_side(found.evidence, other) for other in others)
        if not others:
            yield _from_the_other_side(found.evidence, result.baseline)
            yield replace(found.evidence, expected=None)
        for other in results:
            if other.departures and other.departures != wanted.departures:
                yield from _against(other, wanted)


def _from_the_other_side(evidence: Evidence, loader: str | None) -> Evidence:
    assert evidence.expected is not None
    return Evidence(evidence.text, evidence.expected, evidence.actual, loader, bool(loader))


def _against(result: LoaderResult, wanted: LoaderResult) -> Iterator[Evidence]:
    """Both depart from the baseline, each in its own way."""
    assert result.disagreement and wanted.disagreement
    shown = result.disagreement.evidence.text
    examples = (*result.disagreement.examples, *wanted.disagreement.examples)
    for example in sorted(examples, key=lambda example: example.text != shown):
        actual, expected = result.ids_of(example), wanted.ids_of(example)
        if actual is not None and expected not in (None, actual):
            yield Evidence(example.text, actual, expected, result.spec, observed=True)
            return
