"""Run the selected rules on one tokenizer, so that one cause gives one finding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from tokmend.core.findings import Finding, Skipped
from tokmend.core.text import printable
from tokmend.lint.attribution import attribute
from tokmend.lint.memo import Memo
from tokmend.lint.needs import missing
from tokmend.lint.results import Reported, RuleResult, run_rule
from tokmend.lint.selection import selected_rules
from tokmend.loaders.results import LoaderResult, loader_results
from tokmend.rules.base import Needs, Rule
from tokmend.tokenizer.bundle import Bundle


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
    rules = selected_rules(options)
    on_loaders = [rule for rule in rules if Needs.LOADERS in rule.needs]
    found = [each for rule in rules if rule not in on_loaders for each in run.rule(rule)]
    symptoms = {name for each in found for name in each.explains}
    causes = [each for each in found if each.finding.rule not in symptoms]
    if options.runtimes and (on_loaders or any(e.breaks or e.alters or e.explains for e in causes)):
        shown = list(zip(options.runtimes, run.results(), strict=True))
        causes = [attribute(each, shown) for each in causes]
        explained = sorted({spec for each in causes for spec in each.finding.runtimes})
        causes += [each for rule in on_loaders for each in run.rule(rule, explained)]
    reported = [_regraded(bundle, each) for each in causes if each.key[0] not in options.ignore]
    reported.sort(key=lambda each: (-each.finding.severity.rank, each.key))
    keys = {each.key for each in reported}
    silenced = [each for each in found if each.key not in keys]
    return Diagnosis(reported, silenced, sorted(run.skipped, key=lambda e: e.rule), run.failed)


class _Run:
    """Runs rules through the memo, and notes those that were skipped."""

    def __init__(self, bundle: Bundle, memo: Memo) -> None:
        self._bundle, self._memo = bundle, memo
        self.skipped: list[Skipped] = []
        self.failed: list[Skipped] = []

    def results(self) -> tuple[LoaderResult, ...]:
        return self._memo.get(
            "loaders", tuple[LoaderResult, ...], partial(loader_results, self._bundle)
        )

    def rule(self, rule: Rule, explained: Sequence[str] = ()) -> tuple[Reported, ...]:
        bundle, on_loaders = self._bundle, Needs.LOADERS in rule.needs

        def run() -> RuleResult:
            left = [[e for e in self.results() if e.spec not in explained]] if on_loaders else []
            return run_rule(rule, bundle, *left)

        key = " ".join((rule.name, *explained))
        result = self._memo.get(key, RuleResult, run, keep=lambda result: not result.failed)
        lacking = missing(bundle, rule.needs | rule.uses, self.results() if on_loaders else ())
        reason = result.skipped if result.failed else lacking or result.skipped
        if reason and rule.name not in bundle.options.ignore:
            self.skipped.append(Skipped(rule.name, bundle.folder.prefix, printable(reason)))
            self.failed += self.skipped[-1:] if result.failed else []
        return result.reported


def _regraded(bundle: Bundle, reported: Reported) -> Reported:
    severity = bundle.options.severity.get(reported.finding.rule)
    if severity is None:
        return reported
    return replace(reported, finding=replace(reported.finding, severity=severity))


def in_target(bundle: Bundle, finding: Finding) -> Finding:
    """The finding with its file relative to the target, as users see it."""
    return replace(finding, file=bundle.folder.path_of(finding.file))
