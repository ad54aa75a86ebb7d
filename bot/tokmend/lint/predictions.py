"""Check what rules predict of a loader against what it really does."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tokmend.core.findings import Evidence
from tokmend.core.loaders import Loaders, Runtime
from tokmend.lint.results import Reported, bounded, observed_on
from tokmend.loaders.observing import observe
from tokmend.loaders.reference import opens_folder
from tokmend.loaders.results import LoaderResult
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import release

# What predicted evidence calls a loader, and the releases that it means.
_PREDICTED_OF = {
    "transformers": Loaders("transformers", since=(4,), below=(6,)),
    "transformers 4": Loaders("transformers", since=(4,), below=(5,)),
    "transformers 5": Loaders("transformers", since=(5,), below=(6,)),
    "llama.cpp": Loaders("llama.cpp"),
}


def is_contradicted(bundle: Bundle, reported: Reported, results: Sequence[LoaderResult]) -> bool:
    """Whether the loaders that the finding is about were run, and none is hurt."""
    if not reported.predicted:
        return False
    hurt = (*reported.breaks, *reported.alters)
    ran = {
        runtime: result
        for runtime, result in zip(bundle.options.runtimes, results, strict=True)
        if not result.skipped and any(each.covers(runtime) for each in hurt)
    }
    majors = {each.version[0] for each in ran if opens_folder(each)}
    unasked = (
        Runtime(spec="", library="transformers", version=release(major).number)
        for major in (4, 5)
        if major not in majors
    )
    if not ran or any(each.covers(runtime) for runtime in unasked for each in hurt):
        return False
    if not reported.alters:
        return not any(each.failure for each in ran.values())
    # A loader that fails for another reason says nothing about ids.
    return all(each.works and not each.disagreement for each in ran.values())


def predictions_of(reported: Reported) -> list[Evidence]:
    """The evidence that a real loader can give instead: ids, or the text after a round trip."""
    return [
        each
        for each in reported.finding.evidence
        if each.loader in _PREDICTED_OF and not reported.predicted
        if isinstance(each.actual, tuple) or each.expected is not None
    ]


def ask_loaders(
    bundle: Bundle, predicted: Sequence[Evidence], results: Sequence[LoaderResult]
) -> list[list[Evidence]]:
    """For each prediction, what the loaders that it is about really give."""
    found: list[list[Evidence]] = [[] for _ in predicted]
    for runtime, result in zip(bundle.options.runtimes, results, strict=True):
        about = [_PREDICTED_OF[str(each.loader)].covers(runtime) for each in predicted]
        if result.works and any(about):
            for index, answer in _answers(bundle, runtime, predicted):
                found[index] += [answer] if about[index] else []
    return found


def _answers(
    bundle: Bundle, runtime: Runtime, predicted: Sequence[Evidence]
) -> Iterator[tuple[int, Evidence]]:
    encoded = observe(bundle, runtime, [each.text for each in predicted]).encoded
    for index, each in enumerate(predicted):
        if (answer := encoded.get(each.text)) is None or answer.error:
            continue
        # A prefix space survives some round trips.
        actual = answer.decoded[-1].strip() if isinstance(each.expected, str) else answer.bare
        actual = each.actual if each.actual == answer.ids else actual
        yield index, bounded(Evidence(each.text, actual, each.expected, runtime.spec, True))


def with_answers(reported: Reported, answers: Sequence[Sequence[Evidence]]) -> Reported | None:
    """The finding with answers in place of its predictions; None if they show no defect."""
    finding = reported.finding
    given = dict(zip(predictions_of(reported), answers, strict=True))
    evidence = tuple(
        shown
        for each in finding.evidence
        for shown in given.get(each) or [each]
        if not (shown.observed and shown.actual == shown.expected)
    )
    finding = replace(finding, evidence=evidence, runtimes=observed_on(evidence))
    return replace(reported, finding=finding) if evidence else None
