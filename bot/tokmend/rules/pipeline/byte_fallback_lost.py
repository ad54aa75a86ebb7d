from collections.abc import Iterator
from functools import partial

from tokmend.core.text import show_value
from tokmend.rules import (
    ENCODE_FAILURE,
    TOKENIZER,
    Aspect,
    Bundle,
    Edit,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    RefusedError,
    SetValue,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.rules.pipeline._byte_decoder import byte_aware_decoder
from tokmend.tokenizer.byte_tokens import BYTE_PIECES
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.formats.sentencepiece import (
    load_sentencepiece,
    sentencepiece_model,
    sentencepiece_names,
)
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary
from tokmend.tokenizer.model_kind import may_write_text
from tokmend.tokenizer.steps import model_type, step_types

_FLAG = ("model", "byte_fallback")
# Unicode normalisation leaves these as they are, and few vocabularies have them.
_RARE_SIGNS = ("\u4000", "\ua66e", "\U00020000", "\U0001f9ab")
_RARE_TEXTS = tuple(t for s in _RARE_SIGNS for t in (f"a {s} b", f"the{s}{s}end", s))


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def byte_fallback_lost(bundle: Bundle) -> Iterator[Problem]:
    """Conversion from sentencepiece lost byte fallback, so rare characters become unknown.

    ## What it finds
    A BPE or Unigram tokenizer.json whose `byte_fallback` is off, although its vocabulary has the
    256 `<0xNN>` pieces or the sentencepiece model beside it has byte fallback. With only the
    pieces to go by, it is a note for a model that writes no text, and so needs no exact spelling.

    ## Who is hurt
    Users of the fast tokenizer: characters that the model learnt as bytes, often emoji, tabs and
    line breaks, reach it as `<unk>`. The slow tokenizer gives other ids for the same text.

    ## Example
    Sentencepiece encodes U+4000 as `<0xE4> <0x80> <0x80>`, and tokenizer.json as `<unk>`.

    ## Fix
    It turns the flag on and adds a `ByteFallback` decoder. Text that became unknown now
    becomes bytes, and the ids must equal sentencepiece's where there is a model. The DebertaV2
    class of transformers 5 ignores the flag. It is recommended if the reference already gives the
    bytes, and unsafe otherwise.
    """
    if model_type(bundle) not in ("BPE", "Unigram") or bundle.tokenizer.get(*_FLAG):
        return
    if "ByteLevel" in step_types(bundle, "pre_tokenizer"):
        return
    ids = tokenizer_vocabulary(bundle).ids
    has_pieces = all(piece in ids for piece in BYTE_PIECES)
    source = _source_model(bundle)
    if not (source[1] if source else has_pieces) or not (loaded := pipeline(bundle)):
        return
    name = source[0] if source else None
    if not (sign := next((sign for sign in _RARE_SIGNS if sign not in ids), None)):
        return
    text = f"a {sign} b"
    fix = Fix(
        title="Encode rare characters as bytes",
        summary="Turn byte_fallback on and decode its pieces: unknown characters become bytes.",
        edits=partial(_edits, bundle),
        may_change=Aspect.IDS | Aspect.DECODED,
        only_ids={ids.get(piece, -1) for piece in BYTE_PIECES},
        probes=_RARE_TEXTS,
        prove=partial(_prove, name),
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=True,
    )
    actual = loaded.ids_or_error(text)
    raises = isinstance(actual, str)
    yield Problem(
        TOKENIZER,
        _FLAG,
        f"byte_fallback is off, although {name or 'the vocabulary'} has byte pieces, "
        "so rare characters are lost",
        evidence=[Evidence(text, actual, _reference(bundle, name, text) if name else None)],
        fix=fix if has_pieces else None,
        advice="The <0xNN> pieces are missing too: convert the sentencepiece model again.",
        severity=Severity.WARNING if name or raises or may_write_text(bundle) else Severity.NOTE,
        explains=["decoder-mismatch", ENCODE_FAILURE] if raises else ["decoder-mismatch"],
        alters=[Loaders("sentencepiece"), Loaders("transformers")],
    )


def _source_model(bundle: Bundle) -> tuple[str, bool] | None:
    """Return the sentencepiece model's name, and whether it has byte fallback."""
    for name in sentencepiece_names(bundle):
        if (model := sentencepiece_model(bundle, name)) is not None:
            return name, bool(model.trainer_spec.byte_fallback)
    return None


def _reference(bundle: Bundle, name: str, text: str) -> tuple[int, ...]:
    """Sentencepiece's pieces under tokenizer.json's ids, which a class may have shifted."""
    model, ids = load_sentencepiece(bundle, name), tokenizer_vocabulary(bundle).ids
    return tuple(ids.get(model.native.id_to_piece(piece), piece) for piece in model.encode(text))


def _edits(bundle: Bundle) -> Iterator[Edit]:
    yield SetValue(TOKENIZER, _FLAG, True)
    if decoder := byte_aware_decoder(bundle):
        yield SetValue(TOKENIZER, ("decoder",), decoder)


def _prove(name: str | None, repaired: Bundle) -> Iterator[str]:
    loaded = pipeline(repaired)
    assert loaded
    for text in _RARE_TEXTS:
        ids = loaded.encode(text, special=False)
        if name and ids != (wanted := _reference(repaired, name, text)):
            given = f"{show_value(ids)}, and {name} {show_value(wanted)}"
            raise RefusedError(f"{quote(text)} would give {given}")
        if (decoded := loaded.decode(ids)).strip() != text:
            raise RefusedError(f"{quote(text)} would decode as {quote(decoded)}")
    same = f" get the same ids as from {name}, and" if name else ""
    yield f"{counted(len(_RARE_TEXTS), 'text')} with rare characters{same} decode to themselves."
