"""A tiktoken table: a token in base64 and its rank on each line, and nothing else."""

import binascii
import re
from collections.abc import Iterator
from typing import Self

from tokmend.core.encodings import is_utf16
from tokmend.core.errors import RefusedError
from tokmend.core.patches import Change
from tokmend.core.text import quote
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.byte_tokens import SYMBOLS
from tokmend.tokenizer.formats.base import FolderFile
from tokmend.tokenizer.formats.pattern_literals import split_patterns
from tokmend.tokenizer.formats.ranks import (
    MAX_TOKENS,
    DamagedError,
    length_fault,
    rank_parts,
    spell,
)
from tokmend.tokenizer.formats.recipe import Recipe
from tokmend.tokenizer.formats.wrong_formats import wrong_format
from tokmend.tokenizer.vocabulary import Vocabulary

# Llama 3 and GLM-4 give their table the name of a sentencepiece model.
_SHARED_NAME = "tokenizer.model"
_FIRST_LINE = re.compile(rb"(\xef\xbb\xbf)?[A-Za-z0-9+/]+=*[ \t]+\d+[ \t]*[\r\n]")
_LINE = re.compile(rb"\s*(\S+)\s+(\d{1,10})\s*")
_MOST_RESERVED = 100_000


def reserved_name(token_id: int) -> str:
    """Return what Kimi's code and transformers 5 call an id that no token is declared for."""
    return f"<|reserved_token_{token_id}|>"


def parse_table(file: str, content: bytes) -> dict[str, int]:
    """Return each token, in the byte-level alphabet, with its rank. Raises DamagedError."""
    if is_utf16(content):
        raise DamagedError(file, "it is UTF-16, not UTF-8", line=1)
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_TOKENS:
        raise DamagedError(file, f"it has more lines than the limit of {MAX_TOKENS:,}")
    ranks: dict[str, int] = {}
    taken: set[int] = set()
    for number, line in enumerate(content.splitlines(), start=1):
        if not line:
            continue
        try:
            token, rank = _parse_line(line)
        except ValueError as error:
            raise DamagedError(file, f"line {number:,} {error}", line=number) from None
        if token in ranks or rank in taken:
            repeated = f"token {quote(token)}" if token in ranks else f"rank {rank}"
            raise DamagedError(file, f"line {number:,} repeats the {repeated}", line=number)
        ranks[token] = rank
        taken.add(rank)
    if not ranks:
        raise DamagedError(file, "it is empty")
    return ranks


def _parse_line(line: bytes) -> tuple[str, int]:
    if not (match := _LINE.fullmatch(line)):
        raise ValueError("is not a token in base64 and a rank")
    try:
        # Like tiktoken, this passes over characters that base64 lacks, such as a byte order mark.
        token, rank = binascii.a2b_base64(match[1]), int(match[2])
    except binascii.Error:
        raise ValueError("has a token that is not valid base64") from None
    # Whisper's multilingual table has one empty token, which holds an id free.
    if token and (flaw := length_fault(token)):
        raise ValueError(f"has a token that {flaw}")
    if rank >= MAX_TOKENS:
        raise ValueError(f"has the rank {rank:,}, and the limit is {MAX_TOKENS:,}")
    return spell(token), rank


class Tiktoken(FolderFile):
    file_names = r"[^/]+\.tiktoken|tiktoken\.model|tokenizer\.model"
    companion_names = r"tokenization_[^/]*\.py"
    library = "tiktoken"

    @classmethod
    def files(cls, bundle: Bundle) -> list[str]:
        def is_table(name: str) -> bool:
            return bundle.fact(
                name, _FIRST_LINE, lambda: bool(_FIRST_LINE.match(bundle.content(name)))
            )

        return [name for name in super().files(bundle) if name != _SHARED_NAME or is_table(name)]

    def vocabulary(self) -> Vocabulary:
        def read() -> Vocabulary:
            if wrong_format(self.bundle, self.file):
                raise UnreadableError(f"{self.file} is not what its name says")
            ranks = parse_table(self.file, self.bundle.content(self.file))
            return Vocabulary(self.file, (), mapped=ranks)

        return self.bundle.fact(self.file, Vocabulary, read)

    def byte_tokens(self) -> tuple[str, ...]:
        return SYMBOLS

    def lacks_split_pattern(self) -> bool:
        return True

    def split_pattern(self) -> str:
        """Return the user's pattern, or the one in the repo's code. Raises RefusedError."""
        if given := self.bundle.options.split_pattern:
            return given
        code = [name for name in self.bundle.names() if re.fullmatch(self.companion_names, name)]
        found = {pattern for name in code for pattern in split_patterns(self.bundle.content(name))}
        if len(found) == 1 and (pattern := next(iter(found))):
            return pattern
        reason = "the repo's code does not state it as one literal" if code else "no file states it"
        raise RefusedError(
            f"{self.file} lacks the pattern that splits a text into words, and {reason}; "
            "give it to `tokmend convert --pattern`"
        )

    def declared_tokens(self) -> dict[int, str]:
        """Return the tokens to which tokenizer_config.json gives an id that is no rank."""
        listed, ranks = self.bundle.tokenizer_config.get("added_tokens_decoder"), self.vocabulary()
        return {
            int(key): entry["content"]
            for key, entry in (listed.items() if isinstance(listed, dict) else ())
            if key.isdecimal() and len(key) < 20 and int(key) not in ranks.tokens
            if isinstance(entry, dict) and isinstance(entry.get("content"), str)
        }

    def vacant_ids(self) -> range | list[int]:
        """Return the ids, up to the last one in use, that are neither ranks nor declared."""
        ranks, declared = self.vocabulary(), self.declared_tokens()
        end = max([ranks.max_id, *declared])
        if end - ranks.count - len(declared) > _MOST_RESERVED:
            return range(ranks.max_id + 1, end)
        return [free for free in range(end) if free not in ranks.tokens and free not in declared]

    def recipe(self) -> Recipe:
        """Give each vacant id a reserved token, since tokenizers numbers tokens without gaps."""
        ranks, pattern, vacant = self.vocabulary().ids, self.split_pattern(), self.vacant_ids()
        if isinstance(vacant, range):
            raise RefusedError(f"over {_MOST_RESERVED:,} ids of {self.file} have no token")
        reserved = {reserved_name(token_id): token_id for token_id in vacant}
        declared = {token: token_id for token_id, token in self.declared_tokens().items()}
        ids = dict(sorted((ranks | reserved | declared).items(), key=lambda item: item[1]))
        return Recipe(rank_parts(ranks, ids, pattern))

    def changes_from(self, old: Self) -> Iterator[Change]:
        """A table holds only tokens and ids, so only a copy beside the main file is compared."""
        is_copy = self.bundle.tokenizer.exists
        if is_copy and old.vocabulary().ids != self.vocabulary().ids:
            yield from super().changes_from(old)
