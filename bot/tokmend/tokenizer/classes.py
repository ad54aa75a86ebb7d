"""The tokenizer class that transformers picks for a folder, and what that class assumes.

The facts are those of the last release of transformers 4 and a recent one of 5. They are kept in
transformers4.json and transformers5.json, which tests/tokenizer/survey_classes.py writes.
"""

from functools import cache
from importlib.resources import files
from typing import Literal

import msgspec
from msgspec import Struct, field

from tokmend.core.folders import MODEL_CONFIG, TOKENIZER, TOKENIZER_CONFIG, VOCAB_TXT
from tokmend.core.loaders import Version, parse_version
from tokmend.jsonedit.pointers import JsonPath
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.model_config import has_remote_tokenizer, text_encoder
from tokmend.tokenizer.steps import step_types
from tokmend.tokenizer.tokens import ROLES, role_tokens, special_token_files

Major = Literal[4, 5]

# The class that runs tokenizer.json as it is. Transformers 5 also calls it TokenizersBackend.
GENERIC = "PreTrainedTokenizerFast"
CLASS_KEY = "tokenizer_class"
LLAMA = "LlamaTokenizer"
V5_GENERIC_NAMES = ("TokenizersBackend", "TokenizersBackendFast")


class TokenizerClass(Struct, frozen=True):
    # Without `Fast`, except in GENERIC.
    name: str = ""
    # Whether the tokenizers library does its work.
    fast: bool = False
    # Of its role tokens, and of options such as `do_lower_case` and `add_bos_token`.
    defaults: dict[str, str | bool | None] = field(default_factory=dict)
    # Transformers 4: its `model_input_names`, and whether its `padding_side` is left.
    input_names: tuple[str, ...] = ()
    pads_left: bool = False
    # Transformers 4: it replaces the post-processor, following `add_bos_token` and `add_eos_token`.
    obeys_flags: bool = False
    alias_of: str | None = None

    @property
    def roles(self) -> dict[str, str]:
        """The role tokens that it assumes, by key such as `eos_token`."""
        defaults = ((role, self.defaults.get(role)) for role in ROLES)
        return {role: token for role, token in defaults if isinstance(token, str)}


class Release(Struct, frozen=True):
    version: str
    # Every `tokenizer_class` that it accepts. Transformers 5 accepts each with `Fast` too.
    names: frozenset[str]
    # The methods of every fast class. It refuses a setting of the same name.
    methods: frozenset[str]
    # The model types for which it ignores the declared class.
    distrusted: frozenset[str]
    # The model types that it can run, and those of them that only predict the next token.
    architectures: frozenset[str]
    decoders: frozenset[str]
    # The class that it has registered for each model type.
    model_types: dict[str, str]
    classes: dict[str, TokenizerClass]
    # Patterns of the repos that get the generic class by their name alone.
    generic_repos: tuple[str, ...]

    @property
    def number(self) -> Version:
        return parse_version(self.version) or ()

    def find(self, name: str) -> TokenizerClass | None:
        family = GENERIC if name in (GENERIC, "PreTrainedTokenizer") else name.removesuffix("Fast")
        if (found := self.classes.get(family)) is None:
            return None
        if found.alias_of:
            return self.find(found.alias_of)
        return msgspec.structs.replace(found, name=family)


@cache
def release(major: Major) -> Release:
    content = files(__package__).joinpath(f"transformers{major}.json").read_bytes()
    return msgspec.json.decode(content, type=Release)


def is_known_class(name: str, major: Major) -> bool:
    names = release(major).names
    if major == 4:
        return name in names or f"{name}Fast" in names
    return name in V5_GENERIC_NAMES or name.removesuffix("Fast") in names


def config_text(bundle: Bundle, key: str) -> str | None:
    """A string from config.json, if that can be read."""
    value = bundle.config.get(key) if bundle.config.readable else None
    return value if isinstance(value, str) and value else None


@derived
def resolved_class(bundle: Bundle, major: Major) -> TokenizerClass | None:
    """Return the class that AutoTokenizer uses; None for the repo's own, or if there is none."""
    if has_remote_tokenizer(bundle):
        return None
    declared = class_name(bundle)
    if major == 5:
        return resolve_v5(bundle, declared)
    if declared:
        return release(4).find(declared) if is_known_class(declared, 4) else None
    return release(4).find(registered_class(bundle, 4) or "")


def loaded_class(bundle: Bundle) -> TokenizerClass | None:
    """Return the class that transformers 4 uses or, where it has none, the one that 5 uses."""
    return resolved_class(bundle, 4) or resolved_class(bundle, 5)


def resolve_v5(bundle: Bundle, declared: str | None) -> TokenizerClass | None:
    """Return the class that transformers 5 would use if the folder declared this one."""
    registered = GENERIC if is_generic_by_name(bundle) else registered_class(bundle, 5)
    if registered == GENERIC or is_distrusted(bundle) or not declared:
        return release(5).find(registered or GENERIC)
    found = None if is_llama_over_bytes(bundle, declared) else release(5).find(declared)
    return found or release(5).find(GENERIC)


def registered_class(bundle: Bundle, major: Major) -> str | None:
    """Name the class that transformers has registered for the model type."""
    return release(major).model_types.get(config_text(bundle, "model_type") or "")


def class_name(bundle: Bundle) -> str | None:
    """Name the declared class. A broken config.json counts as declaring none."""
    name = bundle.tokenizer_config.get("tokenizer_class")
    return name if isinstance(name, str) and name else config_text(bundle, "tokenizer_class")


def pipeline_class(bundle: Bundle) -> str | None:
    """Return the class with which a diffusers pipeline loads this tokenizer."""
    index, encoder = bundle.borrowed("model_index.json"), text_encoder(bundle)
    if not (index and encoder):
        return None
    name = index.get(encoder.name.split("/")[1].replace("text_encoder", "tokenizer"), 1)
    return name if isinstance(name, str) else None


def is_distrusted(bundle: Bundle) -> bool:
    """Whether transformers 5 goes by the model type, whatever class is declared."""
    return config_text(bundle, "model_type") in release(5).distrusted


def is_generic_by_name(bundle: Bundle) -> bool:
    """Whether transformers 5 knows the repo by name. A copy of it gets no such help."""
    return any(map(bundle.is_repo, release(5).generic_repos))


def is_llama_over_bytes(bundle: Bundle, declared: str | None) -> bool:
    """Since 5.22, transformers notices this and uses the generic class."""
    if (declared or "").removesuffix("Fast") != LLAMA or not bundle.tokenizer.readable:
        return False
    return "ByteLevel" in step_types(bundle, "pre_tokenizer") + step_types(bundle, "decoder")


def default_roles(bundle: Bundle) -> dict[str, str]:
    """Return the role tokens that the class supplies since no file sets them, even to null."""
    found = loaded_class(bundle)
    return unset_roles(bundle, found) if found else {}


def unset_roles(bundle: Bundle, tokenizer_class: TokenizerClass) -> dict[str, str]:
    """Return the role tokens that a given class would supply."""
    read = special_token_files(bundle)
    assumed = tokenizer_class.roles.items()
    return {role: token for role, token in assumed if not any(file.has(role) for file in read)}


@derived
def effective_roles(bundle: Bundle) -> dict[str, str]:
    """Return the text of each role token after loading, by key such as `eos_token`."""
    named = {role: entry.content for role, entry in role_tokens(bundle).items()}
    return default_roles(bundle) | named


def wordpiece_unknown(bundle: Bundle) -> str | None:
    """The unknown token of the WordPiece model that a BERT class builds from vocab.txt."""
    if bundle.has(TOKENIZER) or not bundle.has(VOCAB_TXT):
        return None
    found = resolved_class(bundle, 4)
    is_bert = found and found.fast and "tokenize_chinese_chars" in found.defaults
    return effective_roles(bundle).get("unk_token") if is_bert else None


def class_place(bundle: Bundle) -> tuple[str, JsonPath]:
    """Return the file and the path of the value that decides the class."""
    if bundle.tokenizer_config.get(CLASS_KEY):
        return TOKENIZER_CONFIG, (CLASS_KEY,)
    return MODEL_CONFIG, (CLASS_KEY if config_text(bundle, CLASS_KEY) else "model_type",)


def supports_v4(bundle: Bundle) -> bool:
    """Whether transformers 4 is among the versions that the user cares about."""
    return (bundle.options.oldest_transformers or (4,)) < (5,)


def architecture_needs_v5(bundle: Bundle) -> bool:
    model_type = config_text(bundle, "model_type")
    is_new = model_type in release(5).architectures - release(4).architectures
    return is_new and not bundle.config.get("auto_map")
