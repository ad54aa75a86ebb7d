"""The one way to get at texts of the corpus, for `diff`, whose output goes to its caller alone."""

from tokmend.loaders.corpus.examples import encoder_pairs
from tokmend.loaders.corpus.passes import reading_corpus
from tokmend.loaders.corpus.picking import differing_texts
from tokmend.loaders.corpus.texts import Texts
from tokmend.tokenizer.bundle import Bundle

_MOST_QUOTED = 50


def quote_changed_texts(before: Bundle, after: Bundle) -> list[str]:
    """Return some of the user's own texts that change. They must never be published."""
    quoted: list[str] = []
    for _, old, new in encoder_pairs(before, after):
        assert after.options.corpus
        with reading_corpus():
            texts = Texts(after, after.options.corpus)
            quoted += differing_texts(texts, old, new, decoded=True)[:_MOST_QUOTED]
    return list(dict.fromkeys(quoted))
