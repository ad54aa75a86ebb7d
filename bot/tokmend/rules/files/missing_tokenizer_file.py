import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tokmend.core.findings import Safety, Severity
from tokmend.core.folders import (
    MERGES_TXT,
    TEKKEN,
    TOKENIZER,
    TOKENIZER_CONFIG,
    VOCAB_JSON,
    VOCAB_TXT,
)
from tokmend.core.loaders import Loaders
from tokmend.jsonedit.edits import Edit, SetValue, WriteFile
from tokmend.rules.base import Fix, Problem, rule
from tokmend.rules.files._generating import (
    BERT_ROLES,
    byte_level_tokenizer,
    inferred_casing,
    prove_parity,
    wordpiece_tokenizer,
)
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import (
    GENERIC,
    class_name,
    config_text,
    effective_roles,
    resolved_class,
)
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_names
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.tokens import pipeline_added_tokens, role_tokens, token_table

_TRANSFORMERS = (Loaders("transformers"),)
# Vocabularies in formats that tokmend does not read.
_OTHER_VOCABULARIES = (
    "*vocab*",
    "*.tiktoken",
    "*.model",
    "*.model.*",
    "*.gguf",
    "*dict*.txt",
    "*.tokenizer",
    "*.bpe",
    "*.codes",
)
_NEEDS_NO_VOCABULARY = re.compile(r"ByT5|Canine|Perceiver|Dia|MyT5|Rag")
_BERT_LIKE = re.compile(r"(Bert|DistilBert|Electra|ConvBert|MobileBert|SqueezeBert)Tokenizer")
_BYTE_LEVEL = re.compile(r"(GPT2|Roberta|Bart|Longformer|Qwen2|GPTNeoX|CLIP|Whisper)Tokenizer")
_MARIAN_FILES = ("source.spm", "target.spm", VOCAB_JSON)
_USUAL_ROLES = {
    **{token: role for role, token in BERT_ROLES.items()},
    "<unk>": "unk_token",
    "<pad>": "pad_token",
    "<s>": "bos_token",
    "</s>": "eos_token",
}


@rule(Severity.WARNING, fix=Safety.UNSAFE)
def missing_tokenizer_file(bundle: Bundle) -> Iterator[Problem]:
    """A file that loaders need is absent.

    ## What it finds
    An error when the vocabulary itself is absent. A warning when transformers cannot open the
    folder: a vocabulary that names no class, or a Marian class without its .spm files. A note when
    only some loaders are shut out: no tokenizer.json, or tokenizer.json without a class. CTC,
    Marian and remote-code tokenizers have no tokenizer.json by design.

    ## Who is hurt
    Servers and ports that read only tokenizer.json refuse to start. Without any vocabulary,
    transformers 5 silently builds a tokenizer of a few tokens.

    ## Example
    A folder with only the vocab.txt that `save_model` writes.

    ## Fix
    Unsafe, since a new file changes what loaders pick: generates tokenizer.json for BERT, GPT-2,
    RoBERTa and BART vocabularies, after checking that every token keeps its id, and writes the
    class into tokenizer_config.json. Where no file says whether to lower-case, the vocabulary's
    own letters decide, if they can. Sentencepiece models are not converted.
    """
    if bundle.is_lone_file or has_remote_tokenizer(bundle):
        return
    found = resolved_class(bundle, 4)
    name = found.name if found else class_name(bundle) or ""
    named = bool(name or config_text(bundle, "model_type"))
    if name == "MarianTokenizer" and (absent := [f for f in _MARIAN_FILES if not bundle.has(f)]):
        message = f"{name} needs {' and '.join(absent)}, so transformers cannot load the folder"
        yield Problem(absent[0], (), message, advice="Upload them.", breaks=_TRANSFORMERS)
    elif bundle.has(TOKENIZER):
        if not named:
            yield _no_class(bundle)
    elif absent_file := _absent_vocabulary(bundle, name):
        yield Problem(
            absent_file,
            (),
            f"the vocabulary is missing: there is no {absent_file}, nor another file that holds it",
            advice="Upload the tokenizer's files; `save_pretrained` writes them all.",
            severity=Severity.ERROR,
            explains=["special-token-missing"],
            breaks=_TRANSFORMERS,
        )
    elif bundle.has(TEKKEN):
        return
    elif not named:
        yield _unopened(bundle)
    elif found and found.fast:
        yield Problem(
            TOKENIZER,
            (),
            "there is no tokenizer.json, which readers outside transformers need",
            fix=_conversion(bundle, name),
            advice="Load the tokenizer with transformers and call `save_pretrained`.",
            severity=Severity.NOTE,
        )


def _absent_vocabulary(bundle: Bundle, name: str) -> str | None:
    if _BYTE_LEVEL.fullmatch(name) and bundle.has(VOCAB_JSON) != bundle.has(MERGES_TXT):
        return MERGES_TXT if bundle.has(VOCAB_JSON) else VOCAB_JSON
    present = any(map(bundle.has, (VOCAB_JSON, VOCAB_TXT, TEKKEN))) or sentencepiece_names(bundle)
    if present or _NEEDS_NO_VOCABULARY.match(name):
        return None
    return None if any(map(bundle.has_other, _OTHER_VOCABULARIES)) else TOKENIZER


def _no_class(bundle: Bundle) -> Problem:
    def edits() -> Iterator[Edit]:
        settings: dict[str, Any] = {"tokenizer_class": GENERIC}
        for entry in pipeline_added_tokens(bundle):
            role = _USUAL_ROLES.get(entry.content)
            if role and entry.flag("special") and role not in role_tokens(bundle):
                settings.setdefault(role, entry.content)
        return _settings(bundle, settings)

    return Problem(
        TOKENIZER_CONFIG,
        ("tokenizer_class",),
        "no file names a tokenizer class, so transformers 4 cannot load the folder",
        fix=Fix(
            summary=f"Name the class {GENERIC}, and the role tokens that have their usual names.",
            edits=edits,
        ),
        severity=Severity.NOTE,
        breaks=[Loaders("transformers", below=(5,))],
    )


def _unopened(bundle: Bundle) -> Problem:
    return Problem(
        TOKENIZER,
        (),
        "there is no tokenizer.json and no file names a class, so no loader opens the folder",
        fix=_from_bare_vocabulary(bundle) if bundle.has(VOCAB_TXT) else None,
        advice="Name the tokenizer_class in tokenizer_config.json.",
        breaks=_TRANSFORMERS,
    )


def _from_bare_vocabulary(bundle: Bundle) -> Fix | None:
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
    return _generation(
        bundle, roles, what, partial(wordpiece_tokenizer, bundle, roles, options), settings
    )


def _conversion(bundle: Bundle, name: str) -> Fix | None:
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
    return _generation(bundle, roles, what, build, {}) if needed <= roles.keys() else None


def _bert_options(bundle: Bundle) -> dict[str, Any]:
    config, keys = (
        bundle.tokenizer_config,
        ("do_lower_case", "strip_accents", "tokenize_chinese_chars"),
    )
    return {key: config.get(key) for key in keys if isinstance(config.get(key), bool)}


def _generation(
    bundle: Bundle,
    roles: dict[str, str],
    what: str,
    build: Callable[[], bytes],
    settings: dict[str, Any],
) -> Fix | None:
    table = token_table(bundle)
    incomplete = table.appended or any(table.id_of(token) is None for token in roles.values())
    if incomplete or len(table.base.ids) < table.base.count:
        return None
    return Fix(
        summary=f"Generate {what}. Loaders will prefer it to {table.base.file}.",
        edits=lambda: [WriteFile(TOKENIZER, build()), *_settings(bundle, settings)],
        prove=partial(prove_parity, bundle),
    )


def _settings(bundle: Bundle, settings: dict[str, Any]) -> Iterator[Edit]:
    for key, value in settings.items():
        if not bundle.tokenizer_config.get(key):
            yield SetValue(TOKENIZER_CONFIG, (key,), value)
