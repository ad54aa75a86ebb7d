"""Run one rule, and record its problems as plain data that can be stored and reused."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from tokmend.core.evidence import bounded, storable
from tokmend.core.findings import Evidence, FixLevel, Severity
from tokmend.core.loaders import Loaders
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.text import printable, shorten
from tokmend.jsonedit.pointers import JsonPath, to_pointer
from tokmend.lint.base_fixes import problems_of
from tokmend.processes.guard import StepError, guarded
from tokmend.rules.base import Fix, Prediction, Problem, Rule
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format

_MOST_EVIDENCE = 6


class Key(NamedTuple):
    """What identifies a problem within a folder."""

    rule: str
    file: str
    pointer: str


class FixOffer(Struct, frozen=True):
    """What a rule says of its fix. The edits are not stored, since they can be large."""

    level: FixLevel
    summary: str
    # How to get the same effect without changing the file, if there is a way.
    workaround: str = ""
    conceal: bool = False
    ids_are_the_defect: bool = False
    needs_loaders: bool = True


class RecordedProblem(Struct, frozen=True, kw_only=True):
    """A `Problem`, which explains the fields, with its texts cut to size."""

    rule: str
    file: str
    path: JsonPath
    message: str
    severity: Severity
    count: int = 1
    evidence: tuple[Evidence, ...] = ()
    # The part of the evidence that real loaders can confirm, with the loaders that it is about.
    predictions: tuple[tuple[Evidence, Loaders], ...] = ()
    offer: FixOffer | None = None
    advice: str = ""
    explains: tuple[str, ...] = ()
    breaks: tuple[Loaders, ...] = ()
    alters: tuple[Loaders, ...] = ()
    predicted: bool = False
    runtimes: tuple[str, ...] = ()
    line: int | None = None
    offset: int | None = None

    @property
    def key(self) -> Key:
        return Key(self.rule, self.file, to_pointer(self.path))


class RuleResult(Struct, frozen=True):
    problems: tuple[RecordedProblem, ...] = ()
    # Why the rule stopped early, if it did.
    skipped: str | None = None
    # The cause was no known kind of broken input: a bug, or a limit.
    failed: bool = False


def run_rule(
    rule: Rule,
    bundle: Bundle,
    *needed: object,
    keep_fix: Callable[[Key, Fix], None] = lambda key, fix: None,
) -> RuleResult:
    """Run a rule, and hand each of its fixes to `keep_fix`. The first problem at a place counts."""
    found: dict[Key, RecordedProblem] = {}
    skipped, failed = None, False
    try:
        with guarded(f"rule:{rule.name}"):
            try:
                for problem in problems_of(rule, bundle, *needed):
                    recorded = _record(rule, problem, bundle)
                    if found.setdefault(recorded.key, recorded) is recorded and problem.fix:
                        keep_fix(recorded.key, problem.fix)
            except UnreadableError as error:
                skipped = str(error)
            except StepError as error:
                skipped = f"the tokenizer fails: {error}"
    except StepError as error:
        if isinstance(error.__cause__, NotCheckedError):
            raise error.__cause__ from None
        cause = "" if error.fatal else f"raised {type(error.__cause__).__name__}: "
        skipped, failed = f"the rule {cause}{error}", True
    return RuleResult(tuple(found.values()), skipped and _clean(skipped), failed)


def _record(rule: Rule, problem: Problem, bundle: Bundle) -> RecordedProblem:
    evidence = problem.evidence[:_MOST_EVIDENCE]
    predictions = (
        (bounded(item), item.about)
        for item in evidence
        if isinstance(item, Prediction) and not problem.predicted
    )
    return RecordedProblem(
        rule=rule.name,
        file=problem.file,
        path=tuple(step if isinstance(step, int) else storable(step) for step in problem.path),
        message=_clean(problem.message),
        severity=problem.severity or rule.severity,
        count=problem.count,
        evidence=tuple(map(bounded, evidence)),
        predictions=tuple(predictions),
        offer=_offer(problem.fix, bundle) if problem.fix else None,
        advice=_clean(problem.advice),
        explains=tuple(problem.explains),
        breaks=tuple(problem.breaks),
        alters=tuple(problem.alters),
        predicted=problem.predicted,
        runtimes=tuple(problem.runtimes),
        line=problem.line,
        offset=problem.offset,
    )


def _offer(fix: Fix, bundle: Bundle) -> FixOffer:
    # Edits that come from a function are too costly to work out for a hint.
    workaround = "" if callable(fix.edits) else main_format(bundle).workaround(fix.edits)
    return FixOffer(
        level=fix.level,
        summary=_clean(fix.summary),
        workaround=_clean(workaround),
        conceal=fix.conceal,
        ids_are_the_defect=fix.ids_are_the_defect,
        needs_loaders=fix.needs_loaders,
    )


def _clean(text: str) -> str:
    return printable(shorten(text, 600))
