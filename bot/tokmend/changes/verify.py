"""The one verifier: prove an operation in memory, or refuse it with the reason."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from tokmend.changes import expectations, proof
from tokmend.changes.expectations import TEXT_KINDS
from tokmend.changes.findings import State, load_failure, require_gone, require_nothing_new
from tokmend.changes.trials import Trial, built_in_trials, file_trials, real_trials, start_trials
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.findings import Evidence
from tokmend.core.patches import Verified
from tokmend.core.text import printable
from tokmend.lint.results import Reported, bounded
from tokmend.processes.guard import StepError, guarded, renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import working_pipeline
from tokmend.tokenizer.operation import Operation
from tokmend.tokenizer.patching import apply_edits, describe_edits
from tokmend.tokenizer.probes import in_context, probe_texts

_DIFFERENCES_SHOWN = 3


@dataclass(frozen=True)
class Verification:
    after: State
    verified: Verified
    # Those of the real loaders that apply.
    trials: Sequence[Trial]
    texts: Sequence[str]


@contextmanager
def refusing(step: str) -> Iterator[None]:
    """Guard the work on one operation: whatever goes wrong with the files refuses it."""
    try:
        with guarded(step):
            yield
    except StepError as error:
        if isinstance(error.__cause__, TokmendError):
            raise error.__cause__ from None
        lead = "" if isinstance(error.__cause__, UnreadableError) else "it cannot be verified: "
        raise RefusedError(f"{lead}{error}") from None


def verify(before: State, operation: Operation, mends: Reported | None = None) -> Verification:
    """Make the edits, and hold the result against every rule and loader.

    `mends` is the finding that must go. A result may fail to load only if the original did.
    """
    renew_allowance()
    old, edits = before.bundle, operation.list_edits()
    new = apply_edits(old, edits)
    texts = _texts(old, operation, mends)
    start_trials(old, new, texts)
    if (failure := load_failure(new)) and not load_failure(old):
        raise RefusedError(f"the result would not load: {failure}")
    own_proof = list(operation.prove(new))
    strict = operation.on_every_loader
    built_in = list((built_in_trials if strict else file_trials)(old, new, texts))
    sentences = list(proof.built_in_sentences(old, new, built_in))
    for trial in built_in:
        if matched := _judge(trial, operation, strictly=True):
            sentences.append(f"Under {trial.loader}, {matched}.")
    _require_saved_lengths(old, new, operation)
    after = State.of(new)
    require_nothing_new(before, after, operation, was_unusable=bool(mends and mends.breaks))
    if mends:
        require_gone(before, after, mends)
    real = list(real_trials(old, new, texts))
    trials, hurt = [t for t in real if t.applies], mends.finding.runtimes if mends else ()
    outcomes = [proof.outcome_of(t, built_in, hurt, _judge(t, operation, strict)) for t in trials]
    sentences += (*own_proof, *proof.loader_sentences(real, outcomes, texts))
    changes, hide = describe_edits(old, edits), operation.conceal
    verified = Verified(
        title=printable(operation.title or operation.summary.removesuffix(".")),
        summary=printable(operation.summary),
        changes=tuple(replace(c, before="(not shown)") if hide else c for c in changes),
        proof=(proof.findings_sentence(before, after, mends), *map(printable, sentences)),
        differences=tuple(map(bounded, _examples(built_in or trials)[:_DIFFERENCES_SHOWN])),
        loaders=tuple(proof.with_example(outcomes, trials, texts)),
        notes=tuple(map(printable, operation.notes)),
    )
    return Verification(after, verified, trials, texts)


def _texts(bundle: Bundle, operation: Operation, mends: Reported | None) -> list[str]:
    shown = [evidence.text for evidence in mends.finding.evidence] if mends else []
    tokens = filter(None, (*operation.matches, *operation.matches.values()))
    placed = [text for token in tokens for text in in_context(token)]
    return list(dict.fromkeys([*shown, *placed, *operation.list_probes(), *probe_texts(bundle)]))


def _judge(trial: Trial, operation: Operation, strictly: bool) -> str:
    expectations.require_unbroken(trial)
    if strictly:
        expectations.require_declared(trial, operation)
    expectations.require_traits(trial, operation)
    return expectations.require_matches(trial, operation)


def _require_saved_lengths(old: Bundle, new: Bundle, operation: Operation) -> None:
    """The built-in loader runs without them, so no trial shows a change."""
    if not (working_pipeline(old) and working_pipeline(new)):
        return
    for key, aspects in expectations.SAVED_LENGTHS.items():
        if old.tokenizer.get(key) != new.tokenizer.get(key) and not aspects & operation.may_change:
            raise RefusedError(f"it would change the saved {key}")


def _examples(trials: Sequence[Trial]) -> list[Evidence]:
    """The texts that change, under the first loader that shows any."""
    for trial in trials:
        loader = trial.loader if trial.runtime else None
        if found := [d for d in trial.differences if d.kind in TEXT_KINDS and not d.mended]:
            return [Evidence(each.subject, each.before, each.after, loader) for each in found]
    return []
