"""tekken.json, the file of mistral-common: special tokens first, and then a table of ranks."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from tokmend.core.patches import Change
from tokmend.core.text import quote
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.tokenizer.byte_tokens import SYMBOLS
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats.base import FolderFile
from tokmend.tokenizer.formats.comparing import value_changes
from tokmend.tokenizer.formats.ranks import (
    MAX_TOKENS,
    DamagedError,
    length_fault,
    rank_parts,
    spell,
)
from tokmend.tokenizer.formats.recipe import Recipe
from tokmend.tokenizer.vocabulary import Vocabulary

# Up to version 7 a file may list no special tokens, and then has these.
_LAST_VERSION_WITH_DEFAULTS = 7
_DEFAULT_SPECIALS = (
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] "
    "[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] "
    "[SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]"
)
_ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}

_Count = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]


class _Config(Struct):
    pattern: str
    default_vocab_size: _Count
    default_num_special_tokens: _Count
    version: Annotated[str, Meta(pattern=r"^v\d{1,4}\Z")]


class _Token(Struct):
    rank: int
    token_bytes: bytes


class _Special(Struct):
    rank: int
    token_str: str


class _File(Struct):
    config: _Config
    vocab: list[_Token]
    special_tokens: list[_Special] | None = None


@dataclass(frozen=True)
class TekkenTable:
    pattern: str
    # Their ids start at 0, and those of the ranked tokens follow.
    specials: list[str]
    ranked: list[str]


def parse_tekken(file: str, data: Any) -> TekkenTable:
    """Check a parsed file as mistral-common does, and spell its tokens. Raises DamagedError."""
    try:
        parsed = msgspec.convert(data, _File)
    except msgspec.ValidationError as error:
        reason, _, place = str(error).partition(" - at `$")
        steps = re.findall(r"\w+", place)
        path = tuple(int(step) if step.isdigit() else step for step in steps)
        raise DamagedError(file, reason[0].lower() + reason[1:], path) from None
    return TekkenTable(parsed.config.pattern, _specials(file, parsed), _ranked(file, parsed))


def _specials(file: str, parsed: _File) -> list[str]:
    config, place = parsed.config, "special_tokens"
    if parsed.special_tokens is None and int(config.version[1:]) > _LAST_VERSION_WITH_DEFAULTS:
        raise DamagedError(file, f"version {config.version} must list its {place}", (place,))
    names = _DEFAULT_SPECIALS.split() if parsed.special_tokens is None else []
    for index, special in enumerate(parsed.special_tokens or ()):
        if special.rank != index:
            fault = f"special token {index} has the rank {special.rank}"
            raise DamagedError(file, fault, (place, index, "rank"))
        names.append(special.token_str)
    if len(names) > (room := config.default_num_special_tokens):
        fault = f"it has {len(names):,} special tokens, and ids for {room:,}"
        raise DamagedError(file, fault, ("config", "default_num_special_tokens"))
    names += [f"<SPECIAL_{index}>" for index in range(len(names), room)]
    if (repeat := _first_repeat(names)) is not None:
        fault = f"the special token {quote(names[repeat])} is there twice"
        raise DamagedError(file, fault, (place, repeat))
    return names


def _ranked(file: str, parsed: _File) -> list[str]:
    """Return the tokens that are used. A file may list more, which the library drops."""
    config = parsed.config
    used = config.default_vocab_size - config.default_num_special_tokens
    if not 0 < used <= len(parsed.vocab):
        fault = f"its size leaves {used:,} ordinary tokens, and it lists {len(parsed.vocab):,}"
        raise DamagedError(file, fault, ("config", "default_vocab_size"))
    for index, token in enumerate(parsed.vocab[:used]):
        flaw = length_fault(token.token_bytes)
        if token.rank != index:
            flaw = f"has the rank {token.rank}"
        elif index < len(SYMBOLS) and token.token_bytes != bytes([index]):
            flaw = f"is not the byte {index}"
        if flaw:
            raise DamagedError(file, f"token {index} {flaw}", ("vocab", index))
    ranked = [spell(token.token_bytes) for token in parsed.vocab[:used]]
    if (repeat := _first_repeat(ranked)) is not None:
        fault = f"the token {quote(ranked[repeat])} is there twice"
        raise DamagedError(file, fault, ("vocab", repeat))
    return ranked


def _first_repeat(tokens: list[str]) -> int | None:
    first_at: dict[str, int] = {}
    return next(
        (at for at, token in enumerate(tokens) if first_at.setdefault(token, at) != at), None
    )


class Tekken(FolderFile):
    file_names = r"tekken(_\d+)?\.json"
    library = "mistral-common"

    @property
    def table(self) -> TekkenTable:
        def parse() -> TekkenTable:
            return parse_tekken(self.file, self.bundle.json(self.file).data)

        return self.bundle.fact(self.file, TekkenTable, parse)

    def vocabulary(self) -> Vocabulary:
        def read() -> Vocabulary:
            return Vocabulary(self.file, (), [*self.table.specials, *self.table.ranked])

        return self.bundle.fact(self.file, Vocabulary, read)

    def byte_tokens(self) -> tuple[str, ...]:
        return SYMBOLS

    def added_tokens(self) -> list[TokenEntry]:
        return [
            TokenEntry(token, self.file, ("special_tokens", index), index, {"special": True})
            for index, token in enumerate(self.table.specials)
        ]

    def roles(self) -> dict[str, TokenEntry]:
        """Return mistral-common's roles, unless a config for transformers has its own say."""
        if self.bundle.tokenizer_config.exists:
            return {}
        entries = {entry.content: entry for entry in self.added_tokens()}
        return {role: entries[token] for role, token in _ROLES.items() if token in entries}

    def rename_edits(self, names: Mapping[str, str]) -> Iterator[Edit]:
        """Rename special tokens. One that has only its default name must be listed first."""
        specials, listed = self.table.specials, self.values().get("special_tokens") or []
        if ordinary := {old: new for old, new in names.items() if old not in specials}:
            yield from super().rename_edits(ordinary)
        renamed = {specials.index(old): new for old, new in names.items()}
        if max(renamed) < len(listed):
            for index, new in renamed.items():
                yield SetValue(self.file, ("special_tokens", index, "token_str"), new)
            return
        length = max(max(renamed) + 1, len(listed) or len(_DEFAULT_SPECIALS.split()))
        entries = [
            {"rank": index, "token_str": token, "is_control": True}
            | (listed[index] if index < len(listed) else {})
            | {"token_str": renamed.get(index, token)}
            for index, token in enumerate(specials[:length])
        ]
        yield SetValue(self.file, ("special_tokens",), entries)

    def recipe(self) -> Recipe:
        table, ids = self.table, self.vocabulary().ids
        ranked = {token: ids[token] for token in table.ranked}
        roles = {role: token for role, token in _ROLES.items() if token in table.specials}
        return Recipe(
            rank_parts(ranked, ids, table.pattern),
            roles,
            whole=dict.fromkeys(table.specials, True),
            first=roles.get("bos_token"),
        )

    def changes_from(self, old: Self) -> Iterator[Change]:
        if old.bundle.content_id(old.file) == self.bundle.content_id(self.file):
            return
        before, after = (
            {key: value for key, value in side.values().items() if key != "vocab"}
            for side in (old, self)
        )
        yield from value_changes(self.file, (), before, after)
