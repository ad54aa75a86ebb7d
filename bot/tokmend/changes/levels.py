"""Give a verified fix its level. A rule only claims one: what the loaders show decides it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tokmend.changes.expectations import told
from tokmend.changes.outcomes import ID_KINDS
from tokmend.changes.trials import Trial, own_trial, source_trial
from tokmend.changes.verify import Verification
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel
from tokmend.core.loaders import Loaders
from tokmend.core.patches import Verified
from tokmend.core.proofs import worded
from tokmend.core.text import printable, quote, show_value
from tokmend.loaders.compare import Difference, Kind
from tokmend.loaders.matching import loosest
from tokmend.loaders.reference import Reference
from tokmend.rules.base import Fix
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.probes import named_tokens

# They change what a model is called with, but no id, text or size.
_HARMLESS_TRAITS = ("model inputs",)


def with_level(
    result: Verification,
    fix: Fix,
    reference: Reference,
    *,
    alters: Sequence[Loaders],
    is_note: bool,
) -> tuple[FixLevel, Verified]:
    """Return the level, and the proof with the reasons for it. Raises RefusedError.

    `alters` names the loaders to which the defect gives other ids.
    """
    verified, facts = result.verified, result.verified.facts

    def concluded(level: FixLevel, obstacle: str = "") -> tuple[FixLevel, Verified]:
        notes = [printable(f"not recommended: {obstacle}")] if obstacle else []
        return level, worded(replace(verified, facts=facts, notes=(*verified.notes, *notes)))

    if fix.level is FixLevel.SAFE:
        facts = replace(facts, not_safe=tuple(why_not_safe(result.trials)))
        if not facts.not_safe:
            return FixLevel.SAFE, verified
    if not any(trial.after.works for trial in result.trials):
        return concluded(FixLevel.UNSAFE, "no real loader has shown it")
    own = own_trial(result.before, result.after, result.texts)
    trials = [*filter(None, [own]), *result.trials]
    named = (trial for trial in result.trials if trial.runtime == reference.runtime)
    trained = (next(named, None) if reference.runtime else own) if reference.known else None
    if main_format(result.before).is_export and not reference.runtime:
        trained = source_trial(result.before, result.texts)
    if _ran_any(alters, result.trials) and (not trained or trained.matching.gives_model_inputs):
        facts = replace(facts, agreed_change=_agreed_change(trials, fix))
    if fix.level is FixLevel.UNSAFE:
        return concluded(FixLevel.UNSAFE, "only the author can say what was meant")
    tokens = (*named_tokens(result.before), *named_tokens(result.after))
    if obstacle := next(why_not_recommended(trials, trained, fix, tokens), None):
        return concluded(FixLevel.UNSAFE, obstacle)
    if trained and trained.before.works:
        reason = "" if reference.agreed else reference.reason
        facts = replace(facts, kept_by=(trained.loader,), reference=reason)
    if is_note:
        return concluded(FixLevel.UNSAFE, "the finding is only a note")
    return concluded(FixLevel.RECOMMENDED)


def _ran_any(alters: Sequence[Loaders], trials: Sequence[Trial]) -> bool:
    """False if the loaders that the defect sets apart did not run, so that all seem to agree."""
    ran = [trial.runtime for trial in trials if trial.runtime]
    return not alters or any(hurt.covers(loader) for hurt in alters for loader in ran)


def _agreed_change(trials: Sequence[Trial], fix: Fix) -> str:
    """Refuse a change of ids on which all loaders agree, unless those ids are the defect."""
    if (found := change_of_agreed_ids(trials, fix)) is None:
        return ""
    if not fix.ids_are_the_defect:
        raise RefusedError(f"{told(found, 'would change')}, although every loader agrees on it")
    return told(found, "goes")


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
        if found.kind in ID_KINDS and not found.mended:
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
