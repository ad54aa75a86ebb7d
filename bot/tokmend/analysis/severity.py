"""Grade each cause by who is hurt. Nothing else changes the severity that a rule gave."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tokmend.analysis.attribute import Cause
from tokmend.core.findings import Severity
from tokmend.core.loaders import AUTO_TOKENIZER, Runtime
from tokmend.loaders.backends import all_backends, backend_of
from tokmend.loaders.disagreement import Reach
from tokmend.loaders.reference import is_training_loader
from tokmend.loaders.results import LoaderResult
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.class_files import is_stray

Results = Mapping[Runtime, LoaderResult]


def graded(bundle: Bundle, causes: Sequence[Cause], shown: Sequence[LoaderResult]) -> list[Cause]:
    """Return the causes with their final severities. `shown` is empty if no loader was run."""
    results = dict(zip(bundle.options.runtimes, shown, strict=False))
    final = []
    for cause in causes:
        cause = replace(cause, severity=_by_harm(bundle, cause, causes, results))
        if results and cause.severity is Severity.ERROR and _stops_loaders(cause, results):
            cause = _for_its_audience(bundle, cause, results)
        if not cause.runtimes and is_stray(bundle, cause.problem.file):
            # No loader is hurt by a file that the class never opens.
            cause = replace(cause, severity=Severity.NOTE)
        final.append(
            replace(cause, severity=bundle.options.severity.get(cause.rule, cause.severity))
        )
    return final


def _by_harm(bundle: Bundle, cause: Cause, causes: Sequence[Cause], results: Results) -> Severity:
    """Raise the rule's severity to the harm of each loader whose worst cause this is."""
    severity = cause.severity
    for loader in results:
        explaining = [other for other in causes if loader.spec in other.hurts]
        if cause in explaining and cause.severity is max(other.severity for other in explaining):
            severity = max(severity, _harm(bundle, loader, results))
    return severity


def _harm(bundle: Bundle, loader: Runtime, results: Results) -> Severity:
    result = results[loader]
    if result.failure and (is_training_loader(bundle, loader) or _fails_everywhere(results)):
        return Severity.ERROR
    if result.disagreement and result.disagreement.reach > Reach.EDGE:
        return Severity.WARNING
    return Severity.NOTE


def _fails_everywhere(results: Results) -> bool:
    """One release failing says little, if it is the only one that was run."""
    releases = filter(AUTO_TOKENIZER.covers, results)
    tried = [loader for loader in releases if not results[loader].skipped]
    majors = {loader.version[0] for loader in tried}
    return len(majors) > 1 and all(results[loader].failure for loader in tried)


def _stops_loaders(cause: Cause, results: Results) -> bool:
    failing = {result.spec for result in results.values() if result.failure}
    return cause.is_fatal or not failing.isdisjoint(cause.hurts)


def _for_its_audience(bundle: Bundle, cause: Cause, results: Results) -> Cause:
    """A failure to load is no error in a repo that was made for a library which does load it."""
    for name, backend in all_backends().items():
        if not backend.is_made_for(bundle):
            continue
        shown = [result for loader, result in results.items() if backend_of(loader) is backend]
        if not shown:
            return replace(cause, made_for=name)
        if any(result.works for result in shown):
            return replace(cause, severity=Severity.WARNING, made_for=name, loads_there=True)
    return cause
