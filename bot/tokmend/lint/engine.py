"""Run the selected rules on one tokenizer, so that one cause gives one finding."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from tokmend.core.errors import RefusedError
from tokmend.core.findings import Evidence, Finding, Severity, Skipped
from tokmend.core.folders import GGUF
from tokmend.core.text import printable
from tokmend.lint.attribution import Attribution
from tokmend.lint.base_fixes import problems_of
from tokmend.lint.gguf_help import for_quants
from tokmend.lint.memo import Memo
from tokmend.lint.needs import missing
from tokmend.lint.predictions import ask_loaders, is_contradicted, predictions_of, with_answers
from tokmend.lint.results import Reported, RuleResult, run_rule, to_reported
from tokmend.lint.selection import selected_rules
from tokmend.loaders.results import LoaderResult, loader_results
from tokmend.processes.guard import StepError
from tokmend.rules.base import Fix, Needs, Rule
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.class_files import is_stray
from tokmend.tokenizer.formats import main_format


@dataclass(frozen=True)
class Diagnosis:
    # The worst first.
    reported: list[Reported]
    # Symptoms of what is reported, and findings of ignored rules.
    silenced: list[Reported]
    skipped: list[Skipped]
    # Those of `skipped` that no known kind of broken input accounts for.
    failed: list[Skipped]


def diagnose(bundle: Bundle, memo: Memo | None = None) -> Diagnosis:
    """Rules read the files first. Those that need loaders get what the others leave unexplained."""
    options, run = bundle.options, _Run(bundle, memo or Memo(bundle))
    applies = main_format(bundle).is_checked_by
    rules = [rule for rule in selected_rules(options) if applies(rule.topic, rule.name)]
    on_loaders = [rule for rule in rules if Needs.LOADERS in rule.needs]
    found = [each for rule in rules if rule not in on_loaders for each in run.rule(rule)]
    causes = _without_symptoms(found)
    concerned = (e.breaks or e.alters or e.explains or predictions_of(e) for e in found)
    if options.runtimes and (on_loaders or any(concerned)):
        found = list(filter(None, map(run.confirmed, found)))
        causes = run.explain_loaders(_without_symptoms(found), on_loaders)
    elif not options.runtimes:
        for rule in on_loaders:
            run.skip(rule, missing(bundle, rule.needs, ()))
    reported = [_regraded(bundle, each) for each in causes if each.key[0] not in options.ignore]
    reported.sort(key=lambda each: (-each.finding.severity.rank, each.key))
    keys = {each.key for each in reported}
    silenced = [each for each in found if each.key not in keys]
    return Diagnosis(reported, silenced, sorted(run.skipped, key=lambda e: e.rule), run.failed)


def fix_for(bundle: Bundle, reported: Reported) -> Fix:
    """Run the rule again for its fix, since results are kept without their edits."""
    rule = all_rules()[reported.finding.rule]
    needed = []
    if Needs.LOADERS in rule.needs:
        needed.append([e for e in loader_results(bundle) if e.spec not in reported.explained])
    with suppress(UnreadableError, StepError):
        for problem in problems_of(rule, bundle, *needed):
            if problem.fix and to_reported(rule, problem).key == reported.key:
                return problem.fix
    raise RefusedError("the rule no longer offers this fix")


def in_target(bundle: Bundle, finding: Finding) -> Finding:
    """The finding with its file relative to the target, as users see it."""
    if finding.file == GGUF:
        finding = for_quants(finding, bundle.folder)
    return replace(finding, file=bundle.folder.path_of(finding.file))


class _Run:
    """Runs rules and loaders through the memo, and notes the rules that were skipped."""

    def __init__(self, bundle: Bundle, memo: Memo) -> None:
        self._bundle, self._memo = bundle, memo
        self.skipped: list[Skipped] = []
        self.failed: list[Skipped] = []

    def rule(self, rule: Rule, explained: tuple[str, ...] = ()) -> list[Reported]:
        bundle, on_loaders = self._bundle, Needs.LOADERS in rule.needs

        def run() -> RuleResult:
            left = [[e for e in self._results() if e.spec not in explained]] if on_loaders else []
            return run_rule(rule, bundle, *left)

        key = " ".join((rule.name, *explained))
        result = self._memo.get(key, RuleResult, run, keep=lambda result: not result.failed)
        lacking = missing(bundle, rule.needs | rule.uses, self._results() if on_loaders else ())
        self.skip(
            rule, result.skipped if result.failed else lacking or result.skipped, result.failed
        )
        return [replace(each, explained=explained) for each in result.reported]

    def skip(self, rule: Rule, reason: str | None, failed: bool = False) -> None:
        if reason and rule.name not in self._bundle.options.ignore:
            self.skipped.append(Skipped(rule.name, self._bundle.folder.prefix, printable(reason)))
            self.failed += self.skipped[-1:] if failed else []

    def confirmed(self, reported: Reported) -> Reported | None:
        """The finding with the loaders' answers for its predictions, unless they contradict it."""
        if reported.predicted and is_contradicted(self._bundle, reported, self._results()):
            return None
        if not (predicted := predictions_of(reported)):
            return reported
        answers = self._memo.get(
            f"answers {predicted}",
            list[list[Evidence]],
            lambda: ask_loaders(self._bundle, predicted, self._results()),
        )
        return with_answers(reported, answers)

    def explain_loaders(self, causes: list[Reported], rules: Sequence[Rule]) -> list[Reported]:
        attribution = Attribution(self._bundle, self._results())
        causes = list(map(attribution.claim, causes))
        for rule in sorted(rules, key=lambda rule: rule.fallback):
            explained = tuple(sorted({spec for each in causes for spec in each.seen_on}))
            for found in self.rule(rule, explained):
                causes = attribution.merged(causes, found) if rule.fallback else [*causes, found]
        return attribution.complete(_without_symptoms(causes))

    def _results(self) -> tuple[LoaderResult, ...]:
        run = partial(loader_results, self._bundle)
        return self._memo.get("loaders", tuple[LoaderResult, ...], run)


def _without_symptoms(found: list[Reported]) -> list[Reported]:
    symptoms = {name for each in found for name in each.explains}
    return [each for each in found if each.finding.rule not in symptoms]


def _regraded(bundle: Bundle, reported: Reported) -> Reported:
    finding = reported.finding
    # No loader is hurt by a file that the class never opens.
    idle = not finding.runtimes and is_stray(bundle, finding.file)
    severity = bundle.options.severity.get(finding.rule, Severity.NOTE if idle else None)
    if severity is None:
        return reported
    return replace(reported, finding=replace(reported.finding, severity=severity))
