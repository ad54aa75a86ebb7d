"""Say what the trials of a verified operation showed."""

from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from tokmend.changes.expectations import TEXT_KINDS, side_of, subject_of, told
from tokmend.changes.findings import State, new_findings
from tokmend.changes.trials import Trial
from tokmend.core.findings import Evidence
from tokmend.core.patches import LoaderEffect, LoaderOutcome
from tokmend.core.text import counted, listed, printable, quote, shorten, show_value
from tokmend.lint.results import Reported, bounded
from tokmend.loaders.answers import VARYING, Ids, Observation
from tokmend.loaders.compare import Kind
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.probes import PLAIN_TEXTS


def findings_sentence(before: State, after: State, mends: Reported | None) -> str:
    if not (new := sorted({each.rule for each in new_findings(before, after)})):
        return f"{'The finding is gone, and no' if mends else 'No'} new error or warning appears."
    return f"{'The finding is gone, and a' if mends else 'A'} check then reports {listed(new)}."


def built_in_sentences(before: Bundle, after: Bundle, trials: Sequence[Trial]) -> Iterator[str]:
    file = main_format(after).file
    if working_pipeline(after) and not working_pipeline(before):
        was = "did not load" if before.has(file) else "was absent"
        yield f"{file} {was} before, and loads now."
    elif working_pipeline(after) and not trials:
        yield f"{file} loads, and is not changed."
    for trial in trials:
        texts, found = trial.after.encoded, [each for each in trial.differences if not each.mended]
        changed = len({each.subject for each in found} & texts.keys())
        probed = counted(len(texts), "probe text")
        if changed:
            yield f"Under {trial.loader}, {changed} of {probed} change, all as declared."
        else:
            yield f"Under {trial.loader}, {probed} keep their ids and decoded text."
        yield from (f"{told(each, 'changes')}." for each in found if each.kind is Kind.SIZE)


def loader_sentences(
    trials: Sequence[Trial], outcomes: Sequence[LoaderOutcome], texts: Sequence[str]
) -> Iterator[str]:
    probed = counted(len(texts), "probe text")
    wording = {
        LoaderEffect.UNCHANGED: f"Sizes, and the ids and decoded text of {probed}, are the same on",
        LoaderEffect.NOW_LOADS: "The tokenizer now loads on",
        LoaderEffect.CHANGED: "Behaviour changes on",
        LoaderEffect.IGNORED: "The fix is ignored by",
        LoaderEffect.STILL_FAILS: "The tokenizer still fails on",
    }
    for effect, words in wording.items():
        if specs := [each.loader for each in outcomes if each.effect is effect]:
            yield f"{words} {', '.join(specs)}."
    for trial in trials:
        if found := next((d for d in trial.differences if d.kind is Kind.DECODED), None):
            yield f"Decoded text changes: under {trial.loader}, {told(found, 'goes')}."
    if not trials:
        yield "No real loader was run."
    yield from (f"Not checked on {t.loader}: {t.after.skipped}." for t in trials if not t.applies)


def outcome_of(
    trial: Trial, built_in: Sequence[Trial], showed_defect: Container[str], matched: str
) -> LoaderOutcome:
    """The row of one real loader. `matched` says what the operation's tokens encode to."""
    name, old, new = trial.loader, trial.before, trial.after
    roles = [
        d for d in trial.differences if d.kind is Kind.TRAIT and d.subject.endswith("_token_id")
    ]
    if matched and not roles:
        return LoaderOutcome(name, "loads", matched, LoaderEffect.CHANGED)
    if trial.differences:
        shown = roles[0] if matched else min(trial.differences, key=lambda each: each.mended)
        sides = (f"{subject_of(shown)}: {side_of(shown, s)}" for s in (shown.before, shown.after))
        return LoaderOutcome(name, next(sides), next(sides), LoaderEffect.CHANGED)
    if not old.works:
        effect = LoaderEffect.NOW_LOADS if new.works else LoaderEffect.STILL_FAILS
        return LoaderOutcome(name, _state(old), _state(new), effect)
    if old.random and not new.random:
        return LoaderOutcome(name, VARYING, "the same ids on every call", LoaderEffect.CHANGED)
    if trial.matching.gives_model_inputs and (ignored := _ignored(trial, built_in, showed_defect)):
        return LoaderOutcome(name, *ignored, LoaderEffect.IGNORED)
    return LoaderOutcome(name, "loads", "loads, the same", LoaderEffect.UNCHANGED)


def with_example(
    outcomes: Sequence[LoaderOutcome], trials: Sequence[Trial], texts: Sequence[str]
) -> Iterator[LoaderOutcome]:
    """Show one text in every row: the first whose ids change, or else whose decoding does."""
    found = [d for trial in trials for d in trial.differences if d.kind in TEXT_KINDS]
    first = min(found, key=lambda d: (d.kind is Kind.DECODED, texts.index(d.subject)), default=None)
    text = first.subject if first else PLAIN_TEXTS[0]

    def side(observation: Observation) -> Ids | str:
        if (encoded := observation.encoded.get(text)) is None:
            return _state(observation)
        is_decoded = first and first.kind is Kind.DECODED and encoded.decoded
        return encoded.decoded[0] if is_decoded else encoded.shown

    for outcome, trial in zip(outcomes, trials, strict=True):
        steadied = trial.before.random and not trial.after.random
        was = VARYING if steadied else side(trial.before)
        example = Evidence(text, was, side(trial.after), trial.loader)
        moved = any(each.kind in (Kind.IDS, Kind.SPECIAL_TOKENS) for each in trial.differences)
        keeps_ids = trial.before.works and trial.after.works and not (moved or steadied)
        yield replace(outcome, example=bounded(example), keeps_ids=keeps_ids)


def _ignored(
    trial: Trial, built_in: Sequence[Trial], showed_defect: Container[str]
) -> tuple[str, str] | None:
    """The row's sides for a loader that gives what it gave, if it should not have."""
    intended: dict[str, Ids | str] = {
        found.subject: found.after
        for each in built_in
        for found in each.differences
        if found.kind in (Kind.IDS, Kind.SPECIAL_TOKENS)
    }
    if not intended:
        return ("shows the defect", "still shows it") if trial.loader in showed_defect else None
    missed = [text for text, ids in intended.items() if trial.after.encoded[text].ids != ids]
    # One that gave the right ids all along may still differ on a few texts, for its own reasons.
    if 2 * len(missed) <= len(intended):
        return None
    shown = f"{quote(missed[0], 40)}: {show_value(trial.after.encoded[missed[0]].shown)}"
    return shown, f"{shown}, not {show_value(intended[missed[0]])}"


def _state(observation: Observation) -> str:
    state = "loads" if observation.works else observation.skipped or f"fails: {observation.failure}"
    return printable(shorten(state, 120))
