"""Decide whether tokens can be renamed in a folder, before anything is edited."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tokmend.changes.operations.tables import require_usable_name, vocabularies
from tokmend.core.errors import RefusedError
from tokmend.core.folders import is_sentencepiece
from tokmend.core.text import quote
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.byte_tokens import BYTE_PIECES, SYMBOLS
from tokmend.tokenizer.classes import effective_roles, loaded_class
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_model
from tokmend.tokenizer.formats.vocab_files import text_merges
from tokmend.tokenizer.tokens import config_added_tokens, extra_special_tokens, token_table
from tokmend.tokenizer.vocabulary import Vocabulary

Pair = tuple[str, str]

# Tokens that the code of these classes spells out, so that no file can rename them.
_BUILT_INTO_CLASS = {
    "T5Tokenizer": r"<extra_id_\d+>",
    "WhisperTokenizer": r"<\|(startof(transcript|prev)|translate|transcribe|notimestamps)\|>",
    "MBartTokenizer": r"[a-z]{2}_[A-Z]{2}",
    "MBart50Tokenizer": r"[a-z]{2}_[A-Z]{2}",
    "M2M100Tokenizer": r"__[a-z]{2,3}__",
}


@dataclass(frozen=True)
class Plan:
    # The new name of each token, and its id, by its old name.
    names: dict[str, str]
    ids: dict[str, int]
    # Old names that are only in the vocabulary. Their new names need registering to match text.
    unregistered: frozenset[str]
    # Other tokens that contain an old name.
    longer: frozenset[str]

    def rename_in(self, text: str) -> str:
        """Replace whole tokens only, and all at once, so that swaps work."""
        return self._pattern.sub(lambda match: self.names.get(match[0], match[0]), text)

    def occurrences(self, text: str) -> Iterator[re.Match[str]]:
        return (match for match in self._pattern.finditer(text) if match[0] in self.names)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        def whole(token: str) -> str:
            before, after = (token[end].isalnum() and token.isascii() for end in (0, -1))
            return r"(?<!\w)" * before + re.escape(token) + r"(?!\w)" * after

        tokens = sorted({*self.names, *self.longer}, key=len, reverse=True)
        return re.compile("|".join(map(whole, tokens)))


def require_usable_names(pairs: Sequence[Pair]) -> None:
    """What can be told without the files."""
    if not pairs:
        raise RefusedError("name at least one token and its new name")
    for old, new in pairs:
        require_usable_name(old)
        require_usable_name(new.strip() and new)
        if old == new:
            raise RefusedError(f"the new name of {quote(old)} is the same as the old one")
    for names, fault in zip(zip(*pairs, strict=True), ("renamed", "given"), strict=True):
        name, times = Counter(names).most_common(1)[0]
        if times > 1:
            raise RefusedError(f"{quote(name)} is {fault} twice")


def make_plan(bundle: Bundle, pairs: Sequence[Pair]) -> Plan | None:
    """None if the folder has none of the tokens."""
    names = dict(pairs)
    if not vocabularies(bundle) and not any(
        e.content in names for e in config_added_tokens(bundle)
    ):
        return None
    table = token_table(bundle)
    ids = {old: found for old in names if (found := table.id_of(old)) is not None}
    if not ids:
        return None
    if absent := [old for old in names if old not in ids]:
        raise RefusedError(f"there is no token {quote(absent[0])}")
    _require_free(bundle, [new for new in names.values() if new not in names])
    if reason := next(_ties(bundle, names), None):
        raise RefusedError(reason)
    registered = {*table.added, *effective_roles(bundle).values()}
    registered.update(entry.content for entry in extra_special_tokens(bundle))
    longer = (t for t in (*registered, *names.values()) if any(old in t for old in names))
    return Plan(names, ids, frozenset(names.keys() - registered), frozenset(longer))


def _require_free(bundle: Bundle, names: Iterable[str]) -> None:
    table, tables = token_table(bundle), vocabularies(bundle)
    for name in names:
        if (taken := table.id_of(name)) is not None:
            raise RefusedError(f"the name {quote(name)} is taken, by id {taken}")
        if other := next((table for table in tables if name in table.ids), None):
            raise RefusedError(f"the name {quote(name)} is taken in {other.file}")
        if name in table.appended or name in effective_roles(bundle).values():
            raise RefusedError(f"the name {quote(name)} is taken: transformers adds it on loading")


def _ties(bundle: Bundle, names: dict[str, str]) -> Iterator[str]:
    """Reasons why a token's name is more than a label."""
    found = loaded_class(bundle)
    built_in = _BUILT_INTO_CLASS.get(found.name) if found else None
    for old in names:
        if found and built_in and re.fullmatch(built_in, old):
            yield f"the code of {found.name} looks {quote(old)} up by that name"
    prefix = bundle.tokenizer.get("model", "continuing_subword_prefix") or ""
    for file, left, right in _merges(bundle, names):
        for token in (left, right, left + right.removeprefix(prefix)):
            if token in names:
                merge = quote(f"{left} {right}")
                yield f"merges use {quote(token)} ({merge} in {file}), so ordinary text needs it"
    is_byte_level = SYMBOLS[ord(" ")] in token_table(bundle).base.ids
    for old in names:
        if old in BYTE_PIECES or (is_byte_level and old in SYMBOLS):
            yield f"{quote(old)} stands for a byte, and is looked up by that name"


def _merges(bundle: Bundle, tokens: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Each as its file and its two parts. Of a sentencepiece model, those that make the tokens."""
    own = main_format(bundle).merges() if main_format(bundle).standalone else None
    for merges in filter(None, (own, text_merges(bundle))):
        yield from ((merges.file, *pair) for pair in merges.pairs())
    for table in vocabularies(bundle):
        if is_sentencepiece(table.file):
            yield from ((table.file, *parts) for parts in _implied_merges(bundle, table, tokens))


def _implied_merges(bundle: Bundle, table: Vocabulary, tokens: Iterable[str]) -> Iterator[Pair]:
    """A sentencepiece BPE model joins any two ordinary pieces that spell a third."""
    model = sentencepiece_model(bundle, table.file)
    if model is None or model.trainer_spec.model_type != model.trainer_spec.BPE:
        return

    def is_ordinary(token: str) -> bool:
        return token in table.ids and (p := model.pieces[table.ids[token]]).type == p.NORMAL

    for token in filter(is_ordinary, tokens):
        splits = ((token[:at], token[at:]) for at in range(1, len(token)))
        yield from (parts for parts in splits if all(map(is_ordinary, parts)))
