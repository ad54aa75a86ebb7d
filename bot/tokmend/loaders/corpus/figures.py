"""Measure a corpus: what a loader makes of it, and how much of it a change touches."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from msgspec.structs import replace

from tokmend.core.corpus import CorpusChange, CorpusFigures
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import LoaderError, NotApplicableError
from tokmend.loaders.corpus.encoders import Encoder, open_encoder
from tokmend.loaders.corpus.examples import encoder_pairs
from tokmend.loaders.corpus.passes import pass_of, reading_corpus
from tokmend.loaders.corpus.texts import Texts
from tokmend.tokenizer.bundle import Bundle


def measure(bundle: Bundle, runtime: Runtime, limit: int | None = None) -> CorpusFigures:
    """Run the corpus through a loader. `limit` is the most tokens that the model takes."""
    try:
        with open_encoder(bundle, runtime) as encoder, reading_corpus():
            figures = _figures(bundle, encoder, limit)
    except NotApplicableError as error:
        figures = CorpusFigures(skipped=str(error))
    except LoaderError as error:
        figures = CorpusFigures(error=str(error))
    return replace(figures, folder=bundle.folder.prefix, loader=runtime.spec)


def _figures(bundle: Bundle, encoder: Encoder, limit: int | None) -> CorpusFigures:
    corpus = bundle.options.corpus
    assert corpus
    seen, added = pass_of(encoder, Texts(bundle, corpus)), len(encoder.framing)
    framed = Counter({length + added: count for length, count in seen.plain_lengths.items()})
    lengths = sorted((framed + seen.chat_lengths).items())
    tokens = sum(length * count for length, count in lengths)
    reached = zip(lengths, accumulate(count for _, count in lengths), strict=True)
    return replace(
        seen.loss,
        texts=seen.count,
        characters=seen.characters,
        tokens=tokens,
        tokens_per_text=round(tokens / seen.count, 2),
        median_tokens=next(length for (length, _), count in reached if 2 * count >= seen.count),
        most_tokens=lengths[-1][0],
        limit=limit,
        texts_over_limit=sum(count for length, count in lengths if limit and length > limit),
        chats=corpus.chats,
        unrendered_chats=seen.unrendered,
        chat_failure=seen.chat_failure,
    )


def count_changes(before: Bundle, after: Bundle) -> Iterator[CorpusChange]:
    """Count the texts that get other ids or decode differently, under each loader of both sides."""
    for runtime, old, new in encoder_pairs(before, after):
        corpus = after.options.corpus
        assert corpus
        with reading_corpus():
            sides = old, Texts(before, corpus), new, Texts(after, corpus)
            # Each kind of model file decodes in its own way.
            changed = _changed(*sides, decoded=before.container == after.container)
        yield CorpusChange(
            folder=after.folder.prefix, loader=runtime.spec, texts=corpus.texts, changed=changed
        )


def _changed(
    old: Encoder, old_texts: Texts, new: Encoder, new_texts: Texts, *, decoded: bool
) -> int:
    corpus, reframed = new_texts.corpus, old.framing != new.framing
    if reframed and not corpus.chats:
        return corpus.texts
    if not reframed and (old.key, old_texts.key) == (new.key, new_texts.key):
        return 0
    was, now = pass_of(old, old_texts), pass_of(new, new_texts)
    start = changed = 0
    for batch in new_texts:
        apart = enumerate(was.differs_from(now, start, len(batch.texts), decoded=decoded))
        # Other special tokens around a text change every text but the rendered chats.
        changed += sum(differs or (reframed and at not in batch.rendered) for at, differs in apart)
        start += len(batch.texts)
    return changed
