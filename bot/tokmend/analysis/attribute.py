"""Decide which problem explains what each real loader showed."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokmend.analysis.cures import try_cures
from tokmend.core.evidence import bounded
from tokmend.core.findings import Evidence, Severity
from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import Runtime
from tokmend.lint.results import Key, RecordedProblem
from tokmend.lint.runner import Runner
from tokmend.loaders.backends import matching_of
from tokmend.loaders.disagreement import Reach
from tokmend.loaders.evidence import evidence_of
from tokmend.loaders.results import LoaderResult
from tokmend.loaders.tolerances import ordinary, token_finder
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.probes import named_tokens

_RULE_EVIDENCE_KEPT = 2


class Cause(Struct, frozen=True, kw_only=True):
    """A problem, with what the real loaders add to it."""

    problem: RecordedProblem
    severity: Severity
    evidence: tuple[Evidence, ...]
    # The specs of the loaders that it hurts: its rule saw it there, or its cure removes what they
    # show.
    hurts: tuple[str, ...]
    # Those, and the loaders that its evidence comes from. The finding lists these.
    runtimes: tuple[str, ...]
    # Those of `hurts` that show the same after its cure, so that another cause is searched for.
    not_cured: tuple[str, ...] = ()
    # Which ids are right depends on the reference, so the finding says what that is.
    depends_on_reference: bool = False
    # For a failure to load: the other library that the repo was made for, if there is one.
    made_for: str = ""
    # That library was run, and loads it.
    loads_there: bool = False

    @classmethod
    def of(cls, problem: RecordedProblem) -> "Cause":
        return cls(
            problem=problem,
            severity=problem.severity,
            evidence=problem.evidence,
            hurts=problem.runtimes,
            runtimes=_observed_on(problem.evidence),
        )

    @property
    def rule(self) -> str:
        return self.problem.rule

    @property
    def key(self) -> Key:
        return self.problem.key

    @property
    def explains(self) -> set[str]:
        """The specs of the loaders whose failure or other ids need no other cause."""
        return set(self.hurts) - set(self.not_cured)

    @property
    def is_fatal(self) -> bool:
        """Whether it keeps tokmend's own loader from using the file."""
        return any(all_rules()[rule].fatal for rule in (self.rule, *self.problem.explains))


class Attribution:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._bundle = runner, runner.bundle
        self._results = dict(zip(self._bundle.options.runtimes, runner.results, strict=True))

    def claim(self, causes: Sequence[Cause]) -> list[Cause]:
        """Give each cause the loaders whose failure or other ids it explains.

        Its rule must say that it does that to the loader, and its fix, tried on a copy, must
        remove it.
        """
        claimed = {cause.key: cause for cause in causes}
        for loader, result in self._results.items():
            suspects = [cause for cause in claimed.values() if self._fits(cause, loader)]
            cured_by = try_cures(self._runner, loader, [cause.problem for cause in suspects])
            for cause in suspects:
                if cured_by.get(cause.key, self._holds_untried(cause.problem, result)):
                    claimed[cause.key] = _explaining(cause, [loader.spec])
                elif cause.key in cured_by:
                    claimed[cause.key] = replace(cause, not_cured=(*cause.not_cured, loader.spec))
        return list(claimed.values())

    def merge(self, causes: Sequence[Cause], searched: Cause) -> list[Cause]:
        """Add what the search found, unless one of the causes is the same defect."""
        for index, cause in enumerate(causes):
            if _is_same_defect(cause, searched):
                claimed = _explaining(cause, searched.hurts)
                return [*causes[:index], claimed, *causes[index + 1 :]]
        return [*causes, searched]

    def with_evidence(self, cause: Cause) -> Cause:
        """Put what the loaders that it explains really gave in place of the rule's predictions."""
        if not cause.hurts:
            return cause
        problem, results = cause.problem, self._runner.results
        explained = [result for result in results if result.spec in cause.hurts]
        of_rule = _own_evidence(problem)
        observed = self._observed(explained, of_rule)
        if problem.offer and problem.offer.ids_are_the_defect:
            # Not even the reference's ids are wanted.
            observed = [replace(item, expected=None) for item in observed]
        evidence = tuple(dict.fromkeys((*of_rule, *map(bounded, observed))))
        named = {*cause.hurts, *_observed_on(evidence)}
        return replace(
            cause,
            evidence=evidence,
            runtimes=tuple(result.spec for result in results if result.spec in named),
            depends_on_reference=_rests_on_reference(explained, observed, of_rule),
        )

    def _observed(self, explained: list[LoaderResult], of_rule: list[Evidence]) -> list[Evidence]:
        results, reference = self._runner.results, self._runner.reference
        observed = [item for shown in explained for item in evidence_of(shown, results, reference)]
        if not any(item.loader is None and item.expected is not None for item in of_rule):
            return observed
        # The rule says that the file's own ids are wrong, so no loader is expected to give them.
        against_file = {shown.disagreement.evidence for shown in explained if shown.disagreement}
        return [replace(item, expected=None) if item in against_file else item for item in observed]

    def _fits(self, cause: Cause, loader: Runtime) -> bool:
        """Whether the rule says that its problem does to this loader what the loader shows."""
        problem, result = cause.problem, self._results[loader]
        if result.disagreement:
            # A loader may accept an unusable file, as slow BERT takes a web page for a vocabulary.
            unusable = problem.breaks if problem.severity is Severity.ERROR else ()
            is_named = any(hurt.covers(loader) for hurt in (*problem.alters, *unusable))
            return is_named and not result.disagreement.rare
        if not result.failure:
            return False
        # Other ids can also be ids on which a loader that has loaded fails.
        upsets = problem.alters if result.loaded and problem.severity is Severity.ERROR else ()
        if any(hurt.covers(loader) for hurt in (*problem.breaks, *upsets)):
            return True
        # What stops the built-in loader stops the others, some at an earlier step.
        return (
            cause.is_fatal and problem.file == TOKENIZER and matching_of(loader).gives_model_inputs
        )

    def _holds_untried(self, problem: RecordedProblem, result: LoaderResult) -> bool:
        """Without a fix to try, a problem explains ordinary text only if it shows on some."""
        found = result.disagreement
        if not found or found.reach < Reach.TEXT or problem.breaks:
            return True
        finder = token_finder(named_tokens(self._bundle))
        return any(ordinary(item.text, finder) == item.text for item in problem.evidence)


def _own_evidence(problem: RecordedProblem) -> list[Evidence]:
    """Return the rule's evidence, without what it only predicted of loaders."""
    if problem.predicted:
        return []
    predicted = [evidence for evidence, _ in problem.predictions]
    return [item for item in problem.evidence if item not in predicted][:_RULE_EVIDENCE_KEPT]


def _rests_on_reference(
    explained: Sequence[LoaderResult], observed: Sequence[Evidence], of_rule: Sequence[Evidence]
) -> bool:
    """Whether loaders give other ids, and it is the reference that says which are right."""
    if not any(shown.disagreement and not shown.disagreement.generic for shown in explained):
        return False
    # If only the rule's own evidence wants ids, the rule has settled which are right.
    return not of_rule or any(item.expected is not None for item in observed)


def _is_same_defect(cause: Cause, searched: Cause) -> bool:
    """Whether the search, which tries its cures, ended at the place of this cause."""
    found, own = searched.problem, cause.problem
    is_same_place = bool(found.path) and (own.file, own.path) == (found.file, found.path)
    loses_fix = searched.problem.offer and not cause.problem.offer
    is_serious = cause.problem.severity > Severity.NOTE
    return is_same_place and is_serious and not loses_fix and not all_rules()[cause.rule].fallback


def _explaining(cause: Cause, specs: Sequence[str]) -> Cause:
    return replace(cause, hurts=tuple(dict.fromkeys((*cause.hurts, *specs))))


def _observed_on(evidence: Sequence[Evidence]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.loader for item in evidence if item.observed and item.loader))
