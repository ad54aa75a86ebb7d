"""Compare what the rules find before and after an operation."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tokmend.core.errors import RefusedError
from tokmend.core.findings import Finding, Severity
from tokmend.core.options import LintOptions
from tokmend.core.text import printable
from tokmend.lint.engine import Diagnosis, diagnose
from tokmend.lint.results import Reported
from tokmend.loaders.observing import preload
from tokmend.processes.guard import StepError, renew_allowance
from tokmend.rules.base import Needs
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.operation import Operation


@dataclass(frozen=True)
class State:
    """A bundle, and what every rule makes of it whatever the user selected."""

    bundle: Bundle
    diagnosis: Diagnosis

    @classmethod
    def of(cls, bundle: Bundle) -> "State":
        renew_allowance()
        if bundle.changed:
            preload(bundle)
        return cls(bundle, diagnose(bundle))

    @property
    def skipped(self) -> set[str]:
        return {each.rule for each in self.diagnosis.skipped}


def with_every_rule(options: LintOptions) -> LintOptions:
    """An operation must not cause a finding, not even one that the user would not be shown."""
    return replace(options, select=None, ignore=(), severity={})


def load_failure(bundle: Bundle) -> str | None:
    """Why the built-in loader cannot use the files, if it cannot."""
    main = main_format(bundle)
    if main.standalone:
        return printable(str(loaded)) if isinstance(loaded := main.load(), StepError) else None
    try:
        main.vocabulary()
    except UnreadableError as error:
        return str(error)
    return None


def require_gone(before: State, after: State, reported: Reported) -> None:
    rule, file, _ = reported.key
    known = {each.key for each in before.diagnosis.reported} - {reported.key}
    for each in (*after.diagnosis.reported, *after.diagnosis.silenced):
        # Valid JSON can show a lesser flaw, and a repeated key is another cause than a comma.
        revealed = each.finding.severity.rank < reported.finding.severity.rank
        if each.key[:2] == (rule, file) and each.key not in known and not revealed:
            raise RefusedError(f"the finding would remain: {each.finding.message}")
    if rule in after.skipped - before.skipped:
        raise RefusedError("the rule could no longer check the result")


def require_nothing_new(
    before: State, after: State, operation: Operation, *, was_unusable: bool
) -> None:
    """Refuse new findings, but for those that a defect was hiding.

    `was_unusable` says that the defect stopped some loader.
    """
    for new in new_findings(before, after):
        # A loader that ignores a right fix then differs from the file; its trial says so.
        # And a repo that is mended before its base differs from that base.
        needs = all_rules()[new.rule].needs
        if new.rule in operation.reveals or needs & (Needs.LOADERS | Needs.BASE):
            continue
        is_serious = new.severity >= operation.refused_from
        if is_serious and not _was_hidden(new, before, after, was_unusable):
            raise RefusedError(f"it would cause {new.rule}: {new.message}")
    failed_before = {each.rule for each in before.diagnosis.failed}
    for failed in after.diagnosis.failed:
        if failed.rule not in failed_before:
            raise RefusedError(f"{failed.rule} could not check the result: {failed.reason}")


def new_findings(before: State, after: State) -> list[Finding]:
    """The errors and warnings of the rules that have more of them than before."""
    earlier = [each.finding for each in (*before.diagnosis.reported, *before.diagnosis.silenced)]
    now = [each.finding for each in after.diagnosis.reported]
    serious = (each for each in now if each.severity is not Severity.NOTE)
    return [each for each in serious if _count_like(each, now) > _count_like(each, earlier)]


def _count_like(finding: Finding, findings: Sequence[Finding]) -> int:
    """By rule, not by place: a finding can move to a file that the fix creates."""
    worse = (each for each in findings if each.severity.rank >= finding.severity.rank)
    return sum(each.rule == finding.rule for each in worse)


def _was_hidden(finding: Finding, before: State, after: State, was_unusable: bool) -> bool:
    old = before.bundle
    if finding.rule in before.skipped or load_failure(old):
        return True
    edited = [n for n, content in after.bundle.changed.items() if content != old.changed.get(n)]
    if any(n.endswith(".json") and old.has(n) and not old.json(n).readable for n in edited):
        return True
    return was_unusable and finding.file not in edited
