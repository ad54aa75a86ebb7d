"""Find a short text to which a loader gives other ids than a reference does."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct

from tokmend.core.findings import Evidence
from tokmend.loaders.answers import Encoded, Loader, Observation, Part
from tokmend.loaders.compare import differences
from tokmend.loaders.loading import Probed
from tokmend.loaders.taming import tamer, token_finder, without_rare
from tokmend.processes.guard import renew_allowance

# Converters put such tokens into the vocabulary beside a sentencepiece model's own pieces.
_MARKER = re.compile(r"</?\w{1,40}>")
_MOST_ROUNDS = 24
_MOST_CUTS = 16
# Of the texts that differ, this many of the shortest are looked into.
_MOST_EXAMINED = 500


class Disagreement(Struct, frozen=True):
    evidence: Evidence
    # How many texts differ, of how many.
    count: int
    probed: int
    # The libraries would differ in this way on any repo.
    generic: bool
    # It takes a control character or a recent code point.
    rare: bool


class Comparison:
    def __init__(self, loader: Probed, reference: Loader, tokens: Sequence[str]) -> None:
        self._loader, self._reference, self._tokens = loader, reference, tokens
        involved = [each.runtime for each in (loader, reference) if isinstance(each, Probed)]
        self._tame = tamer(involved, tokens)
        # Classes add special tokens to a sentencepiece model and may shift its ids.
        self._by_pieces = loader.runtime.library == "sentencepiece"

    def disagreement(self, texts: Sequence[str]) -> Disagreement | None:
        if self._by_pieces:
            finder = token_finder(self._tokens)
            texts = [text for text in texts if not (finder.search(text) or _MARKER.search(text))]
        if not (found := self._differing(texts)):
            return None
        shortest = sorted(found, key=lambda each: _length(each.text))[:_MOST_EXAMINED]
        for tame in (self._tame, without_rare, str):
            if lasting := self._differing([tame(each.text) for each in shortest]):
                evidence = self._shortened(lasting[0], tame)
                generic, rare = tame is not self._tame, tame is str
                return Disagreement(evidence, len(found), len(texts), generic, rare)
        # The loader is random, so no text differs twice.
        return Disagreement(shortest[0], len(found), len(texts), generic=False, rare=False)

    def _differing(self, texts: Sequence[str]) -> list[Evidence]:
        """A text on which the reference itself fails is for other rules."""
        renew_allowance()
        parts: tuple[Part, ...] = ("tokens",) if self._by_pieces else ()
        got, wanted = (Observation.of(e, texts, *parts) for e in (self._loader, self._reference))
        apart = (each.subject for each in differences(wanted, got) if not each.mended)
        sides = ((text, got.encoded[text], wanted.encoded[text]) for text in apart)
        spec = self._loader.runtime.spec
        return [
            Evidence(text, mine.shown, theirs.bare if self._by_pieces else theirs.ids, spec)
            for text, mine, theirs in sides
            if not self._same(mine, theirs)
        ]

    def _same(self, got: Encoded, wanted: Encoded) -> bool:
        if got.ids is None or not self._by_pieces:
            return got.ids == wanted.ids
        if got.ids == wanted.bare:
            return True
        token_of = dict(zip(wanted.ids or (), wanted.tokens, strict=True))
        pieces = tuple(token_of.get(each) for each in wanted.bare)
        if len(pieces) != len(got.ids):
            return False
        # A class may give the unknown token another name.
        unknown = self._loader.identity.unknown_id
        return all(
            a == b or i == unknown for a, b, i in zip(got.tokens, pieces, got.ids, strict=True)
        )

    def _shortened(self, evidence: Evidence, tame: Callable[[str], str]) -> Evidence:
        """Cut out ever smaller stretches for as long as the text still differs."""
        width = len(evidence.text) // 2
        for _ in range(_MOST_ROUNDS):
            if not width:
                break
            text = evidence.text
            starts = range(0, len(text), width)[:_MOST_CUTS]
            cuts = (text[:start] + text[start + width :] for start in starts)
            if shorter := self._differing([cut for cut in cuts if _is_fair(cut, text, tame)]):
                evidence = min(shorter, key=lambda each: _length(each.text))
                width = min(width, len(evidence.text) // 2)
            else:
                width //= 2
        return evidence


def _is_fair(cut: str, text: str, tame: Callable[[str], str]) -> bool:
    """A shorter text must stay as readable, and must not differ for a lesser reason."""
    return bool(cut.strip()) and _length(cut) < _length(text) and tame(cut) == cut


def _length(text: str) -> tuple[bool, bool, int]:
    """A text that people can see and type is the better example."""
    return not any(map(str.isalnum, text)), not text.isascii(), len(text)
