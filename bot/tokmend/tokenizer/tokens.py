"""Added tokens and role tokens, across the files that declare them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokmend.core.folders import ADDED_TOKENS, TOKENIZER_CONFIG, in_unread_format, is_sentencepiece
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.tokenizer.bundle import Bundle, JsonFile, UnreadableError, derived
from tokmend.tokenizer.class_files import renumbers
from tokmend.tokenizer.entries import TokenEntry, token_entry
from tokmend.tokenizer.formats import base_vocabulary, main_format
from tokmend.tokenizer.formats.wrong_formats import wrong_format
from tokmend.tokenizer.vocabulary import Vocabulary

ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
# Servers look for these in decoded text. Mistral's markers are read by id, so they are not here.
PARSED_MARKERS = frozenset({"<think>", "</think>", "<tool_call>", "</tool_call>"})


def pipeline_added_tokens(bundle: Bundle) -> list[TokenEntry]:
    """Return the added tokens of a main file that says how to encode, in its order."""
    main = main_format(bundle)
    return main.added_tokens() if main.standalone else []


def assigned_ids(bundle: Bundle) -> dict[str, int]:
    """The id that loading gives each of those tokens, whatever it declares."""
    main = main_format(bundle)
    if not main.standalone or not (vocabulary := main.vocabulary()):
        return {}

    def assign() -> dict[str, int]:
        assigned: dict[str, int] = {}
        next_id = vocabulary.count
        for entry in main.added_tokens():
            if not entry.content or entry.content in assigned:
                continue
            assigned[entry.content] = vocabulary.ids.get(entry.content, next_id)
            next_id += entry.content not in vocabulary.ids
        return assigned

    return bundle.fact(main.file, assigned_ids, assign)


@derived
def config_added_tokens(bundle: Bundle) -> list[TokenEntry]:
    """`added_tokens_decoder` of tokenizer_config.json."""
    table = bundle.tokenizer_config.get("added_tokens_decoder")
    entries = (
        token_entry(value, TOKENIZER_CONFIG, ("added_tokens_decoder", key), int(key))
        for key, value in (table.items() if isinstance(table, dict) else ())
        if key.isdecimal() and len(key) < 20
    )
    return [entry for entry in entries if entry]


@derived
def legacy_added_tokens(bundle: Bundle) -> list[TokenEntry]:
    """The entries of added_tokens.json."""
    table = bundle.added_tokens.data
    return [TokenEntry(text, ADDED_TOKENS, (text,), i) for text, i in table.items() if is_id(i)]


@derived
def declared_tokens(bundle: Bundle) -> list[TokenEntry]:
    """The entries of the one of those two tables that transformers reads, by id."""
    has_table = bundle.tokenizer_config.has("added_tokens_decoder")
    entries = config_added_tokens(bundle) if has_table else legacy_added_tokens(bundle)
    return sorted(entries, key=lambda entry: entry.id or 0)


def roles_in(file: JsonFile) -> dict[str, TokenEntry]:
    """The role tokens that one file names, by key such as `eos_token`."""
    entries = {role: token_entry(file.get(role), file.name, (role,)) for role in ROLES}
    return {role: entry for role, entry in entries.items() if entry}


def special_token_files(bundle: Bundle) -> list[JsonFile]:
    """Those in which transformers looks for special tokens."""
    config = bundle.tokenizer_config
    return [config] if config.has("added_tokens_decoder") else [config, bundle.special_tokens_map]


@derived
def role_tokens(bundle: Bundle) -> dict[str, TokenEntry]:
    """The role tokens that transformers takes from the files, without its classes' defaults."""
    named = (roles_in(file).items() for file in special_token_files(bundle))
    return {role: entry for roles in named for role, entry in roles} | main_format(bundle).roles()


@derived
def extra_special_tokens(bundle: Bundle) -> list[TokenEntry]:
    """Special tokens without a standard role, from the files that transformers reads them in."""
    return [entry for file in special_token_files(bundle) for entry in extra_tokens_in(file)]


def extra_tokens_in(file: JsonFile) -> Iterator[TokenEntry]:
    for key in ("additional_special_tokens", "extra_special_tokens"):
        listed = file.get(key)
        places: Any = listed.items() if isinstance(listed, dict) else ()
        for place, value in enumerate(listed) if isinstance(listed, list) else places:
            if entry := token_entry(value, file.name, (key, place)):
                yield entry


@dataclass(frozen=True)
class TokenTable:
    """Tokens and ids once transformers has loaded the folder."""

    base: Vocabulary
    # Added tokens, whether or not the base vocabulary has them too.
    added: dict[str, int]
    # Role and extra special tokens that no file gives an id, so that loading makes one up.
    appended: dict[str, int]

    def id_of(self, token: str) -> int | None:
        """None for a token that only gets an id by being appended."""
        return self.added.get(token, self.base.ids.get(token))

    def all_ids(self) -> dict[str, int]:
        """With the appended tokens."""
        return self.base.ids | self.added | self.appended

    def token_of(self, token_id: int) -> str | None:
        if token_id in self.added_by_id:
            return self.added_by_id[token_id]
        if self.base.listed is not None:
            return self.base.listed[token_id] if 0 <= token_id < self.base.count else None
        return self.base.tokens.get(token_id)

    @cached_property
    def added_by_id(self) -> dict[int, str]:
        return {token_id: token for token, token_id in self.added.items()}

    @cached_property
    def max_id(self) -> int:
        """Without the appended tokens."""
        return max(self.base.max_id, *self.added.values(), -1)

    @cached_property
    def size(self) -> int:
        """Without the appended tokens."""
        return len(self.base.ids) + sum(token not in self.base.ids for token in self.added)


@derived
def token_table(bundle: Bundle) -> TokenTable:
    """Without tokenizer.json, a class may shift or extend a sentencepiece model's ids."""
    base = base_vocabulary(bundle)
    if base is None:
        name = unread_file(bundle)
        raise UnreadableError(
            in_unread_format(name) if name else "there is no vocabulary that tokmend can read"
        )
    main, added = main_format(bundle), dict(assigned_ids(bundle))
    if not main.standalone:
        added = {entry.content: entry.id or 0 for entry in main.added_tokens()}
    next_id = base.count + sum(token not in base.ids for token in added)
    for entry in declared_tokens(bundle):
        if entry.content in added or entry.content in base.ids:
            added.setdefault(entry.content, base.ids.get(entry.content, 0))
        else:
            counted_on = main.standalone or (main.read_by_class and renumbers(bundle, base.file))
            added[entry.content] = next_id if counted_on else entry.id or 0
            next_id = max(next_id, added[entry.content] + 1)
    named = [*role_tokens(bundle).values(), *extra_special_tokens(bundle)]
    missing = (e.content for e in named if e.content not in added and e.content not in base.ids)
    appended = {token: next_id + n for n, token in enumerate(dict.fromkeys(filter(None, missing)))}
    return TokenTable(base, added, appended)


def place_of(bundle: Bundle, token: str) -> tuple[str, JsonPath]:
    """The entry that gives a token its id."""
    base = token_table(bundle).base
    if token in base.ids:
        return base.file, base.path_of(token)
    for entry in (*pipeline_added_tokens(bundle), *config_added_tokens(bundle)):
        if entry.content == token:
            return entry.file, entry.path
    return bundle.added_tokens.name, (token,)


def unread_file(bundle: Bundle) -> str:
    """The file that holds the vocabulary if that is in a format which is not read; else empty."""
    if (main := main_format(bundle)).file:
        return (
            main.file
            if is_sentencepiece(main.file)
            and not main.vocabulary()
            and not wrong_format(bundle, main.file)
            else ""
        )
    return bundle.unread_format
