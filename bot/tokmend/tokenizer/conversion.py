"""Build the tokenizer.json that transformers would build from a vocabulary file."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import MERGES_TXT, TOKENIZER, TOKENIZER_CONFIG, VOCAB_JSON, VOCAB_TXT
from tokmend.jsonedit.edits import Edit, SetValue, WriteFile
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.casing import inferred_casing
from tokmend.tokenizer.classes import (
    class_name,
    config_text,
    default_roles,
    effective_roles,
    resolved_class,
)
from tokmend.tokenizer.formats.vocab_files import text_merges
from tokmend.tokenizer.framing import framing_template
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.tokens import (
    config_added_tokens,
    extra_special_tokens,
    role_tokens,
    token_table,
)

BERT_ROLES = {
    "unk_token": "[UNK]",
    "cls_token": "[CLS]",
    "sep_token": "[SEP]",
    "pad_token": "[PAD]",
    "mask_token": "[MASK]",
}

_BERT_LIKE = re.compile(r"(Bert|DistilBert|Electra|ConvBert|MobileBert|SqueezeBert)Tokenizer")
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


@dataclass(frozen=True)
class Conversion:
    # The files that it makes, as a noun phrase.
    what: str
    edits: Callable[[], list[Edit]]


def conversion(bundle: Bundle) -> Conversion | None:
    """For a folder without a tokenizer.json; None if its class does what is not known here."""
    if found := resolved_class(bundle, 4):
        return _as_class_builds(bundle, found.name)
    named = class_name(bundle) or config_text(bundle, "model_type") or has_remote_tokenizer(bundle)
    return _from_bare_vocabulary(bundle) if bundle.has(VOCAB_TXT) and not named else None


def with_tokenizer_json(bundle: Bundle) -> Bundle | None:
    """A folder without a tokenizer.json, with the one that a fix would write, if there is one."""
    with suppress(UnreadableError, StepError, RefusedError):
        if found := conversion(bundle):
            return apply_edits(bundle, found.edits())
    return None


def _from_bare_vocabulary(bundle: Bundle) -> Conversion | None:
    table = token_table(bundle)
    roles = BERT_ROLES | {role: entry.content for role, entry in role_tokens(bundle).items()}
    if not any(token.startswith("##") for token in table.base.ids):
        return None
    # BertTokenizer would append a role token that the vocabulary lacks, unless it is null.
    absent = {
        role: None for role in ("pad_token", "mask_token") if table.id_of(roles[role]) is None
    }
    roles = {role: token for role, token in roles.items() if role not in absent}
    options = inferred_casing(bundle) | _bert_options(bundle)
    if "do_lower_case" not in options:
        return None
    settings = {"tokenizer_class": "BertTokenizer", **options, **roles, **absent}
    casing = "lower-cased" if options["do_lower_case"] else "cased"
    what = f"{TOKENIZER} and {TOKENIZER_CONFIG} for a {casing} BERT tokenizer"
    return _if_complete(
        bundle, roles, what, partial(wordpiece_tokenizer, bundle, roles, options), settings
    )


def _as_class_builds(bundle: Bundle, name: str) -> Conversion | None:
    roles, framed = effective_roles(bundle), name != "GPT2Tokenizer"
    if _BERT_LIKE.fullmatch(name) and bundle.has(VOCAB_TXT) and not bundle.has(VOCAB_JSON):
        build = partial(wordpiece_tokenizer, bundle, roles, _bert_options(bundle))
        needed = {"unk_token", "cls_token", "sep_token"}
    elif name in ("GPT2Tokenizer", "RobertaTokenizer", "BartTokenizer") and bundle.has(MERGES_TXT):
        build = partial(byte_level_tokenizer, bundle, framed=framed)
        needed = {"cls_token", "sep_token"} if framed else set()
    else:
        return None
    # These make the slow tokenizer behave in ways that the generated file would not.
    unusual = ("add_bos_token", "add_eos_token", "never_split")
    config = bundle.tokenizer_config
    if any(map(config.get, unusual)) or config.get("do_basic_tokenize") is False:
        return None
    what = f"{TOKENIZER} as {name} builds it"
    return _if_complete(bundle, roles, what, build, {}) if needed <= roles.keys() else None


def _bert_options(bundle: Bundle) -> dict[str, Any]:
    config, keys = (
        bundle.tokenizer_config,
        ("do_lower_case", "strip_accents", "tokenize_chinese_chars"),
    )
    return {key: config.get(key) for key in keys if isinstance(config.get(key), bool)}


def _if_complete(
    bundle: Bundle,
    roles: dict[str, str],
    what: str,
    build: Callable[[], bytes],
    settings: dict[str, Any],
) -> Conversion | None:
    table = token_table(bundle)
    incomplete = table.appended or any(table.id_of(token) is None for token in roles.values())
    if incomplete or len(table.base.ids) < table.base.count:
        return None
    return Conversion(
        what, lambda: [WriteFile(TOKENIZER, build()), *fill_settings(bundle, settings)]
    )


def fill_settings(bundle: Bundle, settings: dict[str, Any]) -> Iterator[Edit]:
    """Set the keys that tokenizer_config.json leaves empty."""
    for key, value in settings.items():
        if not bundle.tokenizer_config.get(key):
            yield SetValue(TOKENIZER_CONFIG, (key,), value)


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
    merges = text_merges(bundle)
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
            "merges": list(map(" ".join, merges.pairs() if merges else ())),
        },
    )


def _document(
    bundle: Bundle, roles: dict[str, str], stripping: str | None = None, **parts: Any
) -> bytes:
    added = list(_added_tokens(bundle, roles, stripping))
    head = {"version": "1.0", "truncation": None, "padding": None, "added_tokens": added}
    return (json.dumps(head | parts, ensure_ascii=False, indent=2) + "\n").encode()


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
