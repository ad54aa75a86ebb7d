"""Encode one text under each loader, as a job for a limited worker."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.corpus import CorpusFigures
from tokmend.core.findings import Status
from tokmend.core.folders import Folder
from tokmend.core.loaders import Runtime
from tokmend.core.options import LintOptions
from tokmend.jsonedit.pointers import is_id
from tokmend.loaders.answers import Encoded, Loader, LoaderError, NotApplicableError
from tokmend.loaders.built_in import stand_in
from tokmend.loaders.observing import open_loader
from tokmend.loaders.on_demand import options_for
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary

# A character is tested for loss with this many of its neighbours on each side.
_CONTEXT = 8


class Token(Struct, frozen=True):
    id: int
    # As the vocabulary spells it, so `<unk>` and not the text that it replaces.
    token: str
    # Where it lies in the text, in characters. None if it was added, or the loader cannot say.
    span: tuple[int, int] | None = None
    # The loader put it around the text, as it does `[CLS]`.
    added: bool = False
    # It is the unknown token, in place of text that the vocabulary lacks.
    unknown: bool = False


class Encoding(Struct, frozen=True, kw_only=True):
    # The tokenizer's folder within the target; empty for its root.
    folder: str
    # A runtime's spec, or the name of the file that the built-in loader ran.
    loader: str
    ids: tuple[int, ...] = ()
    tokens: tuple[Token, ...] = ()
    # Characters of the text that leave no trace in the ids.
    lost: tuple[str, ...] = ()
    decoded: str | None = None
    error: str | None = None
    # Why the loader does not apply to these files.
    skipped: str | None = None

    @property
    def works(self) -> bool:
        return self.error is None and self.skipped is None


class EncodeResult(Struct, frozen=True, kw_only=True):
    target: str
    text: str
    status: Status
    # Why the status is not `checked`.
    reason: str | None = None
    # For each tokenizer: its own file first, and then the runtimes in their order.
    encodings: tuple[Encoding, ...] = ()
    # For a corpus, these stand in place of the text and its encodings, in the same order.
    corpus: tuple[CorpusFigures, ...] = ()


class EncodeRequest(Struct, frozen=True):
    text: str
    runtimes: tuple[Runtime, ...] = ()


def encode_text(folder: Folder, request: EncodeRequest) -> tuple[Encoding, ...]:
    bundle = Bundle(folder)
    runtimes = options_for(bundle, LintOptions(runtimes=request.runtimes)).runtimes
    found = [_encoding(bundle, runtime, request.text) for runtime in (stand_in(bundle), *runtimes)]
    return tuple(_with_spans(encoding, found) for encoding in found)


def _encoding(bundle: Bundle, runtime: Runtime, text: str) -> Encoding:
    blank = Encoding(folder=bundle.folder.prefix, loader=runtime.spec)
    try:
        with open_loader(bundle, runtime) as loader:
            (encoded,) = loader.encode([text], "tokens", "spans", "decoded")
            if encoded.ids is None:
                return replace(blank, error=encoded.error)
            unknown = _unknown_id(bundle, loader)
            return replace(
                blank,
                ids=encoded.ids,
                tokens=_tokens(text, encoded.ids, encoded, unknown),
                lost=_lost(text, loader, unknown),
                decoded=next(iter(encoded.decoded), None),
            )
    except NotApplicableError as error:
        return replace(blank, skipped=str(error))
    except LoaderError as error:
        return replace(blank, error=str(error))


def _unknown_id(bundle: Bundle, loader: Loader) -> int | None:
    """Find the id of the unknown token.

    The model's own, if there is one: a config may name a token that the model never gives.
    """
    if loader.identity.fast:
        with suppress(UnreadableError):
            if is_id(listed := bundle.tokenizer.get("model", "unk_id")):
                return int(listed)
            if isinstance(named := bundle.tokenizer.get("model", "unk_token"), str):
                return tokenizer_vocabulary(bundle).ids.get(named)
    return loader.identity.unknown_id


def _tokens(
    text: str, ids: tuple[int, ...], encoded: Encoded, unknown: int | None
) -> tuple[Token, ...]:
    own, tokens = _own_places(ids, encoded), []
    for index, (token_id, token) in enumerate(zip(ids, encoded.tokens, strict=False)):
        added = index not in own
        span = encoded.spans[index] if encoded.spans and not added else None
        typed = token in (text[slice(*span)] if span else text)
        tokens.append(
            Token(token_id, token, span, added, token_id == unknown and not (added or typed))
        )
    return tuple(tokens)


def _own_places(ids: tuple[int, ...], encoded: Encoded) -> range:
    """Where the text's own tokens lie among those that the loader adds."""
    count, spans = len(encoded.bare), encoded.spans
    starts = [n for n in range(len(ids) - count + 1) if ids[n : n + count] == encoded.bare]
    if not starts:
        return range(len(ids))
    # The text may itself be a token that the loader adds; an added one has an empty span.
    start = max(starts, key=lambda n: bool(spans and count and spans[n][1]))
    return range(start, start + count)


def _lost(text: str, loader: Loader, unknown: int | None) -> tuple[str, ...]:
    """Find the characters of a text that the loader drops or does not know.

    Spans cannot tell: some loaders have none, and BPE shifts them past a dropped character.
    """
    chars = [char for char in dict.fromkeys(text) if char != " "]
    around, without = [], []
    for index in map(text.index, chars):
        before, after = text[max(0, index - _CONTEXT) : index], text[index + 1 :][:_CONTEXT]
        around.append(before + text[index] + after)
        without.append(before + after)
    answers = (loader.encode(texts) for texts in (around, without, chars))
    return tuple(
        char
        for char, kept, cut, alone in zip(chars, *answers, strict=True)
        # One unknown token can stand for several characters, which are not lost but unknown.
        if kept.ids is not None and kept.ids == cut.ids and _is_swallowed(kept, alone, unknown)
    )


def _is_swallowed(in_context: Encoded, alone: Encoded, unknown: int | None) -> bool:
    return unknown not in in_context.bare or not alone.bare


def _with_spans(encoding: Encoding, others: Sequence[Encoding]) -> Encoding:
    """Give an encoding without spans those of another loader with the same ids."""
    if not encoding.works or any(token.span for token in encoding.tokens):
        return encoding
    for other in others:
        if other.ids == encoding.ids and any(token.span for token in other.tokens):
            return replace(encoding, tokens=other.tokens)
    return encoding
