"""What tiktoken tables and tekken.json share: byte strings that merge in the order of their ids."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from tokmend.core.errors import RefusedError
from tokmend.core.text import quote, shorten
from tokmend.jsonedit.pointers import JsonPath
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.byte_tokens import SYMBOLS
from tokmend.tokenizer.formats.recipe import Json
from tokmend.tokenizer.pipeline import load_parts

MAX_TOKENS = 2_000_000
# Working out a token's merge takes time that grows with the square of its length.
MAX_TOKEN_BYTES = 4096

_SAMPLE = "Hello, it's 2024!\n\tx = [1]  é 日本"
_TO_SYMBOLS = dict(enumerate(SYMBOLS))
# An escape, a character class, or one of the three things that the two regex engines read apart.
_REGEX_PART = re.compile(
    r"\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|\[(?:\\.|[^\]\\])*\]|[^\]\\])*\]|\{\d+(?:,\d*)?\}\+|[$^]",
    re.S,
)


class DamagedError(UnreadableError):
    """A table of ranks cannot be used. `fault` is a clause that says why."""

    def __init__(self, file: str, fault: str, path: JsonPath = (), line: int | None = None) -> None:
        super().__init__(f"{file} is damaged: {fault}")
        self.fault, self.path, self.line = fault, path, line


def spell(token: bytes) -> str:
    """Write a token in the byte-level alphabet, as tokenizer.json does."""
    return token.decode("latin-1").translate(_TO_SYMBOLS)


def length_fault(token: bytes) -> str | None:
    if len(token) > MAX_TOKEN_BYTES:
        return f"has {len(token):,} bytes, and the limit is {MAX_TOKEN_BYTES:,}"
    return None if token else "is empty"


def rank_parts(ranked: Mapping[str, int], ids: Mapping[str, int], pattern: str) -> Json:
    """Return the parts of a tokenizer.json that encodes as tiktoken does.

    `ids` is the whole vocabulary, and `ranked` the part of it that is made by merging.
    """
    patterns = [usable_pattern(pattern)]
    return byte_level_parts(patterns, ids, list(_merges(ranked)), whole_words=True)


def usable_pattern(pattern: str) -> str:
    """Translate a tiktoken pattern, or raise RefusedError if it is broken or passes over text."""
    translated = for_tokenizers(pattern)
    try:
        unmatched = load_parts({"pre_tokenizer": _split(translated, "Removed")}).pieces(_SAMPLE)
    except StepError as error:
        reason = shorten(str(error), 200)
        raise RefusedError(f"tokenizers cannot use the split pattern: {reason}") from None
    if unmatched:
        raise RefusedError(
            f"the split pattern {quote(pattern)} does not match {quote(unmatched[0])}, which "
            "would be lost; give the regular expression alone, without quotes of its own"
        )
    return translated


def _split(pattern: str, behavior: str) -> Json:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}


def byte_level_parts(
    patterns: Sequence[str], ids: Mapping[str, int], merges: list[str], *, whole_words: bool
) -> Json:
    """Return the parts of a byte-level BPE. With `whole_words`, a word that is a token is kept."""
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": False,
    }
    splits = [_split(pattern, "Isolated") for pattern in patterns]
    return {
        "normalizer": None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, byte_level]},
        "post_processor": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "ignore_merges": whole_words, "vocab": ids, "merges": merges},
    }


def for_tokenizers(pattern: str) -> str:
    """Translate a tiktoken pattern for Oniguruma, the regex engine of tokenizers.

    There, `^` and `$` match at every line, and `{1,3}+` repeats the group where tiktoken only
    forbids backtracking into it.
    """

    def translate(match: re.Match[str]) -> str:
        part = match[0]
        return part[:-1] if part[0] == "{" else {"^": r"\A", "$": r"\z"}.get(part, part)

    return _REGEX_PART.sub(translate, pattern)


def _merges(ranks: Mapping[str, int]) -> Iterator[str]:
    """Yield the one merge that makes each token.

    The neighbours of a token have no say in how its own bytes merge, so the last step on the
    token alone is the only one that ever makes it.
    """
    rank_of, never = ranks.get, math.inf
    for token in sorted(ranks, key=ranks.__getitem__):
        parts = list(token)
        pair_ranks = [rank_of(token[at : at + 2], never) for at in range(len(token) - 1)]
        while len(parts) > 2 and (lowest := min(pair_ranks)) < never:
            at = pair_ranks.index(lowest)
            parts[at] += parts.pop(at + 1)
            del pair_ranks[at]
            if at:
                pair_ranks[at - 1] = rank_of(parts[at - 1] + parts[at], never)
            if at < len(pair_ranks):
                pair_ranks[at] = rank_of(parts[at] + parts[at + 1], never)
        if len(parts) == 2 and parts[0] in ranks and parts[1] in ranks:
            yield " ".join(parts)
