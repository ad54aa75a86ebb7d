"""Run one rule, and keep its result as plain data."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.findings import Evidence, Finding
from tokmend.core.folders import GGUF
from tokmend.core.loaders import Loaders
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.text import printable, shorten
from tokmend.jsonedit.pointers import JsonPath, to_pointer
from tokmend.lint.base_fixes import problems_of
from tokmend.lint.gguf_help import with_override
from tokmend.processes.guard import StepError, guarded
from tokmend.rules.base import Problem, Rule
from tokmend.tokenizer.bundle import Bundle, UnreadableError

_MOST_EVIDENCE = 6
_MOST_IDS = 200


class Reported(Struct, frozen=True):
    """A finding, whose file is relative to its folder, with what the analysis needs besides."""

    finding: Finding
    path: JsonPath
    explains: tuple[str, ...] = ()
    breaks: tuple[Loaders, ...] = ()
    alters: tuple[Loaders, ...] = ()
    predicted: bool = False
    # The specs of the real loaders whose failure or other ids it explains.
    seen_on: tuple[str, ...] = ()
    # Those that other findings had explained when its rule ran.
    explained: tuple[str, ...] = ()
    line: int | None = None
    offset: int | None = None
    conceal: bool = False

    @property
    def key(self) -> tuple[str, str, str]:
        return self.finding.rule, self.finding.file, self.finding.pointer


class RuleResult(Struct, frozen=True):
    reported: tuple[Reported, ...] = ()
    # Why the rule stopped early, if it did.
    skipped: str | None = None
    # The cause was no known kind of broken input: a bug, or a limit.
    failed: bool = False


def run_rule(rule: Rule, bundle: Bundle, *needed: object) -> RuleResult:
    found: list[Reported] = []
    skipped, failed = None, False
    try:
        with guarded(f"rule:{rule.name}"):
            try:
                for problem in problems_of(rule, bundle, *needed):
                    found.append(to_reported(rule, problem))
            except UnreadableError as error:
                skipped = str(error)
            except StepError as error:
                skipped = f"the tokenizer fails: {error}"
    except StepError as error:
        if isinstance(error.__cause__, NotCheckedError):
            raise error.__cause__ from None
        cause = "" if error.fatal else f"raised {type(error.__cause__).__name__}: "
        skipped, failed = f"the rule {cause}{error}", True
    unique = {reported.key: reported for reported in reversed(found)}
    return RuleResult(tuple(reversed(unique.values())), skipped and _clean(skipped), failed)


def to_reported(rule: Rule, problem: Problem) -> Reported:
    path = tuple(step if isinstance(step, int) else _storable(step) for step in problem.path)
    finding = Finding(
        rule=rule.name,
        severity=problem.severity or rule.severity,
        file=problem.file,
        pointer=to_pointer(path),
        message=_clean(problem.message),
        fix=problem.fix.level if problem.fix else None,
        runtimes=observed_on(problem.evidence),
        count=problem.count,
        evidence=tuple(map(bounded, problem.evidence[:_MOST_EVIDENCE])),
        help=_clean(_help(problem)),
    )
    return Reported(
        finding,
        path,
        explains=tuple(problem.explains),
        breaks=tuple(problem.breaks),
        alters=tuple(problem.alters),
        predicted=problem.predicted,
        seen_on=tuple(problem.runtimes),
        line=problem.line,
        offset=problem.offset,
        conceal=bool(problem.fix and problem.fix.conceal),
    )


def _help(problem: Problem) -> str:
    if not problem.fix:
        return problem.advice
    return with_override(problem.fix) if problem.file == GGUF else problem.fix.summary


def observed_on(evidence: Iterable[Evidence]) -> tuple[str, ...]:
    """The specs of the real loaders that gave this evidence."""
    return tuple(dict.fromkeys(each.loader for each in evidence if each.observed and each.loader))


def bounded(evidence: Evidence) -> Evidence:
    def side(value: tuple[int, ...] | str) -> tuple[int, ...] | str:
        return _storable(value) if isinstance(value, str) else tuple(value[:_MOST_IDS])

    expected = None if evidence.expected is None else side(evidence.expected)
    text = _storable(evidence.text)
    return replace(evidence, text=text, actual=side(evidence.actual), expected=expected)


def _clean(text: str) -> str:
    return printable(shorten(text, 600))


def _storable(text: str) -> str:
    """Half a surrogate pair can be neither sent nor stored."""
    return shorten(text, 1000).encode(errors="backslashreplace").decode()
