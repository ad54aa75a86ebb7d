"""The one verifier: prove an operation in memory, or refuse it with the reason."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from tokmend.changes import expectations, outcomes
from tokmend.changes.trials import (
    Trial,
    built_in_trials,
    file_trials,
    own_trial,
    start_trials,
    trial_of,
)
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.folders import GENERATION_CONFIG
from tokmend.core.loaders import AUTO_TOKENIZER, Consumer, Runtime
from tokmend.core.patches import Proof, Verified
from tokmend.core.proofs import worded
from tokmend.core.text import printable
from tokmend.jsonedit.edits import Edit
from tokmend.loaders.consumers import FILE_ALONE, OLDER_RELEASE, further_consumers, older_release
from tokmend.loaders.corpus.examples import changed_examples
from tokmend.loaders.saved_by import SavedBy
from tokmend.processes.guard import StepError, guarded, renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.operation import Aspect, Operation
from tokmend.tokenizer.patching import apply_edits, describe_edits
from tokmend.tokenizer.probes import in_context, probe_texts

# Runs the rules on the edited files. It raises RefusedError, or returns the rules of the errors
# and warnings that come to light.
RunRules = Callable[[Bundle], Sequence[str]]

# The further consumers that cost a load each, and differ from `AutoTokenizer` only in their class.
_CLASSES = (Consumer.SLOW, Consumer.NAMED_CLASS)


@dataclass(frozen=True)
class Defect:
    """Where the defect that an operation mends shows: on which texts, in which loaders."""

    texts: Sequence[str]
    loaders: Sequence[str]
    # What saved the files, before any fix.
    signs: SavedBy
    # Its rule names the loaders that it hurts.
    is_about_loaders: bool


@dataclass(frozen=True)
class Rehearsal:
    """The edited files and every consumer's trial, from which a fix's level is decided."""

    before: Bundle
    after: Bundle
    texts: Sequence[str]
    # Those of the run's own loaders that apply to the files, and those of the further consumers.
    trials: Sequence[Trial]
    further: Sequence[Trial]
    verified: Verified
    # An older release that had to be asked, and could not be installed.
    unseen_release: str = ""

    @cached_property
    def all_trials(self) -> list[Trial]:
        """Both kinds, and that of the main file's own library unless it is among them."""
        trials = [*self.trials, *self.further]
        if any(trial.runtime == FILE_ALONE for trial in trials):
            return trials
        return [*filter(None, [own_trial(self.before, self.after, self.texts)]), *trials]


def verify(
    before: Bundle, operation: Operation, run_rules: RunRules, defect: Defect | None = None
) -> Rehearsal:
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
    revealed = run_rules(after)

    real = [trial_of(before, after, runtime, texts) for runtime in before.options.runtimes]
    trials = [trial for trial in real if trial.applies]
    hurt = defect.loaders if defect else ()
    leading = [*built_in, *trials]
    rows = [
        outcomes.outcome_of(trial, _check(trial, operation, strict=strict), leading, hurt)
        for trial in trials
    ]
    consumers, unseen = _further_consumers(before, operation, edits, trials, defect)
    tried = [trial_of(before, after, consumer, texts) for consumer in consumers]
    further = [trial for trial in tried if trial.before.works or trial.after.works]
    if strict:
        # A fix that breaks one of these is still offered as unsafe, with the loss named.
        for trial in further:
            expectations.require_unbroken(trial)
    not_run = {trial.loader: str(trial.after.skipped) for trial in real if not trial.applies}

    file = main_format(after).file
    facts = Proof(
        texts=len(texts),
        mends_finding=defect is not None,
        is_about_loaders=bool(defect and defect.is_about_loaders),
        gives_up=tuple(outcomes.given_up(before, after)),
        revealed=tuple(revealed),
        newly_loading=file if working_pipeline(after) and not working_pipeline(before) else "",
        was_absent=not before.has(file),
        built_in=tuple(built_in_rows),
        consumers=tuple(outcomes.outcome_of(trial, "", leading) for trial in further),
        not_run=not_run | ({unseen: "it could not be installed"} if unseen else {}),
        established=established,
    )
    verified = Verified(
        summary="",
        changes=(),
        facts=facts,
        differences=outcomes.changed_texts(built_in or trials),
        loaders=outcomes.with_example(rows, trials, texts),
    )
    verified = described(verified, before, operation, edits)
    return Rehearsal(before, after, texts, trials, further, worded(verified), unseen)


def described(
    verified: Verified, before: Bundle, operation: Operation, edits: Sequence[Edit]
) -> Verified:
    """Return the proof under an operation's own title, summary, changes and notes."""
    changes = describe_edits(before, edits)
    if operation.conceal:
        changes = (replace(change, before="(not shown)") for change in changes)
    return replace(
        verified,
        title=printable(operation.title or operation.summary.removesuffix(".")),
        summary=printable(operation.summary),
        changes=tuple(changes),
        notes=tuple(map(printable, operation.notes)),
        conceals=operation.conceal,
    )


def _further_consumers(
    before: Bundle,
    operation: Operation,
    edits: Sequence[Edit],
    trials: Sequence[Trial],
    defect: Defect | None,
) -> tuple[list[Runtime], str]:
    """Return the other ways to open the folder, and a release that is needed and cannot be had."""
    consumers, runtimes = list(further_consumers(before)), before.options.runtimes
    if _spares_tokenizer_classes(operation, edits):
        consumers = [way for way in consumers if way.consumer not in _CLASSES]
    moves_ids = any(trial.changes_ids for trial in trials)
    runs_4 = any(AUTO_TOKENIZER.covers(runtime) and runtime.version < (5,) for runtime in runtimes)
    if not (defect and defect.signs.allows_older_release and moves_ids and runs_4):
        return consumers, ""
    if (older := older_release(before)) is None:
        return consumers, OLDER_RELEASE
    return consumers + ([] if older in runtimes else [older]), ""


def _spares_tokenizer_classes(operation: Operation, edits: Sequence[Edit]) -> bool:
    """Whether the edits leave alone all that one tokenizer class reads otherwise than another.

    They all share the code for chat templates, and none reads a generation config.
    """
    is_of_templates = operation.may_change is Aspect.CHAT
    return is_of_templates or all(edit.file == GENERATION_CONFIG for edit in edits)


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
