"""Give what the real loaders showed to the findings that explain it."""

from collections.abc import Sequence

from msgspec.structs import replace

from tokmend.core.findings import Severity
from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import Runtime
from tokmend.core.text import printable
from tokmend.lint.predictions import predictions_of
from tokmend.lint.results import Reported, bounded, observed_on
from tokmend.loaders.backends import all_backends, backend_of, matching_of
from tokmend.loaders.disagreement import Disagreement, Reach
from tokmend.loaders.evidence import evidence_of
from tokmend.loaders.reference import is_training_loader, opens_folder, reference
from tokmend.loaders.results import LoaderResult
from tokmend.loaders.tolerances import ordinary, token_finder
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.probes import named_tokens

_OWN_EVIDENCE_KEPT = 2


class Attribution:
    def __init__(self, bundle: Bundle, results: Sequence[LoaderResult]) -> None:
        self._bundle, self._results = bundle, results
        self._shown = dict(zip(bundle.options.runtimes, results, strict=True))

    def claim(self, reported: Reported) -> Reported:
        """The finding, with the loaders whose failure or other ids it explains."""
        shown = self._shown.items()
        own = (r.spec for r, result in shown if self._explains(reported, r, result))
        return replace(reported, seen_on=tuple(dict.fromkeys((*reported.seen_on, *own))))

    def merged(self, causes: Sequence[Reported], searched: Reported) -> list[Reported]:
        """The findings with that of the search, unless one of them is its cause already."""
        for index, each in enumerate(causes):
            if self._is_cause(each, searched):
                claimed = replace(each, seen_on=each.seen_on + searched.seen_on)
                return [*causes[:index], claimed, *causes[index + 1 :]]
        return [*causes, searched]

    def _is_cause(self, reported: Reported, searched: Reported) -> bool:
        severity = reported.finding.severity
        if all_rules()[reported.finding.rule].fallback:
            return False
        if searched.path:
            loses_fix = searched.finding.fix and not reported.finding.fix
            return (
                reported.key[1:] == searched.key[1:] and severity > Severity.NOTE and not loses_fix
            )
        # The search found nothing, so an error that upsets these loaders is the best lead.
        failed = [r for r, e in self._shown.items() if r.spec in searched.seen_on and e.loaded]
        upsets = (any(loaders.covers(each) for loaders in reported.alters) for each in failed)
        return severity is Severity.ERROR and bool(failed) and all(upsets)

    def complete(self, causes: Sequence[Reported]) -> list[Reported]:
        """The findings, with their loaders' evidence, and graded by what those did."""
        worst = {
            spec: each.finding.severity
            for each in sorted(causes, key=lambda each: each.finding.severity)
            for spec in each.seen_on
        }
        completed = (self._completed(each, worst) if each.seen_on else each for each in causes)
        return list(map(self._for_its_audience, completed))

    def _for_its_audience(self, reported: Reported) -> Reported:
        """A failure to load is no error in a repo that was made for a loader which does load it."""
        finding = reported.finding
        if finding.severity is not Severity.ERROR or not self._stops_loaders(reported):
            return reported
        for name, backend in all_backends().items():
            if not backend.is_made_for(self._bundle):
                continue
            results = [e for r, e in self._shown.items() if backend_of(r) is backend]
            if not results:
                hint = f"The repo is made for {name}; `--runtime {name}` shows if that loads it."
                finding = replace(finding, help=f"{finding.help} {hint}".strip())
            elif any(each.works for each in results):
                message = f"{finding.message}; this hurts Python's users, and not those of {name}"
                finding = replace(finding, severity=Severity.WARNING, message=message)
        return replace(reported, finding=finding)

    def _stops_loaders(self, reported: Reported) -> bool:
        failed = {result.spec for result in self._results if result.failure}
        return _is_fatal(reported) or bool(failed.intersection(reported.seen_on))

    def _explains(self, reported: Reported, runtime: Runtime, result: LoaderResult) -> bool:
        finding = reported.finding
        if result.disagreement:
            # A loader may accept an unusable file, as slow BERT takes a web page for a vocabulary.
            unusable = reported.breaks if finding.severity is Severity.ERROR else ()
            altered = any(loaders.covers(runtime) for loaders in (*reported.alters, *unusable))
            return altered and self._accounts_for(reported, result.disagreement)
        if not result.failure:
            return False
        if any(loaders.covers(runtime) for loaders in reported.breaks):
            return True
        # What stops the built-in loader stops the others, some at an earlier step.
        stops = _is_fatal(reported)
        return stops and finding.file == TOKENIZER and matching_of(runtime).gives_model_inputs

    def _accounts_for(self, reported: Reported, found: Disagreement) -> bool:
        """A finding about some tokens, or the ends of a text, leaves ordinary text unexplained."""
        if found.rare:
            return False
        if found.reach < Reach.TEXT or reported.finding.severity > Severity.NOTE:
            return True
        finder = token_finder(named_tokens(self._bundle))
        return any(ordinary(e.text, finder) == e.text for e in reported.finding.evidence)

    def _completed(self, reported: Reported, worst: dict[str, Severity]) -> Reported:
        """`worst` holds the highest severity among the findings that explain each loader."""
        finding = reported.finding
        shown = {r: result for r, result in self._shown.items() if r.spec in reported.seen_on}
        wanted = reference(self._bundle, self._results)
        observed = [e for r in shown.values() for e in evidence_of(r, self._results, wanted)]
        unanswered = predictions_of(reported)
        kept = [e for e in finding.evidence if not reported.predicted and e not in unanswered]
        own = kept[:_OWN_EVIDENCE_KEPT]
        differs = any(e.disagreement and not e.disagreement.generic for e in shown.values())
        if any(each.loader is None and each.expected is not None for each in own):
            # The file's own ids are what is wrong, so they are not what a loader should give.
            from_file = {e.disagreement.evidence for e in shown.values() if e.disagreement}
            observed = [replace(e, expected=None) if e in from_file else e for e in observed]
        if differs and (not own or any(each.expected is not None for each in observed)):
            finding = replace(finding, help=f"{finding.help} {printable(wanted.reason)}".strip())
        evidence = tuple(dict.fromkeys((*own, *map(bounded, observed))))
        named = {*reported.seen_on, *observed_on(evidence)}
        grades = (self._grade(r) for r in shown if worst[r.spec] is finding.severity)
        finding = replace(
            finding,
            severity=max((finding.severity, *grades)),
            evidence=evidence,
            runtimes=tuple(each.spec for each in self._results if each.spec in named),
        )
        return replace(reported, finding=finding)

    def _grade(self, runtime: Runtime) -> Severity:
        """The least severity of the worst finding that explains this loader."""
        result = self._shown[runtime]
        if result.failure and (is_training_loader(self._bundle, runtime) or self._all_fail()):
            return Severity.ERROR
        found = result.disagreement
        if found and found.reach > Reach.EDGE:
            return Severity.WARNING
        return Severity.NOTE

    def _all_fail(self) -> bool:
        """One release failing says little, if it is the only one that was run."""
        readers = [r for r, result in self._shown.items() if opens_folder(r) and not result.skipped]
        failed = all(self._shown[each].failure for each in readers)
        return failed and len({each.version[0] for each in readers}) > 1


def _is_fatal(reported: Reported) -> bool:
    return any(all_rules()[name].fatal for name in (reported.finding.rule, *reported.explains))
