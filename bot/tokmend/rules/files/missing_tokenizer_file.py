import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import MERGES_TXT, TEKKEN, TOKENIZER, TOKENIZER_CONFIG, VOCAB_JSON
from tokmend.jsonedit.edits import Edit
from tokmend.rules import Bundle, Fix, Loaders, Problem, Safety, Severity, counted, quote, rule
from tokmend.tokenizer.classes import GENERIC, class_name, config_text, resolved_class
from tokmend.tokenizer.conversion import BERT_ROLES, conversion, fill_settings
from tokmend.tokenizer.formats import main_format, pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.probes import spread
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
            fix=_generation(bundle),
            advice="Load the tokenizer with transformers and call `save_pretrained`.",
            severity=Severity.NOTE,
        )


def _absent_vocabulary(bundle: Bundle, name: str) -> str | None:
    if _BYTE_LEVEL.fullmatch(name) and bundle.has(VOCAB_JSON) != bundle.has(MERGES_TXT):
        return MERGES_TXT if bundle.has(VOCAB_JSON) else VOCAB_JSON
    if main_format(bundle).file or bundle.has(TEKKEN) or _NEEDS_NO_VOCABULARY.match(name):
        return None
    return None if any(map(bundle.has_other, _OTHER_VOCABULARIES)) else TOKENIZER


def _no_class(bundle: Bundle) -> Problem:
    def edits() -> Iterator[Edit]:
        settings: dict[str, Any] = {"tokenizer_class": GENERIC}
        for entry in pipeline_added_tokens(bundle):
            role = _USUAL_ROLES.get(entry.content)
            if role and entry.flag("special") and role not in role_tokens(bundle):
                settings.setdefault(role, entry.content)
        return fill_settings(bundle, settings)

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
        fix=_generation(bundle),
        advice="Name the tokenizer_class in tokenizer_config.json.",
        breaks=_TRANSFORMERS,
    )


def _generation(bundle: Bundle) -> Fix | None:
    if not (found := conversion(bundle)):
        return None
    return Fix(
        summary=f"Generate {found.what}. Loaders will prefer it to {main_format(bundle).file}.",
        edits=found.edits,
        prove=partial(_prove_parity, bundle),
    )


def _prove_parity(before: Bundle, after: Bundle) -> Iterator[str]:
    table, loaded = token_table(before), pipeline(after)
    assert loaded
    expected = table.base.ids | table.added
    if loaded.native.get_vocab() != expected:
        raise RefusedError(f"the result would not have the ids of {table.base.file}")
    for token in spread(list(table.added), 50):
        if loaded.encode(token, special=False) != (table.added[token],):
            raise RefusedError(f"{quote(token)} would not encode to its id")
    yield f"All {counted(len(expected), 'token')} have the same ids as in {table.base.file}."
