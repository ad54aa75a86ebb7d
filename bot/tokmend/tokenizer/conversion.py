"""Build a tokenizer.json from a vocabulary file or a sentencepiece model, without a loader."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import (
    TOKENIZER,
    TOKENIZER_CONFIG,
    VOCAB_TXT,
    is_sentencepiece,
    unprefixed,
)
from tokmend.jsonedit.edits import Edit, SetValue, WriteFile
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.casing import inferred_casing
from tokmend.tokenizer.classes import (
    CLASS_KEY,
    GENERIC,
    class_name,
    default_roles,
    effective_roles,
    resolved_class,
)
from tokmend.tokenizer.declaring import PLAIN_INPUTS
from tokmend.tokenizer.entries import added_token
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_model
from tokmend.tokenizer.framing import Framing, Token, framing_template
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.piece_conversion import piece_parts, piece_roles, whole_pieces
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
USUAL_ROLES = {
    **{token: role for role, token in BERT_ROLES.items()},
    "<unk>": "unk_token",
    "<pad>": "pad_token",
    "<s>": "bos_token",
    "</s>": "eos_token",
    "<|endoftext|>": "eos_token",
}

_BERT_LIKE = re.compile(r"(Bert|DistilBert|Electra|ConvBert|MobileBert|SqueezeBert)Tokenizer")


@dataclass(frozen=True)
class Conversion:
    # The files that it makes, as a noun phrase.
    what: str
    edits: Callable[[], list[Edit]]


def conversion(bundle: Bundle) -> Conversion | None:
    """For a folder without a tokenizer.json; None if its class does what is not known here."""
    main, found = main_format(bundle), resolved_class(bundle, 4)
    if main.standalone or has_remote_tokenizer(bundle) or not main.vocabulary():
        return None
    if found and found.name != GENERIC:
        return _as_class_builds(bundle, found.name)
    if class_name(bundle) and not found:
        return None
    if is_sentencepiece(main.file):
        return from_pieces(bundle)
    if unprefixed(main.file) == VOCAB_TXT:
        return _from_bare_lines(bundle)
    return _from_bare_merges(bundle) if main.byte_tokens() else None


def with_tokenizer_json(bundle: Bundle) -> Bundle | None:
    """A folder without a tokenizer.json, with the one that a fix would write, if there is one."""
    with suppress(UnreadableError, StepError, RefusedError):
        if found := conversion(bundle):
            return apply_edits(bundle, found.edits())
    return None


def from_pieces(bundle: Bundle) -> Conversion | None:
    """With the ids of sentencepiece itself, under the generic class."""
    name = main_format(bundle).file
    model = sentencepiece_model(bundle, name)
    if model is None or not (parts := piece_parts(model)):
        return None
    roles, config = piece_roles(model) | _named_roles(bundle), bundle.tokenizer_config

    def added(role: str) -> tuple[Token, ...]:
        token = roles.get(f"{role}_token") if config.get(f"add_{role}_token") is True else None
        return ((token, token_table(bundle).id_of(token) or 0),) if token else ()

    if added("bos") or added("eos"):
        parts["post_processor"] = Framing(added("bos"), added("eos")).template()
    return _if_complete(
        bundle,
        roles,
        f"{TOKENIZER} and {TOKENIZER_CONFIG} with the ids of {name}",
        lambda: _document(bundle, roles, whole=whole_pieces(model), **parts),
        {CLASS_KEY: GENERIC, **roles, "model_input_names": list(PLAIN_INPUTS)},
    )


def _named_roles(bundle: Bundle) -> dict[str, str]:
    return {role: entry.content for role, entry in role_tokens(bundle).items()}


def _from_bare_merges(bundle: Bundle) -> Conversion | None:
    """Which tokens frame a text is not known, so none do."""
    table = token_table(bundle)
    usual = {role: token for token, role in USUAL_ROLES.items() if table.id_of(token) is not None}
    roles = _named_roles(bundle) or usual
    return _if_complete(
        bundle,
        roles,
        f"{TOKENIZER} and {TOKENIZER_CONFIG} for a byte-level BPE tokenizer",
        partial(byte_level_tokenizer, bundle, framed=False, roles=roles),
        {CLASS_KEY: GENERIC, **roles, "model_input_names": list(PLAIN_INPUTS)},
    )


def _from_bare_lines(bundle: Bundle) -> Conversion | None:
    table = token_table(bundle)
    roles = BERT_ROLES | _named_roles(bundle)
    is_bert = str(bundle.config.get("architectures", 0)).startswith("Bert")
    if not (is_bert or any(token.startswith("##") for token in table.base.ids)):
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
    main = main_format(bundle)
    if _BERT_LIKE.fullmatch(name) and unprefixed(main.file) == VOCAB_TXT:
        build = partial(wordpiece_tokenizer, bundle, roles, _bert_options(bundle))
        needed = {"unk_token", "cls_token", "sep_token"}
    elif name in ("GPT2Tokenizer", "RobertaTokenizer", "BartTokenizer") and main.merges():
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

    def edits() -> list[Edit]:
        # A class looks for its files under their plain names.
        prefixed = (name for name in bundle.names() if unprefixed(name) != name)
        stem = table.base.file.removesuffix(unprefixed(table.base.file))
        own = [name for name in prefixed if name == stem + unprefixed(name)]
        copies = [WriteFile(unprefixed(name), bundle.content(name)) for name in own]
        return [WriteFile(TOKENIZER, build()), *copies, *fill_settings(bundle, settings)]

    return Conversion(what, edits)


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


def byte_level_tokenizer(
    bundle: Bundle, *, framed: bool, roles: dict[str, str] | None = None
) -> bytes:
    """That of GPT-2 or, framed by two tokens, of RoBERTa and BART."""
    table, roles = token_table(bundle), roles or effective_roles(bundle)
    prefix_space = bool(bundle.tokenizer_config.get("add_prefix_space"))
    byte_level = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    post_processor = byte_level | {"trim_offsets": False}
    if framed:
        ends = {key: [t := roles[f"{key}_token"], table.id_of(t)] for key in ("sep", "cls")}
        post_processor = byte_level | ends | {"type": "RobertaProcessing"}
        post_processor["add_prefix_space"] = prefix_space
    merges = main_format(bundle).merges()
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


def json_file(document: dict[str, Any]) -> bytes:
    return (json.dumps(document, ensure_ascii=False, indent=2) + "\n").encode()


def _document(
    bundle: Bundle,
    roles: dict[str, str],
    stripping: str | None = None,
    whole: dict[str, bool] | None = None,
    **parts: Any,
) -> bytes:
    """`whole` has further tokens to match whole, and says whether each is special."""
    table, extras = token_table(bundle), extra_special_tokens(bundle)
    special = dict.fromkeys(table.added, False) | (whole or {})
    special |= dict.fromkeys((*roles.values(), *(entry.content for entry in extras)), True)
    described = [*role_tokens(bundle).values(), *extras, *config_added_tokens(bundle)]
    flags = {stripping: {"lstrip": True}} | {e.content: e.flags for e in described if e.flags}
    # Sentencepiece's normalizer would put its mark for a space in front of the token too.
    unnormalized = {token: {"normalized": False} for token in whole or ()}
    added = [
        added_token(t, table.id_of(t), flags.get(t) or unnormalized.get(t), special=special[t])
        for t in sorted(special, key=lambda token: table.id_of(token) or 0)
    ]
    head = {"version": "1.0", "truncation": None, "padding": None, "added_tokens": added}
    return json_file(head | parts)
