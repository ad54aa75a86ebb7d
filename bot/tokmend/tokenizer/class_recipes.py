"""The tokenizers that BERT's and GPT-2's classes build around their vocabulary files."""

from typing import Any

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import default_roles
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.recipe import Recipe, wordpiece_parts
from tokmend.tokenizer.framing import framing_template
from tokmend.tokenizer.tokens import token_table


def wordpiece_recipe(bundle: Bundle, roles: dict[str, str], options: dict[str, Any]) -> Recipe:
    table = token_table(bundle)
    first, last = ((roles[key], table.id_of(roles[key]) or 0) for key in ("cls_token", "sep_token"))
    parts = wordpiece_parts(table.base.ids, roles["unk_token"], options)
    return Recipe(parts | {"post_processor": framing_template(first, last, bert=True)}, roles)


def byte_level_recipe(bundle: Bundle, roles: dict[str, str], *, framed: bool) -> Recipe:
    """Return GPT-2's recipe or, with two tokens around each text, RoBERTa's and BART's."""
    table, merges = token_table(bundle), main_format(bundle).merges()
    prefix_space = bool(bundle.tokenizer_config.get("add_prefix_space"))
    byte_level = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    post_processor = byte_level | {"trim_offsets": False}
    if framed:
        tokens = {key: roles[f"{key}_token"] for key in ("sep", "cls")}
        ends = {key: [token, table.id_of(token)] for key, token in tokens.items()}
        post_processor = byte_level | ends | {"type": "RobertaProcessing"}
        post_processor["add_prefix_space"] = prefix_space
    parts = {
        "normalizer": None,
        "pre_tokenizer": byte_level | {"add_prefix_space": prefix_space},
        "post_processor": post_processor,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "continuing_subword_prefix": "",
            "end_of_word_suffix": "",
            "vocab": table.base.ids,
            # Every release of tokenizers reads strings, and byte-level parts hold no spaces.
            "merges": list(map(" ".join, merges.pairs() if merges else ())),
        },
    }
    # RoBERTa's mask stands for a word together with the space before it.
    mask = default_roles(bundle).get("mask_token") if framed else None
    return Recipe(parts, roles, stripping=mask)
