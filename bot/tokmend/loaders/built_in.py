"""The stand-in for a folder: its main file, run in this process by tokmend's own libraries.

It is what `encode`, `diff`, a proof and a comparison with a base use besides the real loaders.
"""

import posixpath
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import Consumer, Runtime
from tokmend.loaders.answers import (
    Encoded,
    Identity,
    Loader,
    LoaderError,
    NotApplicableError,
    Part,
    Usage,
)
from tokmend.loaders.probe import BARE_PAIR, BATCH_TEXTS, PAIR, PAIR_TEXTS
from tokmend.processes.guard import StepError, guarded
from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.conversion import with_tokenizer_json
from tokmend.tokenizer.formats import main_format, pipeline
from tokmend.tokenizer.formats.sentencepiece import (
    Sentencepiece,
    load_sentencepiece,
    sentencepiece_model,
    sentencepiece_names,
)
from tokmend.tokenizer.pipeline import Pipeline, load_parts

_PIECES = "sentencepiece"
_LIBRARY_PREFIX = "Cannot instantiate Tokenizer from buffer: "
_STEPS = ("normalizer", "pre_tokenizer", "post_processor", "decoder")


def stand_in(bundle: Bundle) -> Runtime:
    """Return the stand-in as a runtime, whose spec names the file that it runs."""
    main = main_format(bundle)
    if model := _piece_model(bundle):
        return Runtime(spec=model, library=_PIECES, version=())
    name = bundle.folder.alias or (main.file if main.standalone else TOKENIZER)
    if not main.standalone and runnable(bundle):
        name = f"{TOKENIZER} (generated)"
    return Runtime(spec=posixpath.basename(name), library="tokenizers", version=())


@derived
def runnable(bundle: Bundle) -> Bundle | None:
    """Return the folder if its main file says how to encode, or else a copy with a tokenizer.json.

    That is the file that a fix would write. None if only a class knows what it should hold.
    """
    return bundle if main_format(bundle).standalone else with_tokenizer_json(bundle)


def stand_in_pipeline(bundle: Bundle) -> Pipeline | None:
    """Return the loaded stand-in, unless it is a sentencepiece model. Raises UnreadableError."""
    files = None if _piece_model(bundle) else runnable(bundle)
    return pipeline(files) if files else None


def open_built_in(bundle: Bundle, runtime: Runtime) -> Loader:
    """Load a runtime from `stand_in`. Raises NotApplicableError, or LoaderError."""
    try:
        if runtime.library == _PIECES:
            return _open_pieces(bundle)
        return _open_pipeline(bundle if runtime.consumer is Consumer.FILE else runnable(bundle))
    except (StepError, UnreadableError) as error:
        raise LoaderError(str(error).removeprefix(_LIBRARY_PREFIX)) from None


def _piece_model(bundle: Bundle) -> str | None:
    names = sentencepiece_names(bundle) if main_format(bundle).read_by_class else []
    return (
        names[0] if names and (main_format(bundle).file in names or not runnable(bundle)) else None
    )


def _open_pieces(bundle: Bundle) -> Loader:
    for name in sentencepiece_names(bundle):
        if sentencepiece_model(bundle, name):
            return BuiltInPieces(load_sentencepiece(bundle, name))
    raise NotApplicableError("there is no sentencepiece model")


def _open_pipeline(bundle: Bundle | None) -> Loader:
    if not bundle or not (main := main_format(bundle)).standalone:
        raise NotApplicableError(f"there is no {TOKENIZER}")
    loaded = main.load()
    if isinstance(loaded, StepError):
        raise loaded
    if loaded is None:
        raise NotApplicableError(f"tokmend cannot encode with {main.file}; its own library can")
    loader = BuiltIn(loaded, files=bundle)
    if unknown := main.roles().get("unk_token"):
        loader.identity = Identity(unknown_id=loaded.id_of(unknown.content))
    return loader


def with_parts(bundle: Bundle, **parts: object) -> Pipeline:
    """Return tokenizer.json with other steps or settings, without loading its model again."""
    original = pipeline(bundle)
    assert original
    name = f"variant of {bundle.content_id(TOKENIZER)}"
    native = load_parts({key: bundle.tokenizer.get(key) for key in _STEPS} | parts).native
    with guarded(f"complete:{name}"):
        native.model = original.native.model
        added = original.native.get_added_tokens_decoder()
        native.add_tokens([added[token_id] for token_id in sorted(added)])
    return Pipeline(native, name)


class BuiltIn(Loader):
    """A loaded pipeline. Without `special`, no tokens are put around a text."""

    identity = Identity(fast=True)

    def __init__(
        self, loaded: Pipeline, *, special: bool = True, files: Bundle | None = None
    ) -> None:
        self.loaded, self._special, self._files = loaded, special, files

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        return [self._encode(text, parts) for text in texts]

    def _encode(self, text: str, parts: Sequence[Part]) -> Encoded:
        loaded, found = self.loaded, Encoded()
        try:
            bare = loaded.encode(text, special=False)
            ids = loaded.encode(text) if self._special else bare
            found = Encoded(ids, bare=bare)
            if "tokens" in parts:
                tokens = tuple(loaded.token_of(token_id) or "" for token_id in ids)
                found = replace(found, tokens=tokens)
            if "spans" in parts:
                offsets = getattr(loaded.encoding(text, special=self._special), "offsets", None)
                found = replace(found, spans=offsets and tuple(offsets))
            if "decoded" in parts:
                texts = loaded.decode(ids), loaded.decode(ids, skip_special=True)
                found = replace(found, decoded=texts)
            if "round_trip" in parts:
                found = replace(found, round_trip=loaded.decode(bare))
        except StepError as error:
            return replace(found, error=str(error))
        return found

    def traits(self) -> dict[str, str]:
        base, whole = self.loaded.sizes()
        found = {"vocab_size": str(base), "len(tokenizer)": str(whole)}
        with suppress(StepError):
            found[BARE_PAIR] = str(self.loaded.encoding(*PAIR_TEXTS, special=False).ids)
            pair = self.loaded.encoding(*PAIR_TEXTS)
            found[PAIR] = f"ids {pair.ids}, type ids {pair.type_ids}"
        return found

    def usage(self) -> Usage | None:
        """Unlike `encode`, this applies the padding and truncation that the file has saved."""
        if not (self._files and self._files.has(TOKENIZER)):
            return None
        saved = {key: self._files.tokenizer.get(key) for key in ("padding", "truncation")}
        try:
            loaded = with_parts(self._files, **saved) if any(saved.values()) else self.loaded
            with guarded(f"encode a batch:{loaded.name}"):
                rows = loaded.native.encode_batch(list(BATCH_TEXTS))
            pair = self.loaded.encoding(*PAIR_TEXTS)
            bare_pair = self.loaded.encoding(*PAIR_TEXTS, special=False)
        except StepError as error:
            return Usage(batch_error=str(error))
        padding, truncation = loaded.native.padding or {}, loaded.native.truncation or {}
        return Usage(
            max_length=truncation.get("max_length"),
            padding_side=padding.get("direction"),
            pad_id=padding.get("pad_id"),
            batch=tuple(len(row.ids) for row in rows),
            pair=tuple(pair.ids),
            bare_pair=tuple(bare_pair.ids),
            pair_types=tuple(pair.type_ids),
        )


class BuiltInPieces(Loader):
    """A loaded sentencepiece model."""

    def __init__(self, loaded: Sentencepiece) -> None:
        self.loaded = loaded
        self.identity = Identity(unknown_id=loaded.native.unk_id())

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        return [self._encode(text, parts) for text in texts]

    def _encode(self, text: str, parts: Sequence[Part]) -> Encoded:
        native = self.loaded.native
        try:
            ids = self.loaded.encode(text)
            with guarded("describe pieces", text):
                spans = native.encode_as_offset_mapping(text)["offsets"] if "spans" in parts else ()
                return Encoded(
                    ids,
                    bare=ids,
                    tokens=tuple(map(native.id_to_piece, ids)) if "tokens" in parts else (),
                    spans=tuple(spans) or None,
                    decoded=(native.decode(list(ids)),) if "decoded" in parts else (),
                    round_trip=native.decode(list(ids)) if "round_trip" in parts else None,
                )
        except StepError as error:
            return Encoded(error=str(error))

    def traits(self) -> dict[str, str]:
        names = ("vocab_size", "unk_id", "bos_id", "eos_id", "pad_id")
        return {name: str(getattr(self.loaded.native, name)()) for name in names}
