"""Run the selected rules on one tokenizer, so that one cause gives one finding."""

from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from tokmend.core.findings import Finding, Skipped
from tokmend.lint.attribution import attribute
from tokmend.lint.memo import Memo
from tokmend.lint.outcomes import Outcome, Reported, run_rule
from tokmend.lint.selection import selected_rules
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
    options, memo = bundle.options, memo or Memo(bundle)
    found: list[Reported] = []
    skipped, failed = [], []
    for rule in selected_rules(options):
        run = partial(run_rule, rule, bundle)
        outcome = memo.get(rule.name, Outcome, run, keep=lambda outcome: not outcome.failed)
        found += outcome.reported
        if outcome.skipped and rule.name not in options.ignore:
            skipped.append(Skipped(rule.name, bundle.folder.prefix, outcome.skipped))
            if outcome.failed:
                failed.append(skipped[-1])
    symptoms = {name for each in found for name in each.explains}
    causes = [each for each in found if each.finding.rule not in symptoms]
    if options.runtimes:
        causes = attribute(bundle, causes, memo)
    reported = [_regraded(bundle, each) for each in causes if each.key[0] not in options.ignore]
    reported.sort(key=lambda each: (-each.finding.severity.rank, each.key))
    shown = {each.key for each in reported}
    return Diagnosis(reported, [each for each in found if each.key not in shown], skipped, failed)


def _regraded(bundle: Bundle, reported: Reported) -> Reported:
    severity = bundle.options.severity.get(reported.finding.rule)
    if severity is None:
        return reported
    return replace(reported, finding=replace(reported.finding, severity=severity))


def in_target(bundle: Bundle, finding: Finding) -> Finding:
    """The finding with its file relative to the target, as users see it."""
    return replace(finding, file=bundle.folder.path_of(finding.file))
