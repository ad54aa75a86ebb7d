"""Check what a rule predicts of a loader against what the loader really does."""

from collections.abc import Sequence

from msgspec.structs import replace

from tokmend.core.evidence import bounded
from tokmend.core.findings import Evidence
from tokmend.core.loaders import AUTO_TOKENIZER, Loaders, Runtime
from tokmend.lint.results import RecordedProblem
from tokmend.lint.runner import Runner
from tokmend.loaders.answers import Encoded
from tokmend.loaders.observing import observe
from tokmend.loaders.results import loader_results
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import release


def confirmed(runner: Runner, problem: RecordedProblem) -> RecordedProblem | None:
    """Put the loaders' answers in place of predictions. Return None if they show no defect."""
    if problem.predicted and _nobody_is_hurt(runner, problem):
        return None
    if not (predictions := problem.predictions):
        return problem
    answers = runner.memo.get(
        f"answers {predictions}", list[list[Evidence]], lambda: _ask(runner.bundle, predictions)
    )
    answers_to = dict(zip((predicted for predicted, _ in predictions), answers, strict=True))
    evidence = tuple(
        shown
        for item in problem.evidence
        for shown in answers_to.get(item) or [item]
        if not (shown.observed and shown.actual == shown.expected)
    )
    return replace(problem, evidence=evidence) if evidence else None


def _nobody_is_hurt(runner: Runner, problem: RecordedProblem) -> bool:
    """Whether every loader that the problem is about was run, and does fine."""

    def is_named(loader: Runtime) -> bool:
        return any(hurt.covers(loader) for hurt in (*problem.breaks, *problem.alters))

    shown = zip(runner.bundle.options.runtimes, runner.results, strict=True)
    ran = {loader: result for loader, result in shown if is_named(loader) and not result.skipped}
    majors_run = {loader.version[0] for loader in ran if AUTO_TOKENIZER.covers(loader)}
    not_run = (
        Runtime(spec="", library="transformers", version=release(major).number)
        for major in {4, 5} - majors_run
    )
    if not ran or any(map(is_named, not_run)):
        return False
    if not problem.alters:
        return not any(result.failure for result in ran.values())
    # A loader that fails for another reason says nothing about ids.
    return all(result.works and not result.disagreement for result in ran.values())


def _ask(bundle: Bundle, predictions: Sequence[tuple[Evidence, Loaders]]) -> list[list[Evidence]]:
    """Return, for each prediction, what the loaders that it is about really give."""
    answers: list[list[Evidence]] = [[] for _ in predictions]
    texts = [predicted.text for predicted, _ in predictions]
    for loader, result in zip(bundle.options.runtimes, loader_results(bundle), strict=True):
        if not (result.works and any(about.covers(loader) for _, about in predictions)):
            continue
        encoded = observe(bundle, loader, texts).encoded
        for (predicted, about), found in zip(predictions, answers, strict=True):
            given = encoded.get(predicted.text)
            if about.covers(loader) and given and not given.error:
                found.append(_answer(predicted, given, loader))
    return answers


def _answer(predicted: Evidence, given: Encoded, loader: Runtime) -> Evidence:
    actual = predicted.actual
    if actual != given.ids:
        # A prefix space survives some round trips.
        actual = given.decoded[-1].strip() if isinstance(predicted.expected, str) else given.bare
    return bounded(Evidence(predicted.text, actual, predicted.expected, loader.spec, observed=True))
