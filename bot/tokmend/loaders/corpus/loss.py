"""Count what a tokenizer loses of texts, apart from what it changes on purpose.

A text survives if it and its decoded form are equal once both have been through the tokenizer's
own normalizer, and spacing is ignored.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

from tokmend.core.corpus import CorpusFigures, LostCharacter
from tokmend.loaders.corpus.encoders import Encoder, Results

_SPACE_MARK = "▁"
_MOST_LISTED = 10


class _Table(dict[int, str]):
    """A table for `str.translate` that is filled as characters turn up."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        super().__init__()
        self._translate = translate

    def __missing__(self, point: int) -> str:
        self[point] = self._translate(chr(point))
        return self[point]


class Loss:
    """The tally over the batches that it is given."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._essence = _Table(self._essence_of)
        self._is_lost: dict[str, bool] = {}
        self._unknown_text = ""
        self._damaged = self._unknown = self._failed = self._normalized = self._lost = 0
        # The characters that cannot be encoded even alone, with how often they were lost.
        self._at_fault = Counter[str]()

    def add(self, texts: Sequence[str], results: Results) -> None:
        damaged, decoded_forms = [], []
        for text, ids, decoded in zip(texts, *results, strict=True):
            if decoded == text:
                continue
            if ids is None:
                self._failed += 1
            elif self._gets_unknown(text, ids):
                self._unknown += 1
            elif decoded is None:
                # A loader that cannot decode shows no loss but unknown tokens.
                continue
            elif self._survives(text, decoded):
                self._normalized += 1
                continue
            damaged.append(text)
            decoded_forms.append(decoded or "")
        if damaged:
            self._damaged += len(damaged)
            self._count_characters("".join(damaged), "".join(decoded_forms))

    def tally(self) -> CorpusFigures:
        # Ties go by code point, so that the order says nothing about any text.
        ranked = sorted(self._at_fault.items(), key=lambda item: (-item[1], item[0]))
        return CorpusFigures(
            damaged_texts=self._damaged,
            unknown_texts=self._unknown,
            failed_texts=self._failed,
            normalized_texts=self._normalized,
            lost_characters=self._lost,
            most_lost=tuple(LostCharacter(*item) for item in ranked[:_MOST_LISTED]),
        )

    def _gets_unknown(self, text: str, ids: Sequence[int]) -> bool:
        """A text may spell the unknown token out, as WikiText does, and loses nothing by that."""
        unknown = self._encoder.unknown_id
        if unknown is None or unknown not in ids:
            return False
        if not self._unknown_text:
            self._unknown_text = self._encoder.unknown_text(text)
        return ids.count(unknown) > text.count(self._unknown_text)

    def _survives(self, text: str, decoded: str) -> bool:
        table, encoder = self._essence, self._encoder
        kept = decoded.translate(table)
        if text.translate(table) == kept:
            return True
        # A normalizer may also replace several characters together.
        intended = encoder.normalize(text).translate(table)
        return intended in (kept, encoder.without_affixes(decoded).translate(table))

    def _count_characters(self, texts: str, decoded: str) -> None:
        counts = Counter(texts)
        self._classify([character for character in counts if character not in self._is_lost])
        lost = {character: count for character, count in counts.items() if self._is_lost[character]}
        self._at_fault.update(lost)
        # WordPiece loses a whole word for one character in it.
        essence = self._essence
        sound = sum(n * len(essence[ord(c)]) for c, n in counts.items() if c not in lost)
        kept = decoded.replace(self._unknown_text, "").translate(essence)
        self._lost += min(len(texts), sum(lost.values()) + max(0, sound - len(kept)))

    def _classify(self, characters: list[str]) -> None:
        # Whitespace alone is stripped, so it needs neighbours.
        texts = [f"a{c}a" if c.isspace() else c for c in characters]
        for character, text, ids, decoded in zip(
            characters, texts, *self._encoder.run(texts), strict=True
        ):
            self._is_lost[character] = bool(self._essence[ord(character)]) and (
                ids is None
                or self._gets_unknown(text, ids)
                or (decoded is not None and not self._survives(text, decoded))
            )

    def _essence_of(self, character: str) -> str:
        """Return what has to remain of a character. Spacing counts only if the model drops it."""
        intended = self._encoder.normalize(character)
        if character.isspace() and character != " " and character in intended:
            (own, spaced), _ = self._encoder.run([f"a{character}a", "a a"])
            if own != spaced:
                return character
        return "".join(unicodedata.normalize("NFD", intended).replace(_SPACE_MARK, "").split())
