"""Find a short text to which a loader gives other ids than a baseline does."""

from collections.abc import Callable, Sequence
from enum import IntEnum

from msgspec import Struct

from tokmend.core.findings import Evidence
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import Loader, Observation
from tokmend.loaders.backends import matching_of
from tokmend.loaders.compare import differences
from tokmend.loaders.tolerances import ordinary, token_finder, without_rare
from tokmend.processes.guard import renew_allowance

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
    """A loader beside the one that it should agree with."""

    def __init__(
        self,
        loader: Loader,
        baseline: Loader,
        runtimes: tuple[Runtime, Runtime | None],
        tokens: Sequence[str],
    ) -> None:
        """`runtimes` are those of the loader and, unless it is built in, of the baseline."""
        self._loader, self._baseline, self._tokens = loader, baseline, tokens
        self._spec, self._matching = runtimes[0].spec, matching_of(*runtimes)
        self._simplify = self._matching.simplifier(tokens)

    def agree_on(self, text: str) -> bool:
        return self._baseline.encode([text])[0].ids is not None and not self._differing([text])

    def differ_on(self, texts: Sequence[str]) -> list[bool]:
        fair = self._matching.fair_texts(texts, self._tokens)
        apart = {evidence.text for evidence in self._differing(fair)}
        return [text in apart for text in texts]

    def repeats(self, shown: Evidence) -> bool:
        """Whether both sides still give the ids of this evidence."""
        return self._differing([shown.text]) == [shown]

    def disagreement(self, texts: Sequence[str], chats: Sequence[str] = ()) -> Disagreement | None:
        """Sum up the texts that differ, if any do. `chats` are those that are rendered chats."""
        texts = self._matching.fair_texts(texts, self._tokens)
        if not (found := self._differing(texts)):
            return None
        finder = token_finder(self._tokens)
        shortest = sorted(found, key=_legibility)[:_MOST_EXAMINED]
        examples = tuple(shortest[:_MOST_KEPT])

        def result(shown: Evidence, reach: Reach, generic: bool, rare: bool) -> Disagreement:
            return Disagreement(shown, len(found), len(texts), generic, rare, reach, examples)

        def plain(text: str) -> str:
            return self._simplify(ordinary(text, finder))

        if evidence := self._lasting(shortest, plain):
            return result(evidence, Reach.TEXT, False, False)
        rendered = (
            shown
            for shown in shortest
            if shown.text in chats and self._simplify(shown.text) == shown.text
        )
        if evidence := next(rendered, None):
            return result(evidence, Reach.CHAT, False, False)
        for simplify in (self._simplify, without_rare, str):
            if evidence := self._lasting(shortest, simplify):
                return result(evidence, Reach.EDGE, simplify is not self._simplify, simplify is str)
        # The loader is random, so no text differs twice.
        return result(shortest[0], Reach.EDGE, False, False)

    def _lasting(self, found: list[Evidence], simplify: Callable[[str], str]) -> Evidence | None:
        """Find a short text that still differs when it is simplified."""
        lasting = self._differing(list(filter(None, (simplify(shown.text) for shown in found))))
        best = min(lasting, key=_legibility, default=None)
        return best and self._shortened(best, simplify)

    def _differing(self, texts: Sequence[str]) -> list[Evidence]:
        """Find the texts that differ. One on which the baseline fails is for other rules."""
        renew_allowance()
        matching, unknown_id = self._matching, self._loader.identity.unknown_id
        got = Observation.of(self._loader, texts, *matching.parts)
        wanted = Observation.of(self._baseline, texts, *matching.parts)
        apart = (found.subject for found in differences(wanted, got) if not found.mended)
        sides = ((text, got.encoded[text], wanted.encoded[text]) for text in apart)
        return [
            Evidence(text, own.shown, matching.ids(other), self._spec, observed=True)
            for text, own, other in sides
            if not matching.same(own, other, unknown_id)
        ]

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
                evidence = min(shorter, key=_legibility)
                width = min(width, len(evidence.text) // 2)
            else:
                width //= 2
        return evidence


def _is_fair(cut: str, text: str, simplify: Callable[[str], str]) -> bool:
    """A shorter text must stay as readable, and must not differ for a lesser reason."""
    return bool(cut.strip()) and _length(cut) < _length(text) and simplify(cut) == cut


def _legibility(evidence: Evidence) -> tuple[bool, bool, int]:
    return _length(evidence.text)


def _length(text: str) -> tuple[bool, bool, int]:
    """A text that people can see and type is the better example."""
    return not any(map(str.isalnum, text)), not text.isascii(), len(text)
