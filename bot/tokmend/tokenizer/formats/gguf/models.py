"""llama.cpp's four ways to encode a text that holds no special token.

They differ from those of `tokenizers` on defective files, which is where they matter: any token
can be a merge's result, a tie goes to the left, and a missing byte is dropped or fatal.
"""

import heapq
import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

from tokmend.tokenizer.byte_tokens import BYTE_PIECES, to_symbols
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.vocab import TokenType, Vocab

SPACE = "▁"
Model = Callable[[str], list[int]]

_CHINESE = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002b81f"
    "\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f]"
)
_UNIGRAM_PIECES = (TokenType.NORMAL, TokenType.USER_DEFINED, TokenType.UNUSED)


def byte_id(vocab: Vocab, byte: int) -> int | None:
    """The token that stands for a byte outside a byte-level vocabulary."""
    return vocab.ids.get(BYTE_PIECES[byte], vocab.ids.get(chr(byte)) if byte < 0x80 else None)


def _merge(word: str, rank: Callable[[str, str], float | None]) -> list[str]:
    """Join neighbours, the lowest rank first and then the leftmost, until no pair has a rank."""
    parts = [*word, ""]
    following, preceding = list(range(1, len(parts) + 1)), list(range(-1, len(parts)))
    queue: list[tuple[float, int, int]] = []

    def offer(left: int) -> None:
        if left >= 0 and (right := parts[following[left]]):
            found = rank(parts[left], right)
            if found is not None:
                heapq.heappush(queue, (found, left, len(parts[left]) + len(right)))

    for index in range(len(word)):
        offer(index)
    while queue:
        _, left, length = heapq.heappop(queue)
        right = following[left]
        if parts[left] and parts[right] and len(parts[left]) + len(parts[right]) == length:
            parts[left], parts[right] = parts[left] + parts[right], ""
            following[left] = following[right]
            preceding[following[left]] = left
            offer(preceding[left])
            offer(left)
    return [part for part in parts if part]


def bpe(vocab: Vocab) -> Model:
    """`gpt2` and `gemma4`: words, then merges in their listed order."""
    assert vocab.pre
    pre, ids, ranks, split = vocab.pre, vocab.ids, vocab.merge_ranks, vocab.pre.splitter()

    @lru_cache(maxsize=4096)
    def encode_word(word: str) -> list[int]:
        is_newlines = vocab.pre_name == "gemma4" and not word.strip("\n")
        if word in ids and (pre.whole_words or is_newlines):
            return [ids[word]]
        tokens = []
        for part in _merge(word, lambda left, right: ranks.get(f"{left} {right}")):
            if part in ids:
                tokens.append(part)
            else:
                tokens += filter(str.isascii, part) if pre.byte_level else _byte_tokens(part)
        return [ids[token] for token in tokens if token in ids]

    def encode(text: str) -> list[int]:
        words = map(to_symbols, split(text)) if pre.byte_level else split(_escaped(text))
        return [token_id for word in words for token_id in encode_word(word)]

    return encode


def _byte_tokens(text: str) -> list[str]:
    return [BYTE_PIECES[byte] for byte in text.encode()]


def _escaped(text: str) -> str:
    return text.replace(" ", SPACE)


def sentencepiece(vocab: Vocab) -> Model:
    """`llama`: merges in the order of their results' scores."""
    ids, scores, prefix = vocab.ids, vocab.scores, SPACE * vocab.adds_space_prefix

    def rank(left: str, right: str) -> float | None:
        return None if (found := ids.get(left + right)) is None else -scores[found]

    def byte(value: int) -> int:
        if (found := byte_id(vocab, value)) is None:
            raise ValueError(f"llama.cpp aborts, for there is no token {BYTE_PIECES[value]}")
        return found

    def encode(text: str) -> list[int]:
        parts = _merge(prefix + _escaped(text), rank)
        return [i for p in parts for i in ([ids[p]] if p in ids else map(byte, p.encode()))]

    return encode


def wordpiece(vocab: Vocab) -> Model:
    """`bert`: the longest token first, in words that start with `▁`."""
    ids, longest, unknown = vocab.ids, max(map(len, vocab.ids), default=0), vocab.role_id("unk")
    lowercase = vocab.get(keys.LOWERCASE, True)
    strip_accents = vocab.get(keys.STRIP_ACCENTS, lowercase)

    def encode_word(word: str) -> list[int]:
        found = []
        while word:
            starts = (word[:end] for end in range(min(len(word), longest), 0, -1))
            if (token := next(filter(ids.__contains__, starts), None)) is None:
                return [] if unknown is None else [unknown]
            found.append(ids[token])
            word = word[len(token) :]
        return found

    def encode(text: str) -> list[int]:
        spaced = "".join(_bert_character(char, lowercase, strip_accents) for char in text)
        return [token_id for word in spaced.split() for token_id in encode_word(SPACE + word)]

    return encode


@cache
def _bert_character(char: str, lowercase: bool, strip_accents: bool) -> str:
    """The character as it is looked up, with spaces around one that is a word by itself."""
    if strip_accents:
        char = unicodedata.normalize("NFD", char)[0]
    category = unicodedata.category(char)
    if category[0] == "Z" or char in "\t\n\v\f\r\x85":
        return " "
    if (category[0] == "C" and category != "Cn") or char == "\ufffd":
        return ""
    char = char.lower()[0] if lowercase else char
    alone = category[0] == "P" or (category[0] == "S" and char.isascii()) or _CHINESE.match(char)
    return f" {char} " if alone else char


def unigram(vocab: Vocab) -> Model:
    """`t5`: the likeliest pieces of the normalized text."""
    from tokenizers import models, normalizers

    unknown = vocab.role_id("unk")
    # The other tokens keep their ids, under a text that no normalized text holds.
    pieces = [
        (token, 0.0 if kind == TokenType.USER_DEFINED else score)
        if kind in _UNIGRAM_PIECES
        else (f" {index}", 0.0)
        for index, (token, score, kind) in enumerate(
            zip(vocab.tokens, vocab.scores, vocab.types, strict=True)
        )
    ]
    model = models.Unigram(pieces, unknown, False)
    charsmap = vocab.get(keys.CHARSMAP)
    normalize = normalizers.Precompiled(charsmap).normalize_str if charsmap else str

    def encode(text: str) -> list[int]:
        text = normalize(unicodedata.normalize("NFC", text) if vocab.get(keys.NFC) else text)
        if vocab.get(keys.REMOVE_SPACES):
            text = "".join(f" {word}" for word in text.split(" ") if word)
        elif vocab.adds_space_prefix:
            text = re.sub("(?=[^ ])", " ", text, count=1)
        return [token.id for token in model.tokenize(_escaped(text))]

    return encode


MODELS = {"gpt2": bpe, "gemma4": bpe, "llama": sentencepiece, "bert": wordpiece, "t5": unigram}
