import codecs
import re
from collections.abc import Iterator
from typing import Any

from tokmend.core.folders import TOKENIZER, VOCAB_TXT, in_unread_format
from tokmend.core.text import shorten
from tokmend.jsonedit.edits import Splice
from tokmend.jsonedit.pointers import JsonPath
from tokmend.processes.guard import StepError, guarded
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, Loaders, Problem, Severity, quote, rule
from tokmend.rules._doubt import RULES_ON_IDS
from tokmend.rules._recoding import recoding_fix
from tokmend.rules.files._config_faults import added_token_failure, config_failures
from tokmend.rules.files._symptoms import broken_by
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.classes import GENERIC, class_name, effective_roles, is_known_class
from tokmend.tokenizer.formats import base_vocabulary, main_format
from tokmend.tokenizer.formats.sentencepiece import (
    load_sentencepiece,
    sentencepiece_model,
    sentencepiece_names,
)
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary
from tokmend.tokenizer.formats.vocab_files import text_lines
from tokmend.tokenizer.formats.wrong_formats import wrong_format
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.pipeline import load_native, load_parts
from tokmend.tokenizer.steps import SEQUENCE_KEYS, steps
from tokmend.tokenizer.tokens import token_table, unread_file

_SETTINGS = ("version", "truncation", "padding", "added_tokens")
_POSITION = re.compile(r"^Cannot instantiate Tokenizer from buffer: | at line \d+ column \d+$")
_REQUIRED_KEYS = {
    "TemplateProcessing": ("single", "pair", "special_tokens"),
    "BertProcessing": ("sep", "cls"),
    "RobertaProcessing": ("sep", "cls"),
    "ByteLevel": ("add_prefix_space", "trim_offsets"),
}
_LONG_PIECE = 10_000
_RESTORE = "Correct that part, or save the tokenizer again from its source."


@rule(Severity.ERROR, fix=FixLevel.SAFE, fatal=True)
def load_failure(bundle: Bundle) -> Iterator[Problem]:
    """The library refuses, panics or dies on a file, and no other rule explains why.

    ## What it finds
    A tokenizer.json that tokenizers cannot load, a damaged sentencepiece model, a vocab.txt that
    is not UTF-8 or whose byte order mark hides a role token, or a setting of the wrong type, such
    as `"model_max_length": "2048"`. Each part of tokenizer.json is loaded by itself, to name the
    one at fault: the library's own message often blames another.

    ## Who is hurt
    Everyone who loads the file, with transformers too.

    ## Example
    A `TemplateProcessing` post-processor without its `pair` template.

    ## Fix
    Safe for a setting or an added token's flag: it writes the same value in its proper type, or
    removes a null. So is recoding UTF-16. Turning an id under a key such as `eos_token` into its
    token is unsafe, and so are removing the mark and filling in an added token's absent flags.
    There is none for other damage.
    """
    for name in sentencepiece_names(bundle):
        yield from _sentencepiece_failure(bundle, name)
    if not bundle.has(TOKENIZER):
        yield from _text_failure(bundle)
    elif isinstance(error := main_format(bundle).load(), StepError):
        faults = _faults(bundle) or [((), error)]
        path, first = faults[0]
        others = ", ".join(dict.fromkeys(str(p[0]) for p, _ in faults if p[:1] != path[:1]))
        mistyped = added_token_failure(bundle) if path == ("added_tokens",) and not others else None
        yield mistyped or Problem(
            TOKENIZER,
            path,
            _message(bundle, path, first) + (f"; also at fault: {others}" if others else ""),
            count=len(faults),
            advice=_RESTORE,
            breaks=[Loaders("tokenizers")],
        )
    else:
        yield from _freeing_failure(bundle)
    yield from config_failures(bundle)
    if name := unread_file(bundle):
        raise UnreadableError(in_unread_format(name))


def _freeing_failure(bundle: Bundle) -> Iterator[Problem]:
    """Unigram frees its trie recursively, so a very long piece overflows the stack."""
    pieces = tokenizer_vocabulary(bundle).listed
    if not pieces or (longest := max(map(len, pieces))) < _LONG_PIECE:
        return
    try:
        with guarded(f"free:{bundle.content_id(TOKENIZER)}"):
            load_native(bundle.content(TOKENIZER), "to free")
    except StepError as error:
        message = f"freeing the tokenizer {error}: a piece has {longest:,} characters"
        yield Problem(TOKENIZER, ("model", "vocab"), message, advice=_RESTORE)


def _message(bundle: Bundle, path: JsonPath, error: StepError) -> str:
    part = f"the {path[0]}" if path else "the file"
    if error.fatal:
        return f"loading {part} {error}"
    reason = shorten(_POSITION.sub("", str(error)), 200)
    if "untagged enum" in reason:
        reason = _absent_keys(bundle.tokenizer.get(*path)) or reason
    return f"tokenizers cannot load {part}: {reason}"


def _absent_keys(step: Any) -> str | None:
    """Name the absent key behind the library's "did not match any variant"."""
    if not isinstance(step, dict):
        return None
    if "type" not in step:
        return 'it has no "type", and its keys fit no known one'
    absent = [key for key in _REQUIRED_KEYS.get(str(step["type"]), ()) if key not in step]
    return f"{step['type']} lacks {' and '.join(map(quote, absent))}" if absent else None


def _faults(bundle: Bundle) -> list[tuple[JsonPath, StepError]]:
    if not bundle.tokenizer.readable:
        return []
    data = bundle.tokenizer.data
    trials: list[tuple[JsonPath, dict[str, Any]]] = [
        ((key,), {key: data[key]}) for key in _SETTINGS if key in data
    ]
    for key in (key for key in SEQUENCE_KEYS if data.get(key) is not None):
        found: list[tuple[JsonPath, Any]] = steps(bundle, key) or [((key,), data[key])]
        trials += [(path, {key: step}) for path, step in found[:20]]
    if "model" in data:
        trials.append((("model",), {"model": data["model"]}))
    faults = []
    for path, part in trials:
        try:
            load_parts(part)
        except StepError as error:
            faults.append((path, error))
    return faults


def _sentencepiece_failure(bundle: Bundle, name: str) -> Iterator[Problem]:
    try:
        if not bundle.content(name):
            raise UnreadableError(f"{name} is empty")
        # Beside a tokenizer.json the model is a spare, so parsing it is check enough.
        if sentencepiece_model(bundle, name) is not None and not bundle.has(TOKENIZER):
            load_sentencepiece(bundle, name)
    except (UnreadableError, StepError) as error:
        yield Problem(
            name,
            (),
            f"sentencepiece cannot load the file: {shorten(str(error), 200)}",
            advice="Restore the file from its source.",
            breaks=broken_by(name),
        )


def _marked_vocabulary(bundle: Bundle) -> Iterator[Problem]:
    """Loaders take the mark for a part of the first token."""
    first = text_lines(bundle, VOCAB_TXT)[0][1:]
    table = token_table(bundle)
    if first not in effective_roles(bundle).values() or table.id_of(first) is not None:
        return
    fix = Fix(
        title=f"Give {first} id 0 again",
        summary=f"Remove the byte order mark; {quote(first)} then has id 0, not a new one.",
        edits=[Splice(VOCAB_TXT, 0, len(codecs.BOM_UTF8), b"")],
        may_change=~Aspect.LENGTH,
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=True,
        unusable_ids={table.appended.get(first, table.size)},
    )
    message = f"the file starts with a byte order mark, so loaders do not find {quote(first)}"
    symptoms = ["special-token-missing", "unk-token-missing", *RULES_ON_IDS]
    yield Problem(
        VOCAB_TXT, (), message, fix=fix, line=1, explains=symptoms, alters=[Loaders("transformers")]
    )


def _undecodable_vocabulary(bundle: Bundle, offset: int) -> Iterator[Problem]:
    """A repo's own class may keep anything under this name, such as a sentencepiece model."""
    if has_remote_tokenizer(bundle):
        return
    if sentencepiece_model(bundle, VOCAB_TXT) is None:
        yield Problem(
            VOCAB_TXT,
            (),
            "the file is not UTF-8, so no loader reads it",
            fix=recoding_fix(VOCAB_TXT, bundle.content(VOCAB_TXT)),
            advice="Save the file as UTF-8.",
            breaks=broken_by(VOCAB_TXT),
            offset=offset,
        )
    elif is_known_class(class_name(bundle) or GENERIC, 5):
        yield Problem(
            VOCAB_TXT,
            (),
            "the file is a sentencepiece model, which no class of transformers reads by this name",
            advice="Rename it as its class expects, such as tokenizer.model, and name that class.",
            breaks=broken_by(VOCAB_TXT),
        )


def _text_failure(bundle: Bundle) -> Iterator[Problem]:
    if not bundle.has(VOCAB_TXT) or wrong_format(bundle, VOCAB_TXT):
        return
    try:
        bundle.content(VOCAB_TXT).decode()
    except UnicodeDecodeError as error:
        yield from _undecodable_vocabulary(bundle, error.start)
        return
    if bundle.content(VOCAB_TXT).startswith(codecs.BOM_UTF8):
        yield from _marked_vocabulary(bundle)
    if (vocabulary := base_vocabulary(bundle)) and not vocabulary.count:
        message = "the vocabulary is empty"
        yield Problem(vocabulary.file, (), message, advice="Restore the file from its source.")
