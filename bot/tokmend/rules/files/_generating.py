"""Build the tokenizer.json that transformers would build from a vocabulary file."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import MERGES_TXT
from tokmend.core.text import counted, quote
from tokmend.rules._casing import is_cased
from tokmend.rules.pipeline._framing import framing_template
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import default_roles, effective_roles
from tokmend.tokenizer.pipeline import pipeline
from tokmend.tokenizer.probes import spread
from tokmend.tokenizer.tokens import (
    config_added_tokens,
    extra_special_tokens,
    role_tokens,
    token_table,
)
from tokmend.tokenizer.vocabulary import text_lines

BERT_ROLES = {
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "pad_token": "[PAD]",
    "mask_token": "[MASK]",
}

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_ACCENTED = re.compile("[àáâãäåçèéêëìíîïñòóôõöùúûü]")


def inferred_casing(bundle: Bundle) -> dict[str, bool]:
    """Training lower-cases and strips accents before it counts, so the tokens show both."""
    if (cased := is_cased(bundle)) is not False:
        return {"do_lower_case": False} if cased else {}
    accented = any(map(_ACCENTED.search, token_table(bundle).base.ids))
    return {"do_lower_case": True} | ({"strip_accents": False} if accented else {})


def wordpiece_tokenizer(bundle: Bundle, roles: dict[str, str], options: dict[str, Any]) -> bytes:
    table = token_table(bundle)
    first, last = ((roles[key], table.id_of(roles[key]) or 0) for key in ("cls_token", "sep_token"))
    return _document(
        bundle,
        roles,
        normalizer={
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": bool(options.get("tokenize_chinese_chars", True)),
            "strip_accents": options.get("strip_accents"),
            "lowercase": bool(options.get("do_lower_case", True)),
        },
        pre_tokenizer={"type": "BertPreTokenizer"},
        post_processor=framing_template(first, last, bert=True),
        decoder={"type": "WordPiece", "prefix": "##", "cleanup": True},
        model={
            "type": "WordPiece",
            "unk_token": roles["unk_token"],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": table.base.ids,
        },
    )


def byte_level_tokenizer(bundle: Bundle, *, framed: bool) -> bytes:
    """That of GPT-2 or, framed by two tokens, of RoBERTa and BART."""
    table, roles = token_table(bundle), effective_roles(bundle)
    prefix_space = bool(bundle.tokenizer_config.get("add_prefix_space"))
    byte_level = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    post_processor = byte_level | {"trim_offsets": False}
    if framed:
        ends = {key: [t := roles[f"{key}_token"], table.id_of(t)] for key in ("sep", "cls")}
        post_processor = byte_level | ends | {"type": "RobertaProcessing"}
        post_processor["add_prefix_space"] = prefix_space
    lines = text_lines(bundle, MERGES_TXT)
    return _document(
        bundle,
        roles,
        # RoBERTa's mask stands for a word together with the space before it.
        stripping=default_roles(bundle).get("mask_token") if framed else None,
        normalizer=None,
        pre_tokenizer=byte_level | {"add_prefix_space": prefix_space},
        post_processor=post_processor,
        decoder=byte_level,
        model={
            "type": "BPE",
            "continuing_subword_prefix": "",
            "end_of_word_suffix": "",
            "vocab": table.base.ids,
            # Every release of tokenizers reads strings, and byte-level parts hold no spaces.
            "merges": [line for line in lines if line and "#version" not in line[:9]],
        },
    )


def _document(
    bundle: Bundle, roles: dict[str, str], stripping: str | None = None, **parts: Any
) -> bytes:
    added = list(_added_tokens(bundle, roles, stripping))
    head = {"version": "1.0", "truncation": None, "padding": None, "added_tokens": added}
    return json_file(head | parts)


def _added_tokens(
    bundle: Bundle, roles: dict[str, str], stripping: str | None
) -> Iterator[dict[str, Any]]:
    table = token_table(bundle)
    extras = extra_special_tokens(bundle)
    special = {*roles.values(), *(entry.content for entry in extras)}
    described = [*role_tokens(bundle).values(), *extras, *config_added_tokens(bundle)]
    flags = {entry.content: entry.flags for entry in described if entry.flags}
    ids = {token: table.id_of(token) for token in (*special, *table.added)}
    for token in sorted(ids, key=lambda token: ids[token] or 0):
        is_special = token in special
        usual = (False, token == stripping, False, not is_special, is_special)
        given = flags.get(token) or {}
        chosen = {key: bool(given.get(key, each)) for key, each in zip(_FLAGS, usual, strict=True)}
        yield {"id": ids[token], "content": token, **chosen}


def json_file(document: dict[str, Any]) -> bytes:
    return (json.dumps(document, ensure_ascii=False, indent=2) + "\n").encode()


def prove_parity(before: Bundle, after: Bundle) -> Iterator[str]:
    table, loaded = token_table(before), pipeline(after)
    assert loaded
    expected = table.base.ids | table.added
    if loaded.native.get_vocab() != expected:
        raise RefusedError(f"the result would not have the ids of {table.base.file}")
    for token in spread(list(table.added), 50):
        if loaded.encode(token, special=False) != (table.added[token],):
            raise RefusedError(f"{quote(token)} would not encode to its id")
    yield f"All {counted(len(expected), 'token')} have the same ids as in {table.base.file}."
