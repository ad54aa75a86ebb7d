"""Run the selected rules on one tokenizer, and keep one problem for each cause."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tokmend.analysis.attribute import Attribution, Cause
from tokmend.analysis.predictions import confirmed
from tokmend.analysis.severity import graded
from tokmend.core.findings import Severity, Skipped
from tokmend.core.options import LintOptions
from tokmend.lint.memo import memo_of
from tokmend.lint.needs import missing
from tokmend.lint.results import RecordedProblem
from tokmend.lint.runner import Runner
from tokmend.lint.selection import selected_rules
from tokmend.loaders.observing import preload
from tokmend.rules.base import Rule
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.formats import main_format


@dataclass(frozen=True)
class Diagnosis:
    # It holds the rules' fixes, and what the real loaders showed.
    runner: Runner
    # The worst first. Each becomes a finding.
    causes: list[Cause]
    # Symptoms of those causes, and the problems of ignored rules.
    silenced: list[Cause]
    # Where results are kept between runs, if they are.
    memo_dir: str | None

    @property
    def bundle(self) -> Bundle:
        return self.runner.bundle

    @property
    def skipped(self) -> list[Skipped]:
        return sorted(self.runner.skipped, key=lambda skipped: skipped.rule)

    @property
    def failure(self) -> str | None:
        """Why a rule failed, unless an error in the files accounts for that."""
        if any(cause.severity is Severity.ERROR for cause in (*self.causes, *self.silenced)):
            return None
        return next((f"{failed.rule}: {failed.reason}" for failed in self.runner.failed), None)


@derived
def diagnose(bundle: Bundle, memo_dir: str | None = None) -> Diagnosis:
    """Run the rules that read the files, and then ask the real loaders about their problems."""
    options, runner = bundle.options, Runner(bundle, memo_of(bundle, memo_dir))
    if runner.memo.is_new:
        preload(bundle)
    main = main_format(bundle)
    rules = [rule for rule in selected_rules(options) if rule.takes(main)]
    on_loaders = [rule for rule in rules if rule.takes_results]
    problems = [problem for rule in rules if not rule.takes_results for problem in runner.run(rule)]

    if options.runtimes and (on_loaders or any(map(_concerns_loaders, problems))):
        found = [Cause.of(kept) for problem in problems if (kept := confirmed(runner, problem))]
        causes = _explain_loaders(runner, _without_symptoms(found), on_loaders)
        causes = graded(bundle, causes, runner.results)
    else:
        found = list(map(Cause.of, problems))
        causes = graded(bundle, _without_symptoms(found), ())
        for rule in on_loaders:
            runner.skip(rule, missing(bundle, rule.needs, ()))

    causes = [cause for cause in causes if cause.rule not in options.ignore]
    causes.sort(key=lambda cause: (-cause.severity.rank, cause.key))
    reported = {cause.key for cause in causes}
    silenced = [cause for cause in found if cause.key not in reported]
    return Diagnosis(runner, causes, silenced, memo_dir)


def with_every_rule(options: LintOptions) -> LintOptions:
    """Return the options for a proof: a change must cause no finding, not even an ignored one."""
    return replace(options, select=None, ignore=(), severity={})


def _concerns_loaders(problem: RecordedProblem) -> bool:
    return bool(problem.breaks or problem.alters or problem.explains or problem.predictions)


def _explain_loaders(runner: Runner, causes: list[Cause], rules: Sequence[Rule]) -> list[Cause]:
    """Let the known causes claim what loaders show, and give the rest to the `rules` on loaders."""
    attribution = Attribution(runner)
    causes = attribution.claim(causes)
    for rule in sorted(rules, key=lambda rule: rule.fallback):
        explained = tuple(sorted({spec for cause in causes for spec in cause.explains}))
        for found in map(Cause.of, runner.run(rule, explained)):
            causes = attribution.merge(causes, found) if rule.fallback else [*causes, found]
    return [attribution.with_evidence(cause) for cause in _without_symptoms(causes)]


def _without_symptoms(causes: list[Cause]) -> list[Cause]:
    symptoms = {rule for cause in causes for rule in cause.problem.explains}
    return [cause for cause in causes if cause.rule not in symptoms]
