"""The one comparer: of two loaders, of a tokenizer and its base, or before and after an edit."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

from msgspec import Struct

from tokmend.core.findings import Evidence
from tokmend.loaders.answers import Encoded, Ids, Loader, Observation
from tokmend.loaders.probe import BARE_PAIR, PAIR


class Kind(StrEnum):
    # The text's own ids, or whether it encodes at all.
    IDS = "ids"
    # Only the tokens that the loader puts around the text.
    SPECIAL_TOKENS = "special tokens"
    DECODED = "decoded"
    # From here on the subject is the name of a trait.
    PAIR = "pair"
    CHAT = "chat"
    SIZE = "size"
    TRAIT = "trait"


ID_KINDS = (Kind.IDS, Kind.SPECIAL_TOKENS)
_TRAITS = {
    PAIR: Kind.PAIR,
    "a chat": Kind.CHAT,
    "a prompt": Kind.CHAT,
    "vocab_size": Kind.SIZE,
    "len(tokenizer)": Kind.SIZE,
}


class Difference(Struct, frozen=True):
    kind: Kind
    # A text, or the name of a trait.
    subject: str
    # Ids, a text, a trait's value or an error.
    before: Ids | str
    after: Ids | str
    # It works on the first side, and raises on the second.
    broke: bool = False
    # The other way round.
    mended: bool = False


def differences(before: Observation, after: Observation) -> Iterator[Difference]:
    """Yield differences in ids, then in decoded text, then in traits, if both sides work."""
    if not (before.works and after.works):
        return
    shared = [
        (text, was, after.encoded[text])
        for text, was in before.encoded.items()
        if text in after.encoded
    ]
    for compare in (_ids, _decoded):
        yield from filter(None, (compare(*sides) for sides in shared))
    yield from _traits(before.traits, after.traits)


def other_ids(
    loader: Loader, references: Sequence[Loader], texts: Iterable[str], label: str | None = None
) -> Iterator[Evidence]:
    """Yield each text to which a loader gives ids that none of the references gives.

    The tokens around a text do not count, nor does a text on which a reference fails. The evidence
    wants the first reference's ids, and calls the loader `label`.
    """
    for batch in _growing_batches(list(texts)):
        answers = (side.encode(batch) for side in (loader, *references))
        for text, got, *wanted in zip(batch, *answers, strict=True):
            actual = got.shown if got.ids is None else got.bare
            if all(other.ids is not None and other.bare != actual for other in wanted):
                yield Evidence(text, actual, wanted[0].bare, label)


def _growing_batches(texts: list[str]) -> Iterator[list[str]]:
    """A caller that wants only the first difference pays for few texts."""
    start = 0
    while start < len(texts):
        yield texts[start : 2 * start + 8]
        start = 2 * start + 8


def _ids(text: str, was: Encoded, now: Encoded) -> Difference | None:
    if was.ids == now.ids:
        same = was.ids is None or was.bare == now.bare
        return None if same else Difference(Kind.IDS, text, was.bare, now.bare)
    broke, mended = now.ids is None, was.ids is None
    kind = Kind.IDS if broke or mended or was.bare != now.bare else Kind.SPECIAL_TOKENS
    return Difference(kind, text, was.shown, now.shown, broke, mended)


def _decoded(text: str, was: Encoded, now: Encoded) -> Difference | None:
    """Only the same ids are expected to decode alike."""
    if was.ids is None or now.ids is None or was.bare != now.bare:
        return None
    if bool(was.error) != bool(now.error):
        shown = (side.error or side.round_trip or "".join(side.decoded[:1]) for side in (was, now))
        return Difference(
            Kind.DECODED, text, next(shown), next(shown), not was.error, not now.error
        )
    sides = list(zip(was.decoded, now.decoded, strict=False)) if was.ids == now.ids else []
    if was.round_trip is not None and now.round_trip is not None:
        sides.append((was.round_trip, now.round_trip))
    return next((Difference(Kind.DECODED, text, a, b) for a, b in sides if a != b), None)


def _traits(was: dict[str, str], now: dict[str, str]) -> Iterator[Difference]:
    # A pair tells what is put around two texts, which it cannot where their own ids differ.
    told_by_texts = (BARE_PAIR, PAIR) if was.get(BARE_PAIR) != now.get(BARE_PAIR) else ()
    for name in was | now:
        if was.get(name) != now.get(name) and name not in told_by_texts:
            sides = was.get(name, "fails"), now.get(name, "fails")
            kind = _TRAITS.get(name, Kind.TRAIT)
            yield Difference(kind, name, *sides, broke=name not in now, mended=name not in was)
