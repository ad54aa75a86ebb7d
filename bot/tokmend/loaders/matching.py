"""How closely a library's ids must match those of tokenizer.json, given what kind of library it is.

Each backend has a `Matching`. Two loaders are compared by the looser of theirs.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence

from tokmend.loaders.answers import Encoded, Ids, Part
from tokmend.loaders.tolerances import token_finder, without_rare

# Converters put such tokens into the vocabulary beside a sentencepiece model's own pieces.
_MARKER = re.compile(r"</?\w{1,40}>")


class Matching:
    """For a library in which tokenizers does the work: only rare characters may differ."""

    # Whether its ids are what a model is fed, with the added tokens and those around a text.
    gives_model_inputs = True
    # What `same` needs to know of a text, besides its ids.
    parts: tuple[Part, ...] = ()

    def fair_texts(self, texts: Sequence[str], tokens: Sequence[str]) -> list[str]:
        """Keep the texts on which it can be compared. `tokens` are those that are matched whole."""
        return list(texts)

    def simplifier(self, tokens: Sequence[str]) -> Callable[[str], str]:
        """Return a function that takes out of a text what would differ in any repo."""
        return without_rare

    def ids(self, encoded: Encoded) -> Ids | str:
        """Return the ids that are compared, or the error."""
        return encoded.shown

    def same(self, got: Encoded, wanted: Encoded, unknown_id: int | None) -> bool:
        """Tell whether what this library `got` for a text is what another loader gives."""
        return got.ids == wanted.ids


class PortMatching(Matching):
    """For another implementation, which has its own ways with accents and with spaces at edges."""

    def simplifier(self, tokens: Sequence[str]) -> Callable[[str], str]:
        finder, whole = token_finder(tokens), set(tokens)

        def simplify(text: str) -> str:
            if text in whole:
                return text
            text = self._fold(without_rare(finder.sub("", text)))
            return unicodedata.normalize("NFC", text).strip()

        return simplify

    def _fold(self, text: str) -> str:
        return text


class PieceMatching(PortMatching):
    """For a library that reads a bare vocabulary. A class adds tokens and may shift the ids."""

    gives_model_inputs = False
    parts = ("tokens",)

    def fair_texts(self, texts: Sequence[str], tokens: Sequence[str]) -> list[str]:
        finder = token_finder(tokens)
        return [text for text in texts if not (finder.search(text) or _MARKER.search(text))]

    def ids(self, encoded: Encoded) -> Ids | str:
        return encoded.shown if encoded.ids is None else encoded.bare

    def same(self, got: Encoded, wanted: Encoded, unknown_id: int | None) -> bool:
        if got.ids is None or wanted.ids is None:
            return got.ids == wanted.ids
        if got.ids == wanted.bare:
            return True
        if len(got.ids) != len(wanted.bare):
            return False
        token_of = dict(zip(wanted.ids, wanted.tokens, strict=True))
        # A class may give the unknown token another name.
        return all(
            own_id == unknown_id or piece == token_of.get(wanted_id)
            for own_id, piece, wanted_id in zip(got.ids, got.tokens, wanted.bare, strict=True)
        )

    def _fold(self, text: str) -> str:
        """Some classes lower-case and strip accents before they call the model."""
        letters = unicodedata.normalize("NFKD", text.lower())
        return "".join(char for char in letters if not unicodedata.combining(char))


class BareMatching(PieceMatching):
    """For a library that finds no special token in a text, and whose ids no class shifts."""

    def same(self, got: Encoded, wanted: Encoded, unknown_id: int | None) -> bool:
        return self.ids(got) == self.ids(wanted)

    def _fold(self, text: str) -> str:
        return text


def loosest(*matchings: Matching) -> Matching:
    """Pick the one that excuses most. Each subclass excuses more than its base."""
    return max(matchings, key=lambda matching: len(type(matching).__mro__), default=Matching())
