"""Find what only the user's corpus shows, and return texts that may be shown in its place."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import ne

from tokmend.core.findings import Status
from tokmend.core.loaders import Runtime
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders.answers import Loader, LoaderError, NotApplicableError
from tokmend.loaders.built_in import stand_in
from tokmend.loaders.corpus.distilling import Examples, Test, distil
from tokmend.loaders.corpus.encoders import Encoder, built_in_encoder, encoder_of, open_encoder
from tokmend.loaders.corpus.passes import reading_corpus
from tokmend.loaders.corpus.picking import differing_texts, failing_texts
from tokmend.loaders.corpus.texts import Texts
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.probes import probe_texts


def failing_examples(bundle: Bundle, loader: Loader) -> tuple[str, ...]:
    """Return texts like those of the corpus that a built-in loader cannot encode or decode."""
    if not (corpus := bundle.options.corpus):
        return ()
    with reading_corpus():
        encoder = built_in_encoder(loader)

        def fails(given: Sequence[str]) -> list[bool]:
            return [ids is None for ids in encoder.run(given).ids]

        failing = failing_texts(Texts(bundle, corpus), encoder)
        return _examples(bundle, failing, fails, "fail to encode")


def built_in_examples(bundle: Bundle, first: Loader, second: Loader) -> tuple[str, ...]:
    """Return texts like those of the corpus to which two built-in loaders give other ids."""
    if not bundle.options.corpus:
        return ()
    with reading_corpus():
        return _differing(bundle, built_in_encoder(first), built_in_encoder(second))


def loader_examples(
    bundle: Bundle, sides: Sequence[tuple[Runtime | None, Loader]], differ: Test
) -> tuple[str, ...]:
    """Return texts like those of the corpus on which two open loaders `differ`.

    Each side is a loader with its runtime, which is None for a built-in one.
    """
    if not bundle.options.corpus:
        return ()
    with reading_corpus():
        first, second = (encoder_of(bundle, *side) for side in sides)
        return _differing(bundle, first, second, differ)


def _differing(
    bundle: Bundle, first: Encoder, second: Encoder, differ: Test | None = None
) -> tuple[str, ...]:
    corpus = bundle.options.corpus
    assert corpus

    def by_ids(given: Sequence[str]) -> list[bool]:
        return list(map(ne, _outcomes(first, given, False), _outcomes(second, given, False)))

    apart = differing_texts(Texts(bundle, corpus), first, second, decoded=False)
    return _examples(bundle, apart, differ or by_ids, "get other ids")


def _examples(
    bundle: Bundle, private: Sequence[str], shows_fault: Test, fault: str
) -> tuple[str, ...]:
    """Return examples of a fault. A fault that no publishable text shows must not pass."""
    examples = distil(private, shows_fault)
    if examples.incomplete and not examples.texts and not any(shows_fault(probe_texts(bundle))):
        reason = f"texts of the corpus {fault}, and any example would quote one"
        raise NotCheckedError(Status.ERROR, reason)
    return examples.texts


def changed_examples(before: Bundle, after: Bundle) -> Examples:
    """Return texts like those of the corpus that an edit changes, under any loader."""
    found = [_changed(after, *pair) for _, *pair in encoder_pairs(before, after)]
    texts = dict.fromkeys(text for examples in found for text in examples.texts)
    return Examples(tuple(texts), any(examples.incomplete for examples in found))


def encoder_pairs(before: Bundle, after: Bundle) -> Iterator[tuple[Runtime, Encoder, Encoder]]:
    """Open both sides under the stand-in, and under each runtime that loads both."""
    if not after.options.corpus:
        return
    pairs = [(runtime, runtime) for runtime in after.options.runtimes]
    was, now = stand_in(before), stand_in(after)
    # A class may shift a sentencepiece model's ids, so it is compared only with its like.
    if was.library == now.library or before.container != after.container:
        pairs.insert(0, (was, now))
    for was, now in pairs:
        for direct in (False, True):
            with (
                suppress(NotApplicableError, LoaderError),
                open_encoder(before, was, direct=direct) as old,
                open_encoder(after, now, direct=direct) as new,
            ):
                # If the loader's own step after decoding has changed, only the loader can show how.
                if not direct and (old.tidied != new.tidied or type(old) is not type(new)):
                    continue
                yield now, old, new
            break


def _changed(after: Bundle, old: Encoder, new: Encoder) -> Examples:
    def changes(given: Sequence[str]) -> list[bool]:
        return list(map(ne, _outcomes(old, given, True), _outcomes(new, given, True)))

    assert after.options.corpus
    with reading_corpus():
        texts = Texts(after, after.options.corpus)
        return distil(differing_texts(texts, old, new, decoded=True), changes)


def _outcomes(encoder: Encoder, texts: Sequence[str], with_decoded: bool) -> Iterator[object]:
    for ids, decoded in zip(*encoder.run(texts), strict=True):
        yield None if ids is None else (tuple(ids), decoded if with_decoded else None)
