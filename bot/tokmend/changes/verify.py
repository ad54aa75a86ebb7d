"""The one verifier: prove an operation in memory, or refuse it with the reason."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from tokmend.changes import expectations, outcomes
from tokmend.changes.trials import Trial, built_in_trials, file_trials, real_trials, start_trials
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.patches import Proof, Verified
from tokmend.core.proofs import worded
from tokmend.core.text import printable
from tokmend.loaders.corpus.examples import changed_examples
from tokmend.processes.guard import StepError, guarded, renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.operation import Aspect, Operation
from tokmend.tokenizer.patching import apply_edits, describe_edits
from tokmend.tokenizer.probes import in_context, probe_texts

# Runs the rules on the edited files. It raises RefusedError, or returns the rules of the errors
# and warnings that come to light.
Recheck = Callable[[Bundle], Sequence[str]]


@dataclass(frozen=True)
class Defect:
    """Where the defect that an operation mends shows: on which texts, in which loaders."""

    texts: Sequence[str]
    loaders: Sequence[str]


@dataclass(frozen=True)
class Verification:
    before: Bundle
    after: Bundle
    texts: Sequence[str]
    # Those of the real loaders that apply to the files.
    trials: Sequence[Trial]
    verified: Verified


def verify(
    before: Bundle, operation: Operation, recheck: Recheck, defect: Defect | None = None
) -> Verification:
    """Make the edits, and hold the result against the built-in loader, the rules and real loaders.

    The cheapest check comes first. Raises RefusedError.
    """
    renew_allowance()
    edits = operation.list_edits()
    after = apply_edits(before, edits)
    texts = list(
        dict.fromkeys([*_texts(before, operation, defect), *_own_texts(before, after, operation)])
    )
    start_trials(before, after, texts)
    if (failure := load_failure(after)) and not load_failure(before):
        raise RefusedError(f"the result would not load: {failure}")
    established = tuple(map(printable, operation.prove(after)))

    strict = operation.on_every_loader
    built_in = list((built_in_trials if strict else file_trials)(before, after, texts))
    built_in_rows = [outcomes.outcome_of(trial, _check(trial, operation)) for trial in built_in]
    _require_saved_lengths(before, after, operation)
    revealed = recheck(after)

    real = list(real_trials(before, after, texts))
    trials = [trial for trial in real if trial.applies]
    hurt = defect.loaders if defect else ()
    rows = [
        outcomes.outcome_of(trial, _check(trial, operation, strict=strict), built_in, hurt)
        for trial in trials
    ]

    file = main_format(after).file
    facts = Proof(
        texts=len(texts),
        mends_finding=defect is not None,
        revealed=tuple(revealed),
        newly_loading=file if working_pipeline(after) and not working_pipeline(before) else "",
        built_in=tuple(built_in_rows),
        not_run={trial.loader: str(trial.after.skipped) for trial in real if not trial.applies},
        established=established,
    )
    changes = describe_edits(before, edits)
    if operation.conceal:
        changes = (replace(change, before="(not shown)") for change in changes)
    verified = Verified(
        title=printable(operation.title or operation.summary.removesuffix(".")),
        summary=printable(operation.summary),
        changes=tuple(changes),
        facts=facts,
        differences=outcomes.changed_texts(built_in or trials),
        loaders=outcomes.with_example(rows, trials, texts),
        notes=tuple(map(printable, operation.notes)),
    )
    return Verification(before, after, texts, trials, worded(verified))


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


def load_failure(bundle: Bundle) -> str | None:
    """Return why the built-in loader cannot use the files, if it cannot."""
    main = main_format(bundle)
    if main.standalone:
        return printable(str(loaded)) if isinstance(loaded := main.load(), StepError) else None
    try:
        main.vocabulary()
    except UnreadableError as error:
        return str(error)
    return None


def _texts(bundle: Bundle, operation: Operation, defect: Defect | None) -> list[str]:
    """The most telling come first, since a proof shows the first text that changes."""
    tokens = filter(None, (*operation.matches, *operation.matches.values()))
    placed = [text for token in tokens for text in in_context(token)]
    shown = defect.texts if defect else ()
    return list(dict.fromkeys([*shown, *placed, *operation.list_probes(), *probe_texts(bundle)]))


def _own_texts(before: Bundle, after: Bundle, operation: Operation) -> Sequence[str]:
    """Return examples of what the edits change in the user's corpus."""
    examples = changed_examples(before, after)
    if examples.incomplete and not operation.may_change & (Aspect.IDS | Aspect.DECODED):
        raise RefusedError("texts of the corpus would change")
    return examples.texts


def _check(trial: Trial, operation: Operation, *, strict: bool = True) -> str:
    """Refuse what the operation does not allow. Return what its tokens encode to."""
    expectations.require_unbroken(trial)
    if strict:
        expectations.require_declared(trial, operation)
    expectations.require_traits(trial, operation)
    return expectations.require_matches(trial, operation)


def _require_saved_lengths(before: Bundle, after: Bundle, operation: Operation) -> None:
    """The built-in loader runs without padding and truncation, so no trial shows their change."""
    if not (working_pipeline(before) and working_pipeline(after)):
        return
    for key, aspects in expectations.SAVED_LENGTHS.items():
        changes = before.tokenizer.get(key) != after.tokenizer.get(key)
        if changes and not aspects & operation.may_change:
            raise RefusedError(f"it would change the saved {key}")
