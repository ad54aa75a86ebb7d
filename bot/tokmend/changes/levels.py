"""Hold the ids that a fix gives against those that the model was trained with."""

from collections.abc import Iterator, Sequence

from tokmend.changes.expectations import told
from tokmend.changes.trials import Trial
from tokmend.core.text import quote, show_value
from tokmend.loaders.compare import Difference, Kind
from tokmend.loaders.matching import loosest
from tokmend.rules.base import Fix

# They change what a model is called with, but no id, text or size.
_HARMLESS_TRAITS = ("model inputs",)
_ID_KINDS = (Kind.IDS, Kind.SPECIAL_TOKENS)


def why_not_safe(trials: Sequence[Trial]) -> Iterator[str]:
    for trial in trials:
        felt = (d for d in trial.differences if not d.mended and d.subject not in _HARMLESS_TRAITS)
        if first := next(felt, None):
            yield f"under {trial.loader}, {told(first, 'changes')}"


def change_of_agreed_ids(trials: Sequence[Trial], fix: Fix) -> Difference | None:
    """Find a text that changes although every loader that worked gave it the same ids."""
    working = [each for each in trials if each.before.encoded and each.matching.gives_model_inputs]
    for found in (found for trial in working for found in _changed_ids(trial, fix)):
        if len({each.before.encoded[found.subject].ids for each in working} - {None}) == 1:
            return found
    return None


def why_not_recommended(
    trials: Sequence[Trial], reference: Trial | None, fix: Fix, tokens: Sequence[str]
) -> Iterator[str]:
    """`reference` is None if it is unknown. `tokens` are those that loaders match whole."""
    moved = [
        each
        for each in trials
        if each.after.encoded and (not each.before.works or any(_changed_ids(each, fix)))
    ]
    earlier = [each for each in trials if each.before.encoded]
    if reference is None and any(each.before.works for each in moved):
        yield "it changes ids, and the files do not tell which ids the model was trained with"
    elif reference is None:
        # Whichever loader the model was trained with, one that starts to work must be like it.
        others = [each for each in earlier or moved if each.matching.gives_model_inputs] or earlier
        yield from (reason for other in others for reason in _dissent(moved, other, tokens))
    elif reference.before.works:
        pairs = (d for d in reference.differences if d.kind is Kind.PAIR and not d.mended)
        for found in (*_changed_ids(reference, fix), *pairs):
            yield f"under {reference.loader}, which is the reference, {told(found, 'changes')}"
        yield from _dissent(moved, reference, tokens)
    elif moved and not reference.after.works:
        yield f"the reference, {reference.loader}, does not load it"
    elif moved:
        kept = (each for each in earlier if each not in moved)
        if earlier and all(any(_dissent([each], reference, tokens)) for each in kept):
            yield f"{reference.loader} would give ids that no loader gave before"
        yield from _dissent(moved, reference, tokens)


def _changed_ids(trial: Trial, fix: Fix) -> Iterator[Difference]:
    """A text that failed, or that the model could not take, may get any ids."""
    for found in trial.differences:
        if found.kind in _ID_KINDS and not found.mended:
            was = trial.before.encoded[found.subject].ids or ()
            if not any(each in fix.unusable_ids for each in was):
                yield found


def _dissent(trials: Sequence[Trial], reference: Trial, tokens: Sequence[str]) -> Iterator[str]:
    """Where loaders differ from the reference afterwards, but for what they would in any repo."""
    for trial in trials:
        matching = loosest(trial.matching, reference.matching)
        simplify = matching.simplifier(tokens)
        # A fix of the tokens around a text does not answer for how a loader splits it.
        splits_as_before = trial.before.works and Kind.IDS not in {
            d.kind for d in trial.differences
        }
        for text in matching.fair_texts(list(reference.after.encoded), tokens):
            wanted = reference.after.encoded[text]
            if wanted.ids is None or simplify(text) != text:
                continue
            if splits_as_before and trial.after.encoded[text].bare != wanted.bare:
                continue
            if (got := matching.ids(trial.after.encoded[text])) != matching.ids(wanted):
                yield (
                    f"{trial.loader} would give {show_value(got)} for {quote(text, 40)}, "
                    f"and {reference.loader} {show_value(matching.ids(wanted))}"
                )
