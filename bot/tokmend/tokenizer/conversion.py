"""Build a tokenizer.json from a vocabulary in another format."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec

from tokmend.core.errors import RefusedError
from tokmend.core.folders import (
    TOKENIZER,
    TOKENIZER_CONFIG,
    unprefixed,
)
from tokmend.core.loaders import Runtime
from tokmend.jsonedit.edits import Edit, SetValue, WriteFile
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.casing import inferred_casing
from tokmend.tokenizer.class_recipes import byte_level_recipe, wordpiece_recipe
from tokmend.tokenizer.classes import (
    CLASS_KEY,
    GENERIC,
    class_name,
    effective_roles,
    resolved_class,
)
from tokmend.tokenizer.declaring import PLAIN_INPUTS
from tokmend.tokenizer.entries import added_token
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.recipe import Json, Recipe
from tokmend.tokenizer.formats.vocab_files import VocabJson, VocabTxt
from tokmend.tokenizer.framing import Framing, Token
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
    """A plan to write a folder's tokenizer.json."""

    bundle: Bundle
    # The files that it makes, as a noun phrase.
    what: str
    document: Callable[[], Json]
    # Keys for tokenizer_config.json, where that leaves them empty.
    settings: Json = field(default_factory=dict)
    # The real loader from which the document comes, if tokmend does not build it.
    built_by: Runtime | None = None

    @property
    def reveals(self) -> tuple[str, ...]:
        """The rules that may report on the new file what its loader has done all along."""
        return ("normalized-special-token",) if self.built_by else ()

    def edits(self) -> list[Edit]:
        bundle, source = self.bundle, main_format(self.bundle).file
        document = self.document()
        # With `indent`, the json module is ten times as slow.
        compact = json.dumps(document, ensure_ascii=False).encode()
        edits: list[Edit] = [WriteFile(TOKENIZER, msgspec.json.format(compact) + b"\n")]
        # A class looks for its files under their plain names.
        prefix = source.removesuffix(unprefixed(source))
        for name in bundle.names() if prefix else ():
            if name == prefix + unprefixed(name):
                edits.append(WriteFile(unprefixed(name), bundle.content(name)))
        return [*edits, *fill_settings(bundle, self.settings), *_flag_edits(bundle, document)]


def conversion(bundle: Bundle) -> Conversion | None:
    """Plan a tokenizer.json without a real loader. Return None if only the class knows how."""
    main, found = main_format(bundle), resolved_class(bundle, 4)
    if main.standalone or not main.vocabulary():
        return None
    if not main.read_by_class:
        return from_own_recipe(bundle)
    if has_remote_tokenizer(bundle):
        return None
    if found and found.name != GENERIC:
        return _as_class_builds(bundle, found.name)
    if class_name(bundle) and not found:
        return None
    if isinstance(main, VocabTxt):
        return _from_bare_lines(bundle)
    if isinstance(main, VocabJson):
        return _from_bare_merges(bundle) if main.byte_tokens() else None
    return from_own_recipe(bundle)


def with_tokenizer_json(bundle: Bundle) -> Bundle | None:
    """Return the folder with the tokenizer.json that a fix would write, if there is one."""
    with suppress(UnreadableError, StepError, RefusedError):
        if planned := conversion(bundle):
            return apply_edits(bundle, planned.edits())
    return None


def from_own_recipe(bundle: Bundle) -> Conversion | None:
    """Plan a file with the ids of the main file's own library, under the generic class."""
    main, config = main_format(bundle), bundle.tokenizer_config
    if not (recipe := main.recipe()):
        return None
    roles = recipe.roles | _named_roles(bundle)

    def around(role: str, default: str | None) -> tuple[Token, ...]:
        flag = config.get(f"add_{role}_token")
        token = roles.get(f"{role}_token") if flag is True else default if flag is None else None
        return ((token, token_table(bundle).id_of(token) or 0),) if token else ()

    framing = Framing(around("bos", recipe.first), around("eos", recipe.last))
    framed = {"post_processor": framing.template()} if framing.before or framing.after else {}
    complete = partial(replace, recipe, parts=recipe.parts | framed, roles=roles)
    what = f"{TOKENIZER} and {TOKENIZER_CONFIG} with the ids of {main.file}"
    return _if_complete(bundle, roles, what, complete, _generic_settings(roles))


def _generic_settings(roles: dict[str, str]) -> Json:
    return {CLASS_KEY: GENERIC, **roles, "model_input_names": list(PLAIN_INPUTS)}


def _named_roles(bundle: Bundle) -> dict[str, str]:
    return {role: entry.content for role, entry in role_tokens(bundle).items()}


def _from_bare_merges(bundle: Bundle) -> Conversion | None:
    """Which tokens frame a text is not known, so none do."""
    table = token_table(bundle)
    usual = {role: token for token, role in USUAL_ROLES.items() if table.id_of(token) is not None}
    roles = _named_roles(bundle) or usual
    what = f"{TOKENIZER} and {TOKENIZER_CONFIG} for a byte-level BPE tokenizer"
    recipe = partial(byte_level_recipe, bundle, roles, framed=False)
    return _if_complete(bundle, roles, what, recipe, _generic_settings(roles))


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
    recipe = partial(wordpiece_recipe, bundle, roles, options)
    return _if_complete(bundle, roles, what, recipe, settings)


def _as_class_builds(bundle: Bundle, name: str) -> Conversion | None:
    roles, framed = effective_roles(bundle), name != "GPT2Tokenizer"
    main = main_format(bundle)
    if _BERT_LIKE.fullmatch(name) and isinstance(main, VocabTxt):
        recipe = partial(wordpiece_recipe, bundle, roles, _bert_options(bundle))
        needed = {"unk_token", "cls_token", "sep_token"}
    elif name in ("GPT2Tokenizer", "RobertaTokenizer", "BartTokenizer") and main.merges():
        recipe = partial(byte_level_recipe, bundle, roles, framed=framed)
        needed = {"cls_token", "sep_token"} if framed else set()
    else:
        return None
    # These make the slow tokenizer behave in ways that the generated file would not.
    unusual = ("add_bos_token", "add_eos_token", "never_split")
    config = bundle.tokenizer_config
    if any(map(config.get, unusual)) or config.get("do_basic_tokenize") is False:
        return None
    what = f"{TOKENIZER} as {name} builds it"
    return _if_complete(bundle, roles, what, recipe, {}) if needed <= roles.keys() else None


def _bert_options(bundle: Bundle) -> dict[str, Any]:
    config, keys = (
        bundle.tokenizer_config,
        ("do_lower_case", "strip_accents", "tokenize_chinese_chars"),
    )
    return {key: config.get(key) for key in keys if isinstance(config.get(key), bool)}


def _if_complete(
    bundle: Bundle, roles: dict[str, str], what: str, recipe: Callable[[], Recipe], settings: Json
) -> Conversion | None:
    """Return None if a role token has no id, or a token has two."""
    table = token_table(bundle)
    incomplete = table.appended or any(table.id_of(token) is None for token in roles.values())
    if incomplete or len(table.base.ids) < table.base.count:
        return None
    return Conversion(bundle, what, lambda: _document(bundle, recipe()), settings)


def _flag_edits(bundle: Bundle, document: Json) -> Iterator[Edit]:
    """Make the configs say that a token is not normalized, where the new file says so."""
    exact = {added["content"] for added in document["added_tokens"] if not added["normalized"]}
    for entry in (*role_tokens(bundle).values(), *config_added_tokens(bundle)):
        if entry.content in exact and entry.flag("normalized") is True:
            yield SetValue(entry.file, (*entry.path, "normalized"), False)


def fill_settings(bundle: Bundle, settings: dict[str, Any]) -> Iterator[Edit]:
    """Set the keys that tokenizer_config.json leaves empty."""
    for key, value in settings.items():
        if not bundle.tokenizer_config.get(key):
            yield SetValue(TOKENIZER_CONFIG, (key,), value)


def _document(bundle: Bundle, recipe: Recipe) -> Json:
    """Put the recipe's parts together with the added tokens that the folder's files declare."""
    table, extras = token_table(bundle), extra_special_tokens(bundle)
    special = dict.fromkeys(table.added, False) | recipe.whole
    special |= dict.fromkeys((*recipe.roles.values(), *(entry.content for entry in extras)), True)
    flags: dict[str | None, Any] = {recipe.stripping: {"lstrip": True}}
    described = [*role_tokens(bundle).values(), *extras, *config_added_tokens(bundle)]
    flags |= {entry.content: entry.flags for entry in described if entry.flags}
    # Sentencepiece's normalizer would put its mark for a space in front of the token too.
    for token in recipe.whole:
        flags[token] = {**flags.get(token, {}), "normalized": False}
    for token in recipe.stripping_after:
        flags[token]["rstrip"] = True
    ids = {token: table.id_of(token) or 0 for token in special}
    added = [
        added_token(token, ids[token], flags.get(token), special=special[token])
        for token in sorted(special, key=ids.__getitem__)
    ]
    head = {"version": "1.0", "truncation": None, "padding": None, "added_tokens": added}
    return head | recipe.parts
