"""The fix that writes a tokenizer.json, and its proof."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER, is_sentencepiece
from tokmend.core.text import show_value
from tokmend.loaders.backends import matching_of
from tokmend.loaders.following import decoded_change, following_edits, leading_runtime
from tokmend.loaders.reference import opens_folder, reference
from tokmend.rules import Bundle, Fix, FixLevel, counted, quote
from tokmend.tokenizer.classes import GENERIC, resolved_class
from tokmend.tokenizer.conversion import conversion, from_pieces
from tokmend.tokenizer.formats import main_format, pipeline
from tokmend.tokenizer.formats.sentencepiece import load_sentencepiece
from tokmend.tokenizer.names import known_vocabulary
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import probe_texts, spread
from tokmend.tokenizer.tokens import declared_tokens, token_table

_PLAIN = re.compile(r"[ -~\t\n]*")


def generation_fix(bundle: Bundle, reveals: Sequence[str] = ()) -> Fix | None:
    """A real loader's own file where a class converts, and else one that is built here."""
    source, found = main_format(bundle).file, resolved_class(bundle, 4)
    if _renumbers_tokens(bundle):
        return None
    # Without a class, transformers 5 may still follow the config.
    converts = found.fast if found else bundle.tokenizer_config.exists
    asks = converts and any(map(opens_folder, bundle.options.runtimes))
    if asks and (runtime := leading_runtime(bundle)):
        return Fix(
            summary=f"Write the {TOKENIZER} that {runtime.spec} builds from {source}, and declare "
            f"{GENERIC} if the class would not run it as it is.",
            title=f"Add {TOKENIZER}, so that every loader gives the same ids",
            edits=partial(following_edits, bundle, runtime),
            prove=partial(_decoded_changes, bundle),
            reveals=reveals,
            level=FixLevel.RECOMMENDED,
        )
    wanted = reference(bundle).runtime if asks else None
    by_pieces = not matching_of(wanted).gives_model_inputs
    if not (built := from_pieces(bundle) if by_pieces else conversion(bundle)):
        return None
    return Fix(
        summary=f"Generate {built.what}. Loaders will prefer it to {source}.",
        title=f"Add {TOKENIZER}",
        edits=built.edits,
        prove=partial(_prove_parity, bundle),
        level=FixLevel.RECOMMENDED,
    )


def _renumbers_tokens(bundle: Bundle) -> bool:
    """Whether the file would settle ids that are in doubt."""
    declared = declared_tokens(bundle) if known_vocabulary(bundle) else ()
    return any(token_table(bundle).id_of(entry.content) != entry.id for entry in declared)


def _decoded_changes(before: Bundle, after: Bundle) -> Iterator[str]:
    for runtime in filter(opens_folder, before.options.runtimes):
        if change := decoded_change(before, after, runtime):
            sides = f"{show_value(change.before)} becomes {show_value(change.after)}"
            yield f"Decoded text changes under {runtime.spec}: {sides}."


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
    if is_sentencepiece(table.base.file):
        yield from _prove_pieces(before, loaded, table.base.file)


def _prove_pieces(before: Bundle, after: Pipeline, name: str) -> Iterator[str]:
    model = load_sentencepiece(before, name)
    # Sentencepiece never finds a control token or the name of a byte in a text.
    whole = ["<0x", *(each.content for each in after.native.get_added_tokens_decoder().values())]
    texts = [text for text in probe_texts(before) if not any(token in text for token in whole)]
    ids = {text: model.encode(text) for text in texts}
    wrong = [text for text in texts if after.encode(text, special=False) != ids[text]]
    # The libraries normalize combining marks, CRLF and control characters differently.
    if plain := list(filter(_PLAIN.fullmatch, wrong)):
        raise RefusedError(f"{quote(plain[0])} would get other ids than from {name}")
    same = f"{len(texts) - len(wrong):,} of {counted(len(texts), 'text')}"
    yield f"{same} get the same ids as from {name}."
    for each in ids.values():
        if (was := model.native.decode(list(each))) != (now := after.decode(each)):
            yield f"Decoded text changes: {quote(was)} from {name} becomes {quote(now)}."
            return
