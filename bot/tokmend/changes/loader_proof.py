"""Verify a fix on the real loaders."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokmend.core.errors import RefusedError
from tokmend.core.findings import Finding, Safety
from tokmend.core.loaders import Runtime
from tokmend.core.patches import LoaderEffect, LoaderOutcome
from tokmend.core.text import counted, printable, quote, shorten, show_value
from tokmend.loaders.answers import Observation
from tokmend.loaders.built_in import BuiltIn
from tokmend.loaders.observing import observe_both
from tokmend.rules.base import Fix
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import working_pipeline

# They change what a model is called with, but no id, text or size.
_HARMLESS_TRAITS = ("model inputs",)


@dataclass(frozen=True)
class LoaderProof:
    safety: Safety
    outcomes: tuple[LoaderOutcome, ...] = ()
    sentences: tuple[str, ...] = ()


@dataclass(frozen=True)
class Shift:
    """One thing that a loader gives differently after an edit."""

    subject: str
    before: str
    after: str
    harmless: bool = False
    # It worked before, and raises now.
    broke: bool = False


def prove_on_loaders(
    before: Bundle, after: Bundle, finding: Finding, fix: Fix, texts: Sequence[str]
) -> LoaderProof:
    """Refuses a fix that breaks a loader; one that changes a working loader is not safe."""
    safety, outcomes, sentences = fix.safety, [], []
    intended = _intended_ids(before, after, texts)
    for runtime in before.options.runtimes:
        old, new = observe_both(before, after, runtime, texts)
        if old.skipped and new.skipped:
            sentences.append(f"Not checked on {runtime.spec}: {new.skipped}.")
            continue
        found = list(shifts(old, new)) if old.works and new.works else []
        _require_unbroken(runtime, old, new, found)
        outcome = _outcome(runtime, old, new, found)
        if outcome.effect is LoaderEffect.UNCHANGED and _ignores(runtime, new, finding, intended):
            outcome = LoaderOutcome(runtime.spec, *_as_it_was(new, intended), LoaderEffect.IGNORED)
        outcomes.append(outcome)
        if fix.safety is Safety.SAFE and not all(shift.harmless for shift in found):
            safety = Safety.UNSAFE
            sentences.append(f"It is not safe: under {runtime.spec}, {_told(found[0])}.")
    return LoaderProof(safety, tuple(outcomes), (*_summary(outcomes, texts), *sentences))


def shifts(old: Observation, new: Observation) -> Iterator[Shift]:
    """Ids come first, then decoded text and traits. What failed before may do anything."""
    pairs = [(quote(text, 40), was, new.encoded[text]) for text, was in old.encoded.items()]
    for subject, was, now in pairs:
        if was.ids is not None and was.ids != now.ids:
            yield Shift(subject, show_value(was.ids), show_value(now.shown), broke=now.ids is None)
        elif was.error is None and was.bare != now.bare:
            yield Shift(subject, show_value(was.bare), show_value(now.bare))
        elif was.ids is None and now.ids is not None:
            yield Shift(subject, show_value(was.shown), show_value(now.ids), harmless=True)
    for subject, was, now in pairs:
        if was.ids == now.ids and was.error is None and was.decoded != now.decoded:
            sides = zip(was.decoded, now.decoded or (str(now.error),), strict=False)
            first, second = next(map(quote, side) for side in sides if side[0] != side[1])
            yield Shift(f"decoded {subject}", first, second, broke=now.error is not None)
    for name in {**old.traits, **new.traits}:
        if (was_trait := old.traits.get(name)) != (now_trait := new.traits.get(name)):
            harmless = was_trait is None or name in _HARMLESS_TRAITS
            first, second = (_brief("fails" if t is None else t) for t in (was_trait, now_trait))
            yield Shift(name, first, second, harmless, broke=now_trait is None)


def _require_unbroken(
    runtime: Runtime, old: Observation, new: Observation, found: Sequence[Shift]
) -> None:
    if old.works and not new.works:
        raise RefusedError(f"{runtime.spec} would no longer load it: {new.failure or new.skipped}")
    if broken := next((shift for shift in found if shift.broke), None):
        raise RefusedError(f"{runtime.spec} would fail on {broken.subject} ({broken.after})")


def _outcome(
    runtime: Runtime, old: Observation, new: Observation, found: Sequence[Shift]
) -> LoaderOutcome:
    if found:
        shift = min(found, key=lambda shift: shift.harmless)
        sides = (f"{shift.subject}: {side}" for side in (shift.before, shift.after))
        return LoaderOutcome(runtime.spec, next(sides), next(sides), LoaderEffect.CHANGED)
    if old.works:
        return LoaderOutcome(runtime.spec, "loads", "loads, the same", LoaderEffect.UNCHANGED)
    effect = LoaderEffect.NOW_LOADS if new.works else LoaderEffect.STILL_FAILS
    return LoaderOutcome(runtime.spec, _state(old), _state(new), effect)


def _state(observation: Observation) -> str:
    if observation.works:
        return "loads"
    return _brief(observation.skipped or f"fails: {observation.failure}")


def _intended_ids(
    before: Bundle, after: Bundle, texts: Sequence[str]
) -> dict[str, tuple[int, ...]]:
    """The new ids of the texts that tokenizer.json itself now encodes differently."""
    old, new = (working_pipeline(each) for each in (before, after))
    if old is None or new is None or old is new:
        return {}
    sides = zip(texts, BuiltIn(old).encode(texts), BuiltIn(new).encode(texts), strict=True)
    return {text: now.ids for text, was, now in sides if now.ids not in (None, was.ids)}


def _missed(observation: Observation, intended: dict[str, tuple[int, ...]]) -> list[str]:
    return [text for text, ids in intended.items() if observation.encoded[text].ids != ids]


def _ignores(
    runtime: Runtime, new: Observation, finding: Finding, intended: dict[str, tuple[int, ...]]
) -> bool:
    """For a loader that gives what it gave: whether it should not have."""
    if runtime.library == "sentencepiece":
        return False
    if not intended:
        return runtime.spec in finding.runtimes
    # One that gave the right ids all along may still differ on a few texts, for its own reasons.
    return 2 * len(_missed(new, intended)) > len(intended)


def _as_it_was(observation: Observation, intended: dict[str, tuple[int, ...]]) -> tuple[str, str]:
    if not intended:
        return "shows the defect", "still shows it"
    text = _missed(observation, intended)[0]
    shown = f"{quote(text, 40)}: {show_value(observation.encoded[text].shown)}"
    return shown, f"{shown}, not {show_value(intended[text])}"


def _summary(outcomes: Sequence[LoaderOutcome], texts: Sequence[str]) -> Iterator[str]:
    probed = counted(len(texts), "probe text")
    wording = {
        LoaderEffect.UNCHANGED: f"Sizes, and the ids and decoded text of {probed}, are the same on",
        LoaderEffect.NOW_LOADS: "The tokenizer now loads on",
        LoaderEffect.CHANGED: "The fix changes behaviour on",
        LoaderEffect.IGNORED: "The fix is ignored by",
        LoaderEffect.STILL_FAILS: "The tokenizer still fails on",
    }
    for effect, words in wording.items():
        if specs := [each.loader for each in outcomes if each.effect is effect]:
            yield f"{words} {', '.join(specs)}."


def _told(shift: Shift) -> str:
    return f"{shift.subject} changes from {shift.before} to {shift.after}"


def _brief(text: str) -> str:
    return printable(shorten(text, 120))
