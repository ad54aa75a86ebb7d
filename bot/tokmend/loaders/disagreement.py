"""Find a short text to which a loader gives other ids than a reference does."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum

from msgspec import Struct

from tokmend.core.findings import Evidence
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import Encoded, Loader, Observation, Part
from tokmend.loaders.backends import backend_of
from tokmend.loaders.compare import differences
from tokmend.loaders.tolerances import ordinary, simplifier, token_finder, without_rare
from tokmend.processes.guard import renew_allowance

# Converters put such tokens into the vocabulary beside a sentencepiece model's own pieces.
_MARKER = re.compile(r"</?\w{1,40}>")
_MOST_ROUNDS = 24
_MOST_CUTS = 16
# Of the texts that differ, this many of the shortest are looked into.
_MOST_EXAMINED = 500
_MOST_KEPT = 150


class Reach(IntEnum):
    """The commonest kind of text that a difference shows on."""

    # Spaces at the ends of a text, an added token, or a rare character.
    EDGE = 0
    CHAT = 1
    TEXT = 2


class Disagreement(Struct, frozen=True):
    evidence: Evidence
    # How many texts differ, of how many.
    count: int
    probed: int
    # The libraries would differ in this way on any repo.
    generic: bool
    # It takes a control character or a recent code point.
    rare: bool
    reach: Reach = Reach.EDGE
    # The shortest of the probe texts that differ, as they are.
    examples: tuple[Evidence, ...] = ()


class Comparison:
    def __init__(
        self, loader: Loader, reference: Loader, runtimes: Sequence[Runtime], tokens: Sequence[str]
    ) -> None:
        """`runtimes` are those of the loader and, unless it is built in, of the reference."""
        self._loader, self._reference, self._tokens = loader, reference, tokens
        backends = [backend_of(each) for each in runtimes]
        self._spec, self._by_pieces = runtimes[0].spec, backends[0].by_pieces
        self._simplify = simplifier(backends, tokens)

    def agree_on(self, text: str) -> bool:
        return self._reference.encode([text])[0].ids is not None and not self._differing([text])

    def repeats(self, shown: Evidence) -> bool:
        """Whether both sides still give the ids of this evidence."""
        return self._differing([shown.text]) == [shown]

    def disagreement(self, texts: Sequence[str], chats: Sequence[str] = ()) -> Disagreement | None:
        """`chats` are those of the texts that are rendered chats."""
        finder = token_finder(self._tokens)
        if self._by_pieces:
            texts = [text for text in texts if not (finder.search(text) or _MARKER.search(text))]
        if not (found := self._differing(texts)):
            return None
        shortest = sorted(found, key=lambda each: _length(each.text))[:_MOST_EXAMINED]
        examples = tuple(shortest[:_MOST_KEPT])

        def result(shown: Evidence, reach: Reach, generic: bool, rare: bool) -> Disagreement:
            return Disagreement(shown, len(found), len(texts), generic, rare, reach, examples)

        def plain(text: str) -> str:
            return self._simplify(ordinary(text, finder))

        if evidence := self._lasting(shortest, plain):
            return result(evidence, Reach.TEXT, False, False)
        rendered = (e for e in shortest if e.text in chats and self._simplify(e.text) == e.text)
        if evidence := next(rendered, None):
            return result(evidence, Reach.CHAT, False, False)
        for simplify in (self._simplify, without_rare, str):
            if evidence := self._lasting(shortest, simplify):
                return result(evidence, Reach.EDGE, simplify is not self._simplify, simplify is str)
        # The loader is random, so no text differs twice.
        return result(shortest[0], Reach.EDGE, False, False)

    def _lasting(self, found: list[Evidence], simplify: Callable[[str], str]) -> Evidence | None:
        """A short text that still differs when it is simplified."""
        lasting = self._differing(list(filter(None, (simplify(each.text) for each in found))))
        best = min(lasting, key=lambda each: _length(each.text), default=None)
        return best and self._shortened(best, simplify)

    def _differing(self, texts: Sequence[str]) -> list[Evidence]:
        """A text on which the reference itself fails is for other rules."""
        renew_allowance()
        parts: tuple[Part, ...] = ("tokens",) if self._by_pieces else ()
        got, wanted = (Observation.of(e, texts, *parts) for e in (self._loader, self._reference))
        apart = (each.subject for each in differences(wanted, got) if not each.mended)
        sides = ((text, got.encoded[text], wanted.encoded[text]) for text in apart)
        return [
            Evidence(
                text, mine.shown, theirs.bare if self._by_pieces else theirs.ids, self._spec, True
            )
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

    def _shortened(self, evidence: Evidence, simplify: Callable[[str], str]) -> Evidence:
        """Cut out ever smaller stretches for as long as the text still differs."""
        width = len(evidence.text) // 2
        for _ in range(_MOST_ROUNDS):
            if not width:
                break
            text = evidence.text
            starts = range(0, len(text), width)[:_MOST_CUTS]
            cuts = (text[:start] + text[start + width :] for start in starts)
            if shorter := self._differing([cut for cut in cuts if _is_fair(cut, text, simplify)]):
                evidence = min(shorter, key=lambda each: _length(each.text))
                width = min(width, len(evidence.text) // 2)
            else:
                width //= 2
        return evidence


def _is_fair(cut: str, text: str, simplify: Callable[[str], str]) -> bool:
    """A shorter text must stay as readable, and must not differ for a lesser reason."""
    return bool(cut.strip()) and _length(cut) < _length(text) and simplify(cut) == cut


def _length(text: str) -> tuple[bool, bool, int]:
    """A text that people can see and type is the better example."""
    return not any(map(str.isalnum, text)), not text.isascii(), len(text)
