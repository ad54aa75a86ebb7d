import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tokmend.core.containers import MODEL_FILE_SUFFIXES
from tokmend.core.folders import (
    MERGES_TXT,
    TOKENIZER,
    TOKENIZER_CONFIG,
    VOCAB_JSON,
    is_sentencepiece,
    unprefixed,
)
from tokmend.core.loaders import TRANSFORMERS_4, TRANSFORMERS_JS
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, Loaders, Problem, Severity, quote, rule
from tokmend.rules.files._generation import generation_fix
from tokmend.tokenizer.architecture import rejects_type_ids
from tokmend.tokenizer.classes import (
    CLASS_KEY,
    GENERIC,
    architecture_needs_v5,
    class_name,
    config_text,
    effective_roles,
    resolved_class,
)
from tokmend.tokenizer.conversion import USUAL_ROLES, fill_settings
from tokmend.tokenizer.declaring import PLAIN_INPUTS, generic_edits
from tokmend.tokenizer.formats import is_for_own_library, main_format
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.model_kind import is_served_by_embedding_servers
from tokmend.tokenizer.tokens import pipeline_added_tokens

_TRANSFORMERS = (Loaders("transformers"),)
# Vocabularies in formats that tokmend does not read.
_OTHER_VOCABULARIES = (
    "*vocab*",
    "*.model",
    "*.model.*",
    *(f"*{suffix}" for suffix in MODEL_FILE_SUFFIXES),
    "*dict*.txt",
    "*.tokenizer",
    "*.bpe",
    "*.codes",
)
_NEEDS_NO_VOCABULARY = re.compile(r"ByT5|Canine|Perceiver|Dia|MyT5|Rag")
_BYTE_LEVEL = re.compile(r"(GPT2|Roberta|Bart|Longformer|Qwen2|GPTNeoX|CLIP|Whisper)Tokenizer")
_MARIAN_FILES = ("source.spm", "target.spm", VOCAB_JSON)


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def missing_tokenizer_file(bundle: Bundle) -> Iterator[Problem]:
    """A file that loaders need is absent.

    ## What it finds
    An error when the vocabulary itself is absent. A warning when `AutoTokenizer` cannot open the
    folder: no file names a class that transformers 4 knows, the vocabulary has a prefix in its
    name, a Marian class lacks its .spm files, or the generic class its tokenizer.json. When another
    class has no tokenizer.json, it is a warning for an embedder, a reranker or a classifier, whose
    servers read no other file, and otherwise a note. So is a tokenizer.json without any config,
    unless transformers 4 is run. CTC, Marian and remote-code tokenizers have none by design.
    With `--runtime transformers.js`, an absent tokenizer.json or tokenizer_config.json is a
    warning.

    ## Who is hurt
    Servers and ports that read only tokenizer.json refuse to start. Without any vocabulary,
    transformers 5 silently builds a tokenizer of a few tokens. Without a class, transformers 4
    may guess one from the words in the folder's path, so a copy under another name stops loading.

    ## Example
    A folder with only the test-vocab.txt that `save_model(folder, "test")` writes.

    ## Fix
    It names the class, and generates tokenizer.json. Where a class is known, the file is the one
    that the reference loader builds; without real loaders, only BERT, GPT-2, RoBERTa and BART are
    known. Where none is, the vocabulary decides: WordPiece, whose letters show its casing,
    byte-level BPE, or a BPE or Unigram sentencepiece model, whose own ids the result must give.
    """
    if bundle.is_lone_file or has_remote_tokenizer(bundle):
        return
    found, main = resolved_class(bundle, 4), main_format(bundle)
    name = found.name if found else class_name(bundle) or ""
    if name == "MarianTokenizer" and (absent := [f for f in _MARIAN_FILES if not bundle.has(f)]):
        message = f"{name} needs {' and '.join(absent)}, so transformers cannot load the folder"
        fix = _generic_class(bundle) if bundle.has(TOKENIZER) else None
        yield Problem(absent[0], (), message, fix=fix, advice="Upload them.", breaks=_TRANSFORMERS)
    elif main.standalone:
        if not name and not _is_for_other_loaders(bundle):
            yield _no_class(bundle)
        elif not bundle.has(TOKENIZER_CONFIG) and _runs_javascript(bundle):
            yield _no_config()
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
    elif main.file and not main.read_by_class:
        yield from _only_for_its_library(bundle)
    elif (plain := unprefixed(main.file)) != main.file:
        yield Problem(
            main.file,
            (),
            f"no loader opens the folder: they look for {plain}, not for {quote(main.file)}",
            fix=generation_fix(bundle),
            advice=f"Rename the file to {plain}, and name the class in {TOKENIZER_CONFIG}.",
            breaks=_TRANSFORMERS,
        )
    elif not name and not _is_for_other_loaders(bundle):
        yield _unopened(bundle)
    elif name == GENERIC and main.vocabulary():
        yield _unconverted(bundle)
    elif found and found.fast:
        yield _only_slow_files(bundle)


def _only_slow_files(bundle: Bundle) -> Problem:
    is_served = is_served_by_embedding_servers(bundle)
    readers = "embedding and reranking servers" if is_served else "readers outside transformers"
    return Problem(
        TOKENIZER,
        (),
        f"there is no tokenizer.json, which {readers} need",
        fix=generation_fix(bundle),
        advice="Load the tokenizer with transformers and call `save_pretrained`.",
        severity=None if is_served or _runs_javascript(bundle) else Severity.NOTE,
        breaks=[TRANSFORMERS_JS],
    )


def _only_for_its_library(bundle: Bundle) -> Iterator[Problem]:
    if is_for_own_library(bundle):
        return
    main = main_format(bundle)
    yield Problem(
        TOKENIZER,
        (),
        f"there is no tokenizer.json, so only loaders that can use {main.library} read {main.file}",
        fix=generation_fix(bundle),
        advice="`tokmend convert` writes the file.",
        severity=None if _runs_javascript(bundle) else Severity.NOTE,
        breaks=[TRANSFORMERS_4, TRANSFORMERS_JS],
    )


def _runs_javascript(bundle: Bundle) -> bool:
    return any(map(TRANSFORMERS_JS.covers, bundle.options.runtimes))


def _no_config() -> Problem:
    fix = Fix(
        title=f"Add {TOKENIZER_CONFIG}, which transformers.js needs",
        summary=f"Add a {TOKENIZER_CONFIG} that states what transformers assumes without it.",
        edits=[SetValue(TOKENIZER_CONFIG, ("clean_up_tokenization_spaces",), False)],
        level=FixLevel.RECOMMENDED,
    )
    message = f"there is no {TOKENIZER_CONFIG}, without which transformers.js does not load"
    return Problem(TOKENIZER_CONFIG, (), message, fix=fix, breaks=[TRANSFORMERS_JS])


def _is_for_other_loaders(bundle: Bundle) -> bool:
    """Tell whether only transformers 5, or the repo's own code, knows the model's type."""
    has_code = config_text(bundle, "model_type") and bundle.config.get("auto_map")
    return bool(has_code) or architecture_needs_v5(bundle)


def _absent_vocabulary(bundle: Bundle, name: str) -> str | None:
    if _BYTE_LEVEL.fullmatch(name) and bundle.has(VOCAB_JSON) != bundle.has(MERGES_TXT):
        return MERGES_TXT if bundle.has(VOCAB_JSON) else VOCAB_JSON
    if main_format(bundle).file or _NEEDS_NO_VOCABULARY.match(name):
        return None
    return None if any(map(bundle.has_other, _OTHER_VOCABULARIES)) else TOKENIZER


def _no_class(bundle: Bundle) -> Problem:
    has_config = bundle.tokenizer_config.exists or bundle.config.exists
    is_run = any(map(TRANSFORMERS_4.covers, bundle.options.runtimes))
    return Problem(
        TOKENIZER_CONFIG,
        (CLASS_KEY,),
        "no file names a tokenizer class, so transformers 4 cannot load the folder",
        fix=_generic_class(bundle),
        severity=None if has_config or is_run else Severity.NOTE,
        breaks=[TRANSFORMERS_4]
        if bundle.has(TOKENIZER_CONFIG)
        else [TRANSFORMERS_4, TRANSFORMERS_JS],
    )


def _generic_class(bundle: Bundle) -> Fix:
    settings: dict[str, Any] = {}
    for entry in pipeline_added_tokens(bundle):
        role = USUAL_ROLES.get(entry.content)
        if role and entry.flag("special") and role not in effective_roles(bundle):
            settings.setdefault(role, entry.content)
    roles = ", the role tokens that have their usual names," if settings else ""

    def edits() -> Iterator[Edit]:
        has_no_segments = not resolved_class(bundle, 4) and rejects_type_ids(bundle)
        inputs = {"model_input_names": list(PLAIN_INPUTS)} if has_no_segments else {}
        yield from generic_edits(bundle)
        yield from fill_settings(bundle, settings | inputs)

    return Fix(
        summary=f"Name the class {GENERIC}{roles} and, if no file does, the model's inputs.",
        title="Let AutoTokenizer open the tokenizer",
        edits=edits,
        may_change=Aspect.SETTINGS,
        level=FixLevel.RECOMMENDED,
    )


def _unconverted(bundle: Bundle) -> Problem:
    source = main_format(bundle).file
    hurt = "transformers 4 cannot open" if source == "tokenizer.model" else "no loader opens"
    fix = generation_fix(bundle)
    if fix and not is_sentencepiece(source):
        lost = f"the lost file may have split text in another way, which {source} does not tell"
        fix = replace(fix, level=FixLevel.UNSAFE, notes=[lost])
    return Problem(
        TOKENIZER,
        (),
        f"there is no tokenizer.json, which {GENERIC} needs, so {hurt} the folder",
        fix=fix,
        advice="Upload the file; `save_pretrained` writes it.",
        breaks=_TRANSFORMERS,
        predicted=True,
    )


def _unopened(bundle: Bundle) -> Problem:
    # The generic class of transformers 5 converts a file of this name.
    hurt = "transformers 4 cannot open" if bundle.has("tokenizer.model") else "no loader opens"
    return Problem(
        TOKENIZER,
        (),
        f"there is no tokenizer.json and no file names a class, so {hurt} the folder",
        fix=generation_fix(bundle),
        advice="Name the tokenizer_class in tokenizer_config.json.",
        breaks=_TRANSFORMERS,
    )
