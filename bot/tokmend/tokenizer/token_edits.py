"""The edits that add, mark or remove tokens in every file that lists them."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import ADDED_TOKENS, TOKENIZER, VOCAB_JSON, VOCAB_TXT, is_sentencepiece
from tokmend.core.text import quote
from tokmend.jsonedit.edits import AppendItem, Edit, RemoveValue, SetValue, Splice
from tokmend.tokenizer.bundle import Bundle, JsonFile
from tokmend.tokenizer.class_files import renumbers
from tokmend.tokenizer.formats import formats_in
from tokmend.tokenizer.tokens import (
    config_added_tokens,
    extra_special_tokens,
    extra_tokens_in,
    legacy_added_tokens,
    pipeline_added_tokens,
    token_table,
)

SPECIAL = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {
    "special": True
}

_RESERVED = re.compile(r"reserved|unused|placeholder|madeupword", re.I)
_MARKER = re.compile(r"[<\[].*[>\]]")


def is_marker(token: str) -> bool:
    """Whether a token is in brackets, as those are that stand for no ordinary text."""
    return _MARKER.fullmatch(token) is not None


def is_reserved(token: str) -> bool:
    """Whether a token only holds an id free for later use, as `<unused12>` does."""
    return is_marker(token) and _RESERVED.search(token) is not None


def addition_edits(
    bundle: Bundle, ids: Mapping[str, int], flags: Mapping[str, bool] = SPECIAL
) -> Iterator[Edit]:
    """List tokens as added ones, so that text matches them whole. The vocabulary may have them."""
    if not ids:
        return
    table, config = token_table(bundle), bundle.tokenizer_config
    if bundle.has(TOKENIZER):
        entries = [{"id": i, "content": token, **flags} for token, i in ids.items()]
        yield from _extend(bundle.tokenizer, "added_tokens", entries)
    outside = {token: i for token, i in ids.items() if table.base.tokens.get(i) is None}
    has_table = isinstance(config.get("added_tokens_decoder"), dict)
    # A list of special tokens would replace the class's own, such as T5's sentinels.
    is_extended = is_sentencepiece(table.base.file) and not renumbers(bundle, table.base.file)
    unlisted = is_extended and not extra_special_tokens(bundle)
    if unlisted and not (has_table or bundle.has(ADDED_TOKENS) or bundle.special_tokens_map.exists):
        described = {str(i): {"content": token, **flags} for token, i in outside.items()}
        if described:
            yield SetValue(config.name, ("added_tokens_decoder",), described)
            return
    if bundle.has(ADDED_TOKENS) or not (has_table or bundle.has(TOKENIZER)):
        yield from (SetValue(ADDED_TOKENS, (token,), i) for token, i in outside.items())
    # A class may shift a sentencepiece model's ids, and then the id to write is not known.
    known = outside if is_sentencepiece(table.base.file) else ids
    for token, token_id in known.items() if has_table else ():
        entry = {"content": token, **flags}
        yield SetValue(config.name, ("added_tokens_decoder", str(token_id)), entry)
    is_read = config.exists or bundle.config.exists or table.base.file in (VOCAB_TXT, VOCAB_JSON)
    if flags["special"] and is_read and not (unlisted and has_table and outside):
        # Without this, a lower-casing slow tokenizer changes the name before it looks for it.
        saved_by_5 = isinstance(config.get("extra_special_tokens"), list)
        key = "extra_special_tokens" if saved_by_5 else "additional_special_tokens"
        # A new list hides that of special_tokens_map.json from transformers 5.
        is_first = not config.has(key) and not has_table
        hidden = extra_tokens_in(bundle.special_tokens_map) if is_first else ()
        kept = [entry.content for entry in hidden if entry.path[0] == key]
        yield from _extend(config, key, list(dict.fromkeys([*kept, *ids])))
        if bundle.special_tokens_map.has(key):
            yield from _extend(bundle.special_tokens_map, key, list(ids))


def _extend(file: JsonFile, key: str, items: list[Any]) -> Iterator[Edit]:
    if isinstance(listed := file.get(key), list):
        yield from (AppendItem(file.name, (key,), item) for item in items if item not in listed)
    else:
        yield SetValue(file.name, (key,), items)


def special_edits(bundle: Bundle, token: str) -> Iterator[Edit]:
    """Make a token of the vocabulary, or an added one, a special token."""
    table = token_table(bundle)
    if token not in table.added:
        yield from addition_edits(bundle, {token: table.base.ids[token]})
    for entry in (*pipeline_added_tokens(bundle), *config_added_tokens(bundle)):
        if entry.content == token and entry.flags and not entry.flag("special"):
            yield SetValue(entry.file, (*entry.path, "special"), True)


def removal_edits(bundle: Bundle, tokens: Collection[str]) -> Iterator[Edit]:
    """Take tokens out of every list and table. Roles and templates are left to the caller."""
    entries = [
        *pipeline_added_tokens(bundle),
        *config_added_tokens(bundle),
        *legacy_added_tokens(bundle),
        *extra_tokens_in(bundle.tokenizer_config),
        *extra_tokens_in(bundle.special_tokens_map),
    ]
    yield from (RemoveValue(entry.file, entry.path) for entry in entries if entry.content in tokens)
    for table in filter(None, (held.vocabulary() for held in formats_in(bundle))):
        for token in filter(table.ids.__contains__, tokens):
            if table.file == VOCAB_TXT:
                lines = bundle.content(VOCAB_TXT).split(b"\n")
                start = sum(len(line) + 1 for line in lines[: table.ids[token]])
                yield Splice(VOCAB_TXT, start, start + len(lines[table.ids[token]]) + 1, b"")
            elif table.file.endswith(".json") and table.path_of(token):
                yield RemoveValue(table.file, table.path_of(token))
            else:
                raise RefusedError(f"{quote(token)} is part of the model in {table.file}")
