import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tokmend.core.loaders import AUTO_TOKENIZER, Runtime
from tokmend.loaders.answers import Ids, Observation
from tokmend.loaders.compare import Kind, differences
from tokmend.loaders.following import following_edits
from tokmend.loaders.generating import conversion_by
from tokmend.loaders.observing import observe
from tokmend.loaders.probe import PAIR
from tokmend.loaders.reference import trained_major
from tokmend.loaders.results import LoaderResult, result_of
from tokmend.loaders.usage import Feature, usage_differences
from tokmend.rules import (
    TOKENIZER,
    TOKENIZER_CONFIG,
    Aspect,
    Bundle,
    Edit,
    Evidence,
    Fix,
    FixLevel,
    JsonPath,
    Needs,
    Problem,
    SetValue,
    Severity,
    listed,
    recommended_if,
    rule,
)
from tokmend.tokenizer.chat.templates import templates_in_use
from tokmend.tokenizer.classes import GENERIC, class_place
from tokmend.tokenizer.declaring import generic_edits, is_replaceable
from tokmend.tokenizer.model_kind import (
    may_write_text,
    reads_pairs,
    reads_type_ids,
)
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.probes import CODE_TEXTS, PLAIN_TEXTS, SCRIPT_TEXTS

_TEXTS = (*PLAIN_TEXTS[:2], CODE_TEXTS[0], *SCRIPT_TEXTS[:6:2])
_SIDE = "padding_side"
_EFFECTS = {
    Kind.CHAT: "a chat is rendered differently",
    Kind.DECODED: "the same ids decode to another text",
    Feature.PAIR: "a pair of texts gets other special tokens",
    Feature.PAIR_TYPES: "a pair of texts gets other token type ids",
    Feature.PADDING_SIDE: "a batch is padded on the other side",
}
# What `clean_up_tokenization_spaces` removes, which has a rule of its own.
_CLEANED = re.compile(r" (?=[.?!,']|n't)|(?<=') ")


@dataclass(frozen=True)
class _Sides:
    subject: str
    wanted: Ids | str
    got: Ids | str


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED, needs=Needs.LOADERS)
def runtime_output_differs(
    bundle: Bundle, unexplained: Sequence[LoaderResult]
) -> Iterator[Problem]:
    """Releases of transformers treat a chat, a pair, a batch or decoded text differently.

    ## What it finds
    A short chat that one release renders otherwise than another, or fails to render; other special
    tokens or type ids in a pair of texts; padding on the other side; and ordinary text whose ids
    agree but decode differently. It is a note if the model takes no pairs, or writes no text. It
    takes two releases among the runtimes, as the default has.

    ## Who is hurt
    Everyone who serves the model with another release than it was trained with: the model reads
    another prompt or pair, generates from the padding, or its answers come out garbled.

    ## Example
    Transformers 5 puts two `[SEP]` between the texts of a DeBERTa pair, where 4 puts one.

    ## Fix
    For the padding, it writes the side into tokenizer_config.json. For a pair, it declares
    `PreTrainedTokenizerFast`, with a tokenizer.json that frames pairs as the older release or the
    reference does. Both are recommended if the files tell which release trained the model.
    """
    releases = filter(AUTO_TOKENIZER.covers, bundle.options.runtimes)
    working = [runtime for runtime in releases if result_of(bundle, runtime).works]
    if len(working) < 2:
        return
    major = trained_major(bundle)
    right = next((runtime for runtime in working if runtime.version[0] == major), None)
    first = right or min(working, key=lambda runtime: runtime.version)
    found: dict[Kind | Feature, dict[Runtime, _Sides]] = {}
    for runtime in working:
        for what, sides in _compare(bundle, first, runtime) if runtime != first else ():
            found.setdefault(what, {}).setdefault(runtime, sides)
    for what, apart in found.items():
        specs = listed([runtime.spec for runtime in apart])
        yield Problem(
            *_place(bundle, what),
            f"{_EFFECTS[what]} under {specs} than under {first.spec}",
            evidence=list(_evidence(first, apart, is_right=bool(right))),
            fix=_fix(bundle, what, first, apart, recommended_if(bool(right))),
            severity=None if _hurts(bundle, what) else Severity.NOTE,
            advice="Serve the model with the release that it was trained with.",
        )


def _compare(
    bundle: Bundle, first: Runtime, other: Runtime
) -> Iterator[tuple[Kind | Feature, _Sides]]:
    wanted, got = _observe(bundle, first), _observe(bundle, other)
    # Where a text's ids differ, a pair's ids and the decoded text differ for the same cause.
    has_same_ids = result_of(bundle, first).departures == result_of(bundle, other).departures
    for text in differences(wanted, got):
        if text.kind is Kind.CHAT or (text.kind is Kind.DECODED and has_same_ids):
            yield text.kind, _Sides(text.subject, text.before, text.after)
    if not (wanted.usage and got.usage):
        return
    features = {found.feature for found in usage_differences(wanted.usage, got.usage)}
    if Feature.PAIR in features and has_same_ids:
        yield Feature.PAIR, _Sides(PAIR, wanted.usage.pair or "fails", got.usage.pair or "fails")
    if Feature.PAIR_TYPES in features and reads_type_ids(bundle):
        yield Feature.PAIR_TYPES, _Sides(PAIR, wanted.usage.pair_types, got.usage.pair_types)
    if Feature.PADDING_SIDE in features:
        sides = str(wanted.usage.padding_side), str(got.usage.padding_side)
        yield Feature.PADDING_SIDE, _Sides(_SIDE, *sides)


def _observe(bundle: Bundle, runtime: Runtime) -> Observation:
    """Keep only the decoded text that users see: without special tokens, or spaces at its ends."""
    seen = observe(bundle, runtime, _TEXTS, usage=True)
    encoded = {
        text: replace(found, decoded=tuple(_CLEANED.sub("", t).strip() for t in found.decoded[1:]))
        for text, found in seen.encoded.items()
    }
    return replace(seen, encoded=encoded)


def _hurts(bundle: Bundle, what: Kind | Feature) -> bool:
    if what is Kind.DECODED:
        return may_write_text(bundle)
    return what not in (Feature.PAIR, Feature.PAIR_TYPES) or reads_pairs(bundle)


def _evidence(
    first: Runtime, apart: dict[Runtime, _Sides], *, is_right: bool
) -> Iterator[Evidence]:
    """Without a reference, it shows both sides."""
    for runtime, sides in apart.items():
        wanted = sides.wanted if is_right else None
        yield Evidence(sides.subject, sides.got, wanted, runtime.spec, observed=True)
    if not is_right:
        yield Evidence(sides.subject, sides.wanted, loader=first.spec, observed=True)


def _place(bundle: Bundle, what: Kind | Feature) -> tuple[str, JsonPath]:
    if what is Kind.CHAT and (template := next(iter(templates_in_use(bundle).values()), None)):
        return template.file, template.path
    if what is Feature.PADDING_SIDE and bundle.tokenizer_config.exists:
        return TOKENIZER_CONFIG, (_SIDE,)
    if bundle.has(TOKENIZER) and what not in (Kind.CHAT, Feature.PADDING_SIDE):
        return TOKENIZER, ("decoder" if what is Kind.DECODED else "post_processor",)
    return class_place(bundle)


def _fix(
    bundle: Bundle,
    what: Kind | Feature,
    first: Runtime,
    apart: dict[Runtime, _Sides],
    level: FixLevel,
) -> Fix | None:
    if what is Feature.PADDING_SIDE:
        side = next(iter(apart.values())).wanted
        return Fix(
            title=f"Pad on the {side} in every release of transformers",
            summary=f"Set {_SIDE} to {side}, which {first.spec} assumes; ids stay the same.",
            edits=[SetValue(TOKENIZER_CONFIG, (_SIDE,), side)],
            may_change=Aspect.SETTINGS,
            level=level,
        )
    if what not in (Feature.PAIR, Feature.PAIR_TYPES) or not is_replaceable(bundle):
        return None

    def edits() -> list[Edit]:
        planned = None if bundle.has(TOKENIZER) else conversion_by(bundle, first)
        own = planned.edits() if planned else following_edits(bundle, first)
        return [
            *own,
            *(edit for edit in generic_edits(apply_edits(bundle, own)) if edit not in own),
        ]

    return Fix(
        title="Encode a pair of texts alike in every release of transformers",
        summary=f"Declare {GENERIC}, with a {TOKENIZER} that frames a pair as {first.spec} does.",
        edits=edits,
        may_change=Aspect.FRAMING,
        level=level,
    )
