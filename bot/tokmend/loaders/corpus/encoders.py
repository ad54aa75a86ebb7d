"""Encode and decode many texts at once, with any loader, as fast as that loader allows."""

import hashlib
import os
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from tokmend.core.folders import blob_id
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import Loader
from tokmend.loaders.built_in import BuiltIn, BuiltInPieces
from tokmend.loaders.observing import open_loader
from tokmend.processes.guard import StepError, guarded, renew_allowance
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.pipeline import Pipeline, load_native
from tokmend.tokenizer.probes import STANDARD_TEXTS, in_context, named_tokens, spread

# Below this many texts, asking the loader costs less than loading what it has built.
_WORTH_EXPORTING = 2000
_MOST_THREADS = 8
_TEXTS_PER_ALLOWANCE = 100
# transformers may take these spaces out after decoding.
_UNTIDY_TEXT = "well , it is n't so . Is it ?"


class Results(NamedTuple):
    """For each text: its ids without added special tokens, and what they decode to.

    Both are None for a text that fails.
    """

    ids: list[Sequence[int] | None]
    decoded: list[str | None]


class Encoder:
    """Any loader, asked text by text. Subclasses call a library's batch functions."""

    # What the loader does to decoded text, beyond what `run` shows.
    tidied = ""

    def __init__(self, loader: Loader, key: Hashable) -> None:
        self.loader = loader
        # Equal for encoders that give the same results.
        self.key = key
        self.unknown_id = loader.identity.unknown_id

    def run(self, texts: Sequence[str]) -> Results:
        results = Results([], [])
        for start in range(0, len(texts), _TEXTS_PER_ALLOWANCE):
            renew_allowance()
            for one in self.loader.encode(
                texts[start : start + _TEXTS_PER_ALLOWANCE], "round_trip"
            ):
                results.ids.append(None if one.error else one.bare)
                results.decoded.append(None if one.error else one.round_trip)
        return results

    def normalize(self, text: str) -> str:
        """Make the changes that the tokenizer intends. Unless it says, allow the usual ones."""
        letters = unicodedata.normalize("NFKD", text.casefold())
        return "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf"))

    def unknown_text(self, text: str) -> str:
        """Return what the unknown token decodes to, given a text that gets it."""
        (encoded,) = self.loader.encode([text], "tokens")
        return dict(zip(encoded.ids or (), encoded.tokens, strict=False)).get(
            self.unknown_id or 0, ""
        )

    def without_affixes(self, decoded: str) -> str:
        """Take out the marks, such as `##`, that a tokenizer without a decoder leaves in."""
        return decoded

    @cached_property
    def framing(self) -> tuple[int, ...]:
        """The ids that the loader puts around every text."""
        return self.loader.encode([""])[0].ids or ()


class _TokenizersEncoder(Encoder):
    def __init__(self, loader: Loader, loaded: Pipeline) -> None:
        digest, model = _description(loaded)
        super().__init__(loader, digest)
        self._loaded = loaded
        named = model.get("unk_token")
        self.unknown_id = loaded.id_of(named) if named else model.get("unk_id")
        keys = ("continuing_subword_prefix", "end_of_word_suffix")
        self._affixes = [model[key] for key in keys if key in model]

    def run(self, texts: Sequence[str]) -> Results:
        native = self._loaded.native
        try:
            with guarded(f"encode a corpus:{self.key}"), _threads():
                encodings = native.encode_batch_fast(texts, add_special_tokens=False)
                ids = [encoding.ids for encoding in encodings]
                return Results(ids, native.decode_batch(ids, skip_special_tokens=False))
        except StepError as error:
            if error.fatal:
                raise
        # One text that fails takes its whole batch with it.
        return Encoder(BuiltIn(self._loaded), self.key).run(texts)

    def normalize(self, text: str) -> str:
        return self._loaded.normalize(text)

    def without_affixes(self, decoded: str) -> str:
        for affix in self._affixes:
            decoded = decoded.replace(affix, "")
        return decoded


class _PiecesEncoder(Encoder):
    def __init__(self, loader: BuiltInPieces) -> None:
        self._native = loader.loaded.native
        super().__init__(loader, blob_id(self._native.serialized_model_proto()))

    def run(self, texts: Sequence[str]) -> Results:
        with guarded(f"encode a corpus:{self.key}"):
            ids = self._native.encode(list(texts), num_threads=1)
            return Results(ids, [self._native.decode(one) for one in ids])

    def normalize(self, text: str) -> str:
        return str(self._native.normalize(text))

    def unknown_text(self, text: str) -> str:
        return str(self._native.decode([self.unknown_id])).strip()


def built_in_encoder(loader: Loader) -> Encoder:
    if isinstance(loader, BuiltInPieces):
        return _PiecesEncoder(loader)
    assert isinstance(loader, BuiltIn)
    if hasattr(loader.loaded.native, "encode_batch_fast"):
        return _TokenizersEncoder(loader, loader.loaded)
    return Encoder(loader, loader.loaded.name)


def encoder_of(
    bundle: Bundle, runtime: Runtime | None, loader: Loader, *, direct: bool = False
) -> Encoder:
    """Wrap an open loader.

    Unless it must be asked `direct`ly, what a real loader has built runs in this process. That is
    several times as fast, and loaders that built the same thing share one pass over the corpus.
    """
    if runtime is None or runtime.is_built_in:
        return built_in_encoder(loader)
    corpus = bundle.options.corpus
    if corpus and corpus.texts >= _WORTH_EXPORTING and not direct:
        with suppress(StepError):
            if encoder := _exported(bundle, loader):
                return encoder
    # Opening the loader has recorded what it reads.
    with bundle.unrecorded():
        files = tuple((name, bundle.content_id(name)) for name in bundle.names())
    return Encoder(loader, (runtime, bundle.folder.repo, files))


@contextmanager
def open_encoder(bundle: Bundle, runtime: Runtime, *, direct: bool = False) -> Iterator[Encoder]:
    """Raises NotApplicableError or LoaderError, as `open_loader` does."""
    with open_loader(bundle, runtime) as loader:
        yield encoder_of(bundle, runtime, loader, direct=direct)


def _exported(bundle: Bundle, loader: Loader) -> Encoder | None:
    """Return the loader's own pipeline, if it gives the loader's ids on the probe texts."""
    renew_allowance()
    if not (content := loader.export().encode()):
        return None
    native = load_native(content, name := blob_id(content))
    native.no_padding()
    native.no_truncation()
    encoder = _TokenizersEncoder(loader, Pipeline(native, name))
    placed = [text for token in spread(named_tokens(bundle), 12) for text in in_context(token)]
    texts = [_UNTIDY_TEXT, *STANDARD_TEXTS, *placed]
    real, own = Encoder(loader, None).run(texts), encoder.run(texts)
    if real.ids != [None if ids is None else tuple(ids) for ids in own.ids]:
        return None
    if real.decoded != own.decoded:
        encoder.tidied = repr(real.decoded[: len(STANDARD_TEXTS)])
    return encoder


_descriptions: WeakKeyDictionary[Pipeline, tuple[str, dict[str, Any]]] = WeakKeyDictionary()


def _description(loaded: Pipeline) -> tuple[str, dict[str, Any]]:
    """Return a digest of all that decides ids and decoded text, and the model's options."""
    if loaded not in _descriptions:
        with guarded(f"describe:{loaded.name}"):
            parts = msgspec.json.decode(loaded.native.to_str(), type=dict[str, msgspec.Raw])
        model = msgspec.json.decode(parts["model"], type=dict[str, msgspec.Raw])
        digest = hashlib.sha256(b"".join(model.pop(key, b"") for key in ("vocab", "merges")))
        options = {key: msgspec.json.decode(value) for key, value in model.items()}
        options = {key: value for key, value in options.items() if value not in (None, "")}
        keys = ("normalizer", "pre_tokenizer", "decoder", "added_tokens")
        steps = [_effective(msgspec.json.decode(parts[key]), key) for key in keys]
        digest.update(msgspec.json.encode([options, steps], order="sorted"))
        _descriptions[loaded] = digest.hexdigest(), options
    return _descriptions[loaded]


def _effective(step: Any, place: str) -> Any:
    """Drop the settings of a step that change neither ids nor decoded text."""
    if isinstance(step, list):
        return [_effective(item, place) for item in step]
    if not isinstance(step, dict):
        return step
    if place == "decoder" and step.get("type") == "ByteLevel":
        return "ByteLevel"
    if step.get("type") == "Sequence" and not step.get("normalizers", True):
        return None
    idle = ("trim_offsets", "special")
    return {key: _effective(value, place) for key, value in step.items() if key not in idle}


@contextmanager
def _threads() -> Iterator[None]:
    """Let tokenizers use several cores, which a worker otherwise forbids."""
    name = "TOKENIZERS_PARALLELISM"
    if os.environ.get(name) != "false":
        yield
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    os.environ.update({name: "true", "RAYON_NUM_THREADS": str(min(cores or 1, _MOST_THREADS))})
    try:
        yield
    finally:
        os.environ[name] = "false"
