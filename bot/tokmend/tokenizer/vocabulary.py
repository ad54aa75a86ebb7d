"""A table of tokens and ids, without the tokens that were added later."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

from tokmend.jsonedit.pointers import JsonPath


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


def is_id_table(table: Any) -> bool:
    return isinstance(table, dict) and set(map(type, table.values())) <= {int}
