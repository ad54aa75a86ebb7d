"""Pick, from a whole corpus, a bounded and varied set of the texts that fail or differ."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress

from tokmend.loaders.corpus.encoders import Encoder
from tokmend.loaders.corpus.passes import FAILED, pass_of
from tokmend.loaders.corpus.texts import Texts

# The texts that are looked into: the first ones, and later ones that bring a new character.
_FIRST_TEXTS, _MOST_TEXTS, _MOST_CHARACTERS = 200, 1000, 200_000
_WINDOW = 10_000

# Says, for a run of texts given by its start and length, which are of interest.
Marks = Callable[[int, int], Iterable[bool]]


def failing_texts(texts: Texts, encoder: Encoder) -> list[str]:
    seen = pass_of(encoder, texts)
    return _marked(texts, lambda *run: (ids == FAILED for ids in seen.hashes(*run)[0]))


def differing_texts(texts: Texts, first: Encoder, second: Encoder, *, decoded: bool) -> list[str]:
    """Pick texts that get other ids or, if that counts too, that are `decoded` differently."""
    if first.key == second.key:
        return []
    one, other = pass_of(first, texts), pass_of(second, texts)
    return _marked(texts, partial(one.differs_from, other, decoded=decoded))


def _marked(texts: Texts, marks: Marks) -> list[str]:
    """Pick a bounded and varied set of the marked texts. If there is none, nothing is read."""
    if not any(any(marks(start, _WINDOW)) for start in range(0, texts.corpus.texts, _WINDOW)):
        return []
    picked: list[str] = []
    alphabet: set[str] = set()
    start = size = 0
    for batch in texts:
        for text in compress(batch.texts, marks(start, len(batch.texts))):
            if len(picked) < _FIRST_TEXTS or not alphabet.issuperset(text):
                picked.append(text)
                alphabet.update(text)
                size += len(text)
            if len(picked) == _MOST_TEXTS or size > _MOST_CHARACTERS:
                return picked
        start += len(batch.texts)
    return picked
