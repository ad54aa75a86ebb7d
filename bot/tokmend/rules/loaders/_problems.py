"""Word what the real loaders showed. Attribution words it again, without what others explain."""

from collections.abc import Iterator, Sequence

from tokmend.core import folders
from tokmend.core.findings import Evidence, Severity
from tokmend.core.text import counted, shorten
from tokmend.loaders.survey import Verdict
from tokmend.rules.base import Problem
from tokmend.tokenizer.bundle import Bundle, UnreadableError

RUNTIME_LOAD_FAILURE = "runtime-load-failure"
RUNTIME_DISAGREEMENT = "runtime-disagreement"


def failing(verdicts: Sequence[Verdict]) -> list[Verdict]:
    return [each for each in verdicts if each.failure]


def differing(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """A difference that any repo would show is left out beside one of the repo's own."""
    found = [each for each in verdicts if each.disagreement]
    return [each for each in found if each.disagreement and not each.disagreement.generic] or found


def evidence_of(verdict: Verdict) -> Evidence:
    if verdict.disagreement:
        return verdict.disagreement.evidence
    return Evidence("", str(verdict.failure), loader=verdict.spec)


def failure_problems(bundle: Bundle, verdicts: Sequence[Verdict]) -> Iterator[Problem]:
    if not (failed := failing(verdicts)):
        return
    action = "use" if any(each.loaded for each in failed) else "load"
    yield Problem(
        _place(bundle),
        (),
        f"{_specs(failed)} cannot {action} the tokenizer: {shorten(str(failed[0].failure), 200)}",
        count=len(failed),
        evidence=[evidence_of(each) for each in failed],
        advice="Correct what the error names, or state in the model card which loaders work.",
    )


def disagreement_problems(bundle: Bundle, verdicts: Sequence[Verdict]) -> Iterator[Problem]:
    apart = differing(verdicts)
    if not (found := [each.disagreement for each in apart if each.disagreement]):
        return
    worst = max(found, key=lambda each: each.count)
    message = (
        f"{_specs(apart)} {'gives' if len(apart) == 1 else 'give'} other ids than "
        f"{apart[0].reference or folders.TOKENIZER} for {'' if len(apart) == 1 else 'up to '}"
        f"{worst.count:,} of {counted(worst.probed, 'probe text')}"
    )
    if worst.generic:
        message += ", in a way that lies with the libraries and not with this repo"
    yield Problem(
        _place(bundle),
        (),
        message,
        count=len(apart),
        evidence=[each.evidence for each in found],
        severity=Severity.NOTE if worst.generic else None,
        advice="Serve the model with the loader that it was trained with; "
        "`tokmend encode` compares them on any text.",
    )


def require_coverage(verdicts: Sequence[Verdict]) -> None:
    """Record the rule as skipped if a loader that matters, or every loader, did not run."""
    skipped = [each for each in verdicts if each.skipped]
    if len(skipped) < len(verdicts):
        skipped = [each for each in skipped if each.matters]
    if skipped:
        alike = [each for each in skipped if each.skipped == skipped[0].skipped]
        raise UnreadableError(f"not checked on {_specs(alike)}: {skipped[0].skipped}")


def _specs(verdicts: Sequence[Verdict]) -> str:
    *first, last = (each.spec for each in verdicts)
    return f"{', '.join(first)} and {last}" if first else last


def _place(bundle: Bundle) -> str:
    """No one value is at fault. A place that does not move keeps the finding's history whole."""
    candidates = (folders.TOKENIZER, folders.TOKENIZER_CONFIG)
    return next(filter(bundle.has, candidates), None) or next(
        filter(folders.defines_tokenizer, bundle.names())
    )
