"""The one way to generate a tokenizer.json, for a fix and for `convert`: plan, edits and proof."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import AUTO_TOKENIZER, Runtime
from tokmend.core.text import counted, quote, show_value
from tokmend.jsonedit.edits import Edit
from tokmend.loaders.backends import matching_of
from tokmend.loaders.following import built_by, decoded_change, with_class_edits
from tokmend.loaders.reference import reference
from tokmend.loaders.results import result_of
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import resolved_class
from tokmend.tokenizer.conversion import Conversion, conversion, from_own_recipe
from tokmend.tokenizer.formats import main_format, pipeline
from tokmend.tokenizer.formats.piece_recipe import by_score, is_bpe
from tokmend.tokenizer.formats.recipe import Json
from tokmend.tokenizer.formats.sentencepiece import (
    SentencepieceFile,
    load_sentencepiece,
    sentencepiece_model,
)
from tokmend.tokenizer.merges import joined_merges
from tokmend.tokenizer.names import known_vocabulary
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import probe_texts, spread
from tokmend.tokenizer.tokens import declared_tokens, token_table

# Texts on which no two libraries normalize differently.
PLAIN_TEXT = re.compile(r"[ -~\t\n]*")
_TOKENS_TRIED = 50


def plan_conversion(bundle: Bundle) -> Conversion | None:
    """Choose what builds the file: a real loader where a class decides, and else tokmend."""
    main, found = main_format(bundle), resolved_class(bundle, 4)
    if has_ids_in_doubt(bundle):
        return None
    # Without a class, transformers 5 may still follow the config.
    class_converts = found.fast if found else bundle.tokenizer_config.exists
    runs_transformers = any(map(AUTO_TOKENIZER.covers, bundle.options.runtimes))
    if main.read_by_class and class_converts and runs_transformers:
        if runtime := _converter(bundle):
            return conversion_by(bundle, runtime)
        if not matching_of(reference(bundle).runtime).gives_model_inputs:
            return from_own_recipe(bundle)
    # A recipe is refused if the format lacks something that only the user can give.
    with suppress(RefusedError):
        return conversion(bundle)
    return None


def _converter(bundle: Bundle) -> Runtime | None:
    """Return the release whose tokenizer is nearest to the one that the model was trained with."""
    results = {runtime: result_of(bundle, runtime) for runtime in bundle.options.runtimes}
    agree = all(result.works and not result.disagreement for result in results.values())
    # Then no other candidate could tip the choice, and running one would cost a load.
    if agree and all(map(AUTO_TOKENIZER.covers, results)) and not bundle.options.reference:
        return min(results, key=lambda runtime: runtime.version)
    return reference(bundle).likeliest


def conversion_by(bundle: Bundle, runtime: Runtime) -> Conversion:
    """Plan to write the tokenizer.json that a real loader builds."""
    what = f"the {TOKENIZER} that {runtime.spec} builds from {main_format(bundle).file}"
    if _bpe_model(bundle):
        what += ", merging by that model's scores"
    return Conversion(bundle, what, partial(_exported, bundle, runtime), built_by=runtime)


def has_ids_in_doubt(bundle: Bundle) -> bool:
    """Whether an added token gets another id than it declares. A new file would settle that."""
    declared = declared_tokens(bundle) if known_vocabulary(bundle) else ()
    return any(token_table(bundle).id_of(entry.content) != entry.id for entry in declared)


def conversion_edits(planned: Conversion) -> list[Edit]:
    """Write the file, and declare the generic class if a loader's own would not run it as it is."""
    if planned.built_by:
        return with_class_edits(planned.bundle, planned.edits(), planned.built_by)
    return planned.edits()


def prove_conversion(planned: Conversion, after: Bundle) -> Iterator[str]:
    """Yield what holds for the converted files, a sentence each, or raise RefusedError."""
    before = planned.bundle
    if planned.built_by:
        yield from _decoded_changes(before, after)
        return
    table, loaded, source = token_table(before), pipeline(after), main_format(before)
    assert loaded
    expected = table.base.ids | table.added
    if not expected.items() <= loaded.native.get_vocab().items():
        raise RefusedError(f"the result would not have the ids of {source.file}")
    for token in spread(list(table.added), _TOKENS_TRIED):
        if loaded.encode(token, special=False) != (table.added[token],):
            raise RefusedError(f"{quote(token)} would not encode to its id")
    yield f"All {counted(len(expected), 'token')} have the same ids as in {source.file}."
    if isinstance(source, SentencepieceFile):
        yield from _prove_pieces(before, loaded, source.file)


def _exported(bundle: Bundle, runtime: Runtime) -> Json:
    if (built := built_by(bundle, runtime)) is None:
        raise RefusedError(f"{runtime.spec} builds no {TOKENIZER} from these files")
    if (pairs := built["model"].get("merges")) and (source := _bpe_model(bundle)):
        # transformers 5 orders them by id, which cuts Llama's runs of spaces in other places.
        built = built | {"model": built["model"] | {"merges": by_score(source, pairs)}}
    # Every release reads merges as strings, so they are written so where strings can express them.
    merges = joined_merges(built["model"].get("merges") or [])
    model = built["model"] | ({"merges": merges} if merges else {})
    return built | {"truncation": None, "padding": None, "model": model}


def _bpe_model(bundle: Bundle) -> Any | None:
    """Return the sentencepiece model whose scores give the order of merges, if there is one."""
    model = follows_pieces(bundle) and sentencepiece_model(bundle, main_format(bundle).file)
    return model if model and is_bpe(model) else None


def follows_pieces(bundle: Bundle) -> bool:
    """Whether a sentencepiece model says how texts are cut, and no loader that the user named."""
    main = main_format(bundle)
    has_model = isinstance(main, SentencepieceFile) and main.vocabulary() is not None
    return has_model and not bundle.options.reference


def _decoded_changes(before: Bundle, after: Bundle) -> Iterator[str]:
    for runtime in filter(AUTO_TOKENIZER.covers, before.options.runtimes):
        if change := decoded_change(before, after, runtime):
            sides = f"{show_value(change.before)} becomes {show_value(change.after)}"
            yield f"Decoded text changes under {runtime.spec}: {sides}."


def _prove_pieces(before: Bundle, after: Pipeline, name: str) -> Iterator[str]:
    model = load_sentencepiece(before, name)
    # Sentencepiece never finds a control token or the name of a byte in a text.
    whole = ["<0x", *(added.content for added in after.native.get_added_tokens_decoder().values())]
    texts = [text for text in probe_texts(before) if not any(token in text for token in whole)]
    wanted = {text: model.encode(text) for text in texts}
    wrong = [text for text in texts if after.encode(text, special=False) != wanted[text]]
    # The libraries normalize combining marks, CRLF and control characters differently.
    if plain := list(filter(PLAIN_TEXT.fullmatch, wrong)):
        raise RefusedError(f"{quote(plain[0])} would get other ids than from {name}")
    same = f"{len(texts) - len(wrong):,} of {counted(len(texts), 'text')}"
    yield f"{same} get the same ids as from {name}."
    for ids in wanted.values():
        if (was := model.native.decode(list(ids))) != (now := after.decode(ids)):
            yield f"Decoded text changes: {quote(was)} from {name} becomes {quote(now)}."
            return
