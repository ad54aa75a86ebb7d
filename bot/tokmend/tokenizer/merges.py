"""Read BPE merges as tokenizers does, and recover those that spaces made ambiguous."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise, repeat
from typing import Any

from tokmend.core.text import quote
from tokmend.jsonedit.pointers import JsonPath

Pair = tuple[str, str]

_LONGEST_PART = 64


@dataclass(frozen=True)
class Merges:
    file: str
    # Of the list within the file; empty when each line of the file is a merge.
    path: JsonPath
    # As they are written, header included. In a broken file this can be any JSON value.
    entries: Any
    # The model's marks for a word's later pieces, and for its end.
    prefix: str = ""
    suffix: str = ""

    @cached_property
    def usual_pairs(self) -> list[Pair] | None:
        return plain_pairs(self.entries) if isinstance(self.entries, list) else None

    def pairs(self) -> list[Pair]:
        """The first two parts of each merge: fastBPE writes a count after them."""
        if self.usual_pairs:
            return list(self.usual_pairs)
        listed = self.entries if isinstance(self.entries, list) else ()
        split = (parts_of(merge) for merge in listed if not is_header(merge))
        return [(str(parts[0]), str(parts[1])) for parts in split if len(parts) > 1]

    def rules(self, vocabulary: dict[str, int]) -> "MergeRules":
        return MergeRules(vocabulary, self.prefix, self.suffix)


@dataclass(frozen=True)
class MergeRules:
    """What a merge has to agree with."""

    vocabulary: dict[str, int]
    prefix: str = ""
    suffix: str = ""

    def joined(self, left: str, right: str) -> str:
        if not self.prefix:
            return left + right
        # tokenizers cuts the prefix's length in bytes off the right part, whatever is there.
        return left + right.encode()[len(self.prefix.encode()) :].decode(errors="replace")

    def fault(self, left: str, right: str) -> str | None:
        for part in (left, right):
            if part not in self.vocabulary:
                return f"its part {quote(part)} is not in the vocabulary"
        if (result := self.joined(left, right)) not in self.vocabulary:
            return f"its result {quote(result)} is not in the vocabulary"
        return None

    def accept_all(self, pairs: list[Pair]) -> bool:
        """Tell quickly that no pair has a fault. False means only that one may."""
        tokens = chain(chain.from_iterable(pairs), map("".join, pairs))
        return not self.prefix and all(map(self.vocabulary.__contains__, tokens))

    def splits(self, merge: str) -> list[Pair]:
        """The valid readings of a merge that is written as one string."""
        at_spaces = ((merge[:i], merge[i + 1 :]) for i, char in enumerate(merge) if char == " ")
        return [pair for pair in at_spaces if not self.fault(*pair)]

    def symbols(self, token: str) -> list[str]:
        """The characters that a token is made of, as the model sees them before any merge."""
        inner = bool(self.prefix) and token.startswith(self.prefix) and token != self.prefix
        final = bool(self.suffix) and token.endswith(self.suffix) and token != self.suffix
        text = token[len(self.prefix) * inner : len(token) - len(self.suffix) * final]
        symbols = [self.prefix * (inner or i > 0) + char for i, char in enumerate(text)]
        return [*symbols[:-1], symbols[-1] + self.suffix * final] if symbols else [token]


def is_header(merge: Any) -> bool:
    return isinstance(merge, str) and merge.startswith("#version")


def parts_of(merge: Any) -> tuple[Any, ...]:
    """A merge is a list, or a string with a space between its parts."""
    if isinstance(merge, str):
        return tuple(merge.split(" "))
    return tuple(merge) if isinstance(merge, list) else ()


def as_pair(merge: Any) -> Pair | None:
    """None unless the merge has exactly two parts."""
    parts = parts_of(merge)
    return (parts[0], parts[1]) if tuple(map(type, parts)) == (str, str) else None


def plain_pairs(merges: list[Any]) -> list[Pair] | None:
    """Split the usual lines quickly: two parts each, perhaps after a header. None for others."""
    lines = merges[1:] if merges and is_header(merges[0]) else merges
    if set(map(type, lines)) != {str} or set(map(str.count, lines, repeat(" "))) != {1}:
        return None
    if "#version" in (joined := " ".join(lines)):
        return None
    parts = joined.split(" ")
    return list(zip(parts[::2], parts[1::2], strict=True))


def holds_space(merge: Any, rules: MergeRules) -> bool:
    """Whether a string merge is valid but for a space inside one of its parts."""
    return isinstance(merge, str) and merge.count(" ") > 1 and bool(rules.splits(merge))


def recover_pairs(merges: list[Any], rules: MergeRules) -> Iterator[tuple[int, Pair | None]]:
    """Each merge's index and its pair, or None where it has no one reading.

    Training joined two symbols that stood side by side after all the earlier merges. So the right
    reading is the one that replaying those merges over the joined text arrives at.
    """
    ranks: dict[Pair, int] = {}
    for index, merge in enumerate(merges):
        if is_header(merge):
            continue
        pair = as_pair(merge)
        readings = [pair] if pair else rules.splits(merge) if isinstance(merge, str) else []
        if len(readings) > 1:
            readings = [
                reading for reading in readings if _replay(reading, ranks, rules) == list(reading)
            ]
        if len(readings) == 1:
            ranks.setdefault(readings[0], index)
        yield index, readings[0] if len(readings) == 1 else None


def _replay(pair: Pair, ranks: dict[Pair, int], rules: MergeRules) -> list[str]:
    symbols = rules.symbols(pair[0]) + rules.symbols(pair[1])
    while known := [(ranks[p], at) for at, p in enumerate(pairwise(symbols)) if p in ranks]:
        at = min(known)[1]
        symbols[at : at + 2] = [rules.joined(symbols[at], symbols[at + 1])]
    return symbols


def unmade_tokens(pairs: list[Pair], vocabulary: dict[str, int]) -> list[str]:
    """The tokens that are two others joined, but that no merge makes. White space is left out."""
    unmade = vocabulary.keys() - map("".join, pairs)

    def is_joined(token: str) -> bool:
        cuts = range(1, min(len(token), _LONGEST_PART))
        return any(token[:at] in vocabulary and token[at:] in vocabulary for at in cuts)

    found = (token for token in unmade if token.strip(" \t\nĠĉĊ") and is_joined(token))
    return sorted(found, key=vocabulary.__getitem__)


def joined_merges(merges: list[Any]) -> list[str] | None:
    """Pairs as strings; None if they are malformed, or strings cannot express them."""
    if set(map(type, merges)) != {list} or set(map(len, merges)) != {2}:
        return None
    try:
        joined = list(map(" ".join, merges))
    except TypeError:
        return None
    lines = "\n".join(["", *joined])
    # tokenizers takes a string that starts with "#version" for a header, and drops it.
    return joined if lines.count(" ") == len(joined) and "\n#version" not in lines else None
