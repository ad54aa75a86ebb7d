"""The base vocabulary, from each kind of file that can hold one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

from tokmend.core.folders import TOKENIZER, VOCAB_JSON, VOCAB_TXT
from tokmend.jsonedit.pointers import JsonPath
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats.sentencepiece import piece_texts, sentencepiece_names
from tokmend.tokenizer.formats.wrong_formats import wrong_format


@dataclass(frozen=True)
class Vocabulary:
    file: str
    # Of the table within the file; empty when the whole file is the table.
    path: JsonPath
    # Set for the formats in which a token's id is its place in a list.
    listed: Sequence[str] | None = None
    mapped: dict[str, int] | None = None

    @cached_property
    def ids(self) -> dict[str, int]:
        if self.listed is None:
            return self.mapped or {}
        return dict(zip(self.listed, range(len(self.listed)), strict=True))

    @property
    def count(self) -> int:
        """The size as tokenizers counts it, from which it numbers added tokens."""
        return len(self.ids if self.listed is None else self.listed)

    @cached_property
    def max_id(self) -> int:
        return max(self.ids.values(), default=-1) if self.listed is None else self.count - 1

    @cached_property
    def id_count(self) -> int:
        """How many different ids there are."""
        return len(self.ids) if self.listed is not None else len(set(self.ids.values()))

    @cached_property
    def tokens(self) -> dict[int, str]:
        return dict(zip(self.ids.values(), self.ids, strict=True))

    def ids_among(self, tokens: set[str]) -> dict[str, int]:
        """The ids of those of the tokens that it has."""
        if self.listed is None:
            return {token: self.ids[token] for token in tokens & self.ids.keys()}
        found = compress(range(self.count), map(tokens.__contains__, self.listed))
        return {self.listed[index]: index for index in found}

    def path_of(self, token: str) -> JsonPath:
        if self.listed is None:
            return (*self.path, token)
        return (*self.path, self.ids[token]) if self.path else ()


def base_vocabulary(bundle: Bundle) -> Vocabulary | None:
    """The one that loaders prefer, or None if there is none."""
    if bundle.has(TOKENIZER):
        return tokenizer_vocabulary(bundle)
    if bundle.has(VOCAB_JSON):
        return json_vocabulary(bundle)
    if bundle.has(VOCAB_TXT):
        return text_vocabulary(bundle)
    names = sentencepiece_names(bundle)
    return sentencepiece_vocabulary(bundle, names[0]) if names else None


def plain_vocabularies(bundle: Bundle) -> Iterator[Vocabulary]:
    """Those outside sentencepiece models. Each file is read only when its turn comes."""
    readers = {
        TOKENIZER: tokenizer_vocabulary,
        VOCAB_JSON: json_vocabulary,
        VOCAB_TXT: text_vocabulary,
    }
    return filter(None, (read(bundle) for name, read in readers.items() if bundle.has(name)))


def tokenizer_vocabulary(bundle: Bundle) -> Vocabulary:
    """`model.vocab` of tokenizer.json, which must exist."""

    def read() -> Vocabulary:
        path, table = ("model", "vocab"), bundle.tokenizer.get("model", "vocab")
        if not isinstance(table, list):
            return _from_mapping(TOKENIZER, path, table)
        try:
            pieces = [piece for piece, _ in table]
        except (TypeError, ValueError):
            pieces = [None]
        if not set(map(type, pieces)) <= {str}:
            raise UnreadableError(f"the vocabulary in {TOKENIZER} is malformed")
        return Vocabulary(TOKENIZER, path, pieces)

    return bundle.fact(TOKENIZER, tokenizer_vocabulary, read)


def json_vocabulary(bundle: Bundle) -> Vocabulary | None:
    """vocab.json, which must exist. None if it is no flat table, as in multilingual CTC models."""

    def read() -> Vocabulary | None:
        if isinstance(bundle.json(VOCAB_JSON).parsed.data, list):
            return None
        table = bundle.json(VOCAB_JSON).data
        return _from_mapping(VOCAB_JSON, (), table) if _is_id_table(table) else None

    return bundle.fact(VOCAB_JSON, json_vocabulary, read)


def text_vocabulary(bundle: Bundle) -> Vocabulary:
    """vocab.txt, which must exist."""

    def read() -> Vocabulary:
        return Vocabulary(VOCAB_TXT, (), text_lines(bundle, VOCAB_TXT))

    return bundle.fact(VOCAB_TXT, text_vocabulary, read)


def sentencepiece_vocabulary(bundle: Bundle, name: str) -> Vocabulary | None:
    """None for a file in another format, such as a tiktoken table named tokenizer.model."""

    def read() -> Vocabulary | None:
        pieces = piece_texts(bundle, name)
        return None if pieces is None else Vocabulary(name, (), pieces)

    return bundle.fact(name, sentencepiece_vocabulary, read)


def text_lines(bundle: Bundle, name: str) -> list[str]:
    """Split on line feeds only: other line breaks, such as U+2028, are tokens."""
    if wrong_format(bundle, name):
        raise UnreadableError(f"{name} is not what its name says")
    lines = bundle.text(name).replace("\r\n", "\n").split("\n")
    return lines[:-1] if lines[-1] == "" else lines


def _is_id_table(table: Any) -> bool:
    return isinstance(table, dict) and set(map(type, table.values())) <= {int}


def _from_mapping(file: str, path: JsonPath, table: Any) -> Vocabulary:
    if not _is_id_table(table):
        raise UnreadableError(f"the vocabulary in {file} is malformed")
    return Vocabulary(file, path, mapped=table)
