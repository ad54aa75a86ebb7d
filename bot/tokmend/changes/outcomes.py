"""Sum up each loader's trial as one row of a proof."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from tokmend.changes.expectations import TEXT_KINDS, side_of, subject_of, told
from tokmend.changes.trials import Trial
from tokmend.core.evidence import bounded
from tokmend.core.findings import Evidence
from tokmend.core.folders import TOKENIZER
from tokmend.core.patches import LoaderEffect, LoaderOutcome
from tokmend.core.text import listed, printable, quote, shorten, show_value
from tokmend.jsonedit.pointers import is_id
from tokmend.loaders.answers import VARYING, Ids, Observation
from tokmend.loaders.compare import ID_KINDS, Kind
from tokmend.loaders.usage import Feature
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.classes import resolved_class
from tokmend.tokenizer.probes import PLAIN_TEXTS
from tokmend.tokenizer.saved_lengths import PADDING_STRATEGY
from tokmend.tokenizer.tokens import ROLES

_TEXTS_SHOWN = 3
_FIXED_PADDING = (*PADDING_STRATEGY, "Fixed")
_ROLE_IDS = {f"{role}_id" for role in ROLES}


def outcome_of(
    trial: Trial, matched: str, leading: Sequence[Trial] = (), hurt: Container[str] = ()
) -> LoaderOutcome:
    """Return a loader's row.

    `matched` says what the operation's tokens encode to. The `leading` trials show what the
    operation means to do, and `hurt` names the loaders that showed the defect.
    """
    before, after, effect = _sides(trial, matched, leading, hurt)
    # A text that failed had no ids to change.
    new_ids = sum(found.kind in ID_KINDS and not found.mended for found in trial.differences)
    moves_ids = trial.changes_ids or _steadies(trial)
    return LoaderOutcome(
        trial.loader,
        before,
        after,
        effect,
        library=trial.runtime.library if trial.runtime else "",
        keeps_ids=trial.before.works and trial.after.works and not moves_ids,
        texts_with_other_ids=new_ids,
        texts_decoded_otherwise=sum(found.kind is Kind.DECODED for found in trial.differences),
        matched=matched,
        loses=tuple(map(printable, _losses(trial))),
        other_changes=tuple(printable(shorten(clause, 200)) for clause in _other_changes(trial)),
    )


def given_up(before: Bundle, after: Bundle) -> Iterator[str]:
    """Yield what the edits take from users' code, where no probe would show it."""
    # A file that was unreadable gave its users nothing.
    with suppress(UnreadableError):
        was, now = (files.tokenizer.get(*_FIXED_PADDING) for files in (before, after))
        if is_id(was) and was != now:
            yield (
                f"A program that reads {TOKENIZER} and counts on {was:,} ids for every text must "
                "now ask for that padding."
            )
    with suppress(UnreadableError):
        old, new = (resolved_class(files, 4) for files in (before, after))
        if old and new and old.obeys_flags and not new.obeys_flags:
            yield (
                "In transformers 4, the new class ignores add_bos_token and add_eos_token. A "
                "script that passes them must add those tokens itself."
            )


def _other_changes(trial: Trial) -> Iterator[str]:
    for found in trial.differences:
        if found.kind is Kind.SIZE or found.subject in _ROLE_IDS:
            yield told(found, "changes")
    if not ((was := trial.before.usage) and (now := trial.after.usage)):
        return
    if was.max_length != now.max_length:
        limits = (f"{side.max_length:,}" if side.max_length else "none" for side in (was, now))
        yield "the length limit changes from {} to {}".format(*limits)
    if was.padding_side and now.padding_side and was.padding_side != now.padding_side:
        yield f"the padding side changes from {was.padding_side} to {now.padding_side}"
    if dropped := [name for name in was.model_inputs if name not in now.model_inputs]:
        yield f"a call no longer returns {listed(dropped)}"
    if added := [name for name in now.model_inputs if name not in was.model_inputs]:
        yield f"a call also returns {listed(added)}"


def _losses(trial: Trial) -> Iterator[str]:
    if trial.before.works and not trial.after.works:
        yield "the ability to load it"
    if any(found.broke for found in trial.differences):
        yield "input that it took before"
    for found in (found for found in trial.usage_differences if found.is_loss):
        if found.feature is Feature.BATCH:
            yield "batches of equal length"
        elif found.feature in (Feature.METHODS, Feature.MODEL_INPUTS):
            was, now = (
                side if isinstance(side, tuple) else () for side in (found.before, found.after)
            )
            yield from (str(name) for name in was if name not in now)
        else:
            yield f"the {found.feature}"


def _sides(
    trial: Trial, matched: str, leading: Sequence[Trial], hurt: Container[str]
) -> tuple[str, str, LoaderEffect]:
    """Return the most telling difference, as it is before and after."""
    if trial.before.works and not trial.after.works:
        return "loads", _state(trial.after), LoaderEffect.BROKEN
    traits = (found for found in trial.differences if found.kind is Kind.TRAIT)
    role = next((found for found in traits if found.subject.endswith("_token_id")), None)
    if matched and not role:
        return "loads", matched, LoaderEffect.CHANGED
    if trial.differences:
        shown = role if matched and role else min(trial.differences, key=lambda found: found.mended)
        was, now = side_of(shown, shown.before), side_of(shown, shown.after)
        return f"{subject_of(shown)}: {was}", f"{subject_of(shown)}: {now}", LoaderEffect.CHANGED
    if not trial.before.works:
        effect = LoaderEffect.NOW_LOADS if trial.after.works else LoaderEffect.STILL_FAILS
        return _state(trial.before), _state(trial.after), effect
    if _steadies(trial):
        return VARYING, "the same ids on every call", LoaderEffect.CHANGED
    for found in trial.usage_differences:
        was, now = (printable(shorten(str(side), 120)) for side in (found.before, found.after))
        return f"{found.feature}: {was}", f"{found.feature}: {now}", LoaderEffect.CHANGED
    if trial.matching.gives_model_inputs and (ignored := _ignored(trial, leading, hurt)):
        return *ignored, LoaderEffect.IGNORED
    kept = next(_kept_values(trial, leading), "loads")
    return kept, kept, LoaderEffect.UNCHANGED


def _kept_values(trial: Trial, leading: Sequence[Trial]) -> Iterator[str]:
    """Yield this loader's own value of each setting that changes in the others."""
    usage = trial.after.usage
    for other in (other for other in leading if other.runtime):
        for found in other.differences:
            if found.kind not in TEXT_KINDS and found.subject in trial.after.traits:
                yield f"{found.subject}: {side_of(found, trial.after.traits[found.subject])}"
        if usage and any(used.feature is Feature.PADDING_SIDE for used in other.usage_differences):
            yield printable(f"{Feature.PADDING_SIDE}: {usage.padding_side}")


def with_example(
    rows: Sequence[LoaderOutcome], trials: Sequence[Trial], texts: Sequence[str]
) -> tuple[LoaderOutcome, ...]:
    """Show one text in every row: the first whose ids change, or else whose decoding does."""
    changed = [found for trial in trials for found in trial.differences if found.kind in TEXT_KINDS]
    first = min(
        changed,
        key=lambda found: (found.kind is Kind.DECODED, texts.index(found.subject)),
        default=None,
    )
    text = first.subject if first else PLAIN_TEXTS[0]

    def side(observation: Observation) -> Ids | str:
        if (encoded := observation.encoded.get(text)) is None:
            return _state(observation)
        is_decoded = first and first.kind is Kind.DECODED and encoded.decoded
        return encoded.decoded[0] if is_decoded else encoded.shown

    def example(trial: Trial) -> Evidence:
        was = VARYING if _steadies(trial) else side(trial.before)
        return bounded(Evidence(text, was, side(trial.after), trial.loader))

    return tuple(
        replace(row, example=example(trial)) for row, trial in zip(rows, trials, strict=True)
    )


def changed_texts(trials: Sequence[Trial]) -> tuple[Evidence, ...]:
    """Return a few texts that change, under the first loader that shows any."""
    for trial in trials:
        loader = trial.loader if trial.runtime else None
        changed = [
            Evidence(found.subject, found.before, found.after, loader)
            for found in trial.differences
            if found.kind in TEXT_KINDS and not found.mended
        ]
        if changed:
            return tuple(map(bounded, changed[:_TEXTS_SHOWN]))
    return ()


def _ignored(
    trial: Trial, leading: Sequence[Trial], hurt: Container[str]
) -> tuple[str, str] | None:
    """Return the sides for a loader that gives what it gave, if it should have changed."""
    # The first leader of a text says what is meant.
    intended = {
        found.subject: found.after
        for other in reversed(leading)
        for found in other.differences
        if found.kind in ID_KINDS
    }
    if not intended:
        return ("shows the defect", "still shows it") if trial.loader in hurt else None
    missed = [text for text, ids in intended.items() if trial.after.encoded[text].ids != ids]
    # One that gave the right ids all along may still differ on a few texts, for its own reasons.
    if 2 * len(missed) <= len(intended):
        return None
    shown = f"{quote(missed[0], 40)}: {show_value(trial.after.encoded[missed[0]].shown)}"
    return shown, f"{shown}, not {show_value(intended[missed[0]])}"


def _steadies(trial: Trial) -> bool:
    """Whether the operation ends the loader's dropout."""
    return trial.before.random and not trial.after.random


def _state(observation: Observation) -> str:
    state = "loads" if observation.works else observation.skipped or f"fails: {observation.failure}"
    return printable(shorten(state, 120))
