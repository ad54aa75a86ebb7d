"""Add a token at the next free id."""

from collections.abc import Iterator
from functools import partial

from tokmend.changes.operations.tables import require_ids
from tokmend.changes.round_trips import would_split_words
from tokmend.core.arguments import option
from tokmend.core.errors import RefusedError
from tokmend.core.folders import is_sentencepiece
from tokmend.core.text import counted, listed, quote
from tokmend.loaders.built_in import stand_in_pipeline
from tokmend.loaders.observing import observe
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.embedding_size import row_count
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.model_config import is_adapter
from tokmend.tokenizer.operation import Aspect, Operation
from tokmend.tokenizer.token_edits import SPECIAL, addition_edits, is_marker, is_reserved
from tokmend.tokenizer.tokens import PARSED_MARKERS, token_table

_OFFERED = 3
# Some loaders put a space after an added token, which shows where punctuation follows it.
_SENTENCES = ("Take {}, or", "take {}, or", "{}.", "({})", "{}s")


def add_token(token: str, bundle: Bundle, *, will_resize: bool) -> Operation | None:
    """None if the tokenizer has the token, and text can match it."""
    table = token_table(bundle)
    known = table.id_of(token)
    if token in table.added or (known is not None and not is_marker(token)):
        return None
    main = main_format(bundle)
    if not (main.standalone or main.read_by_class or bundle.tokenizer_config.exists):
        raise RefusedError(f"{main.library} reads no added token; run `tokmend convert` first")
    if is_sentencepiece(table.base.file) and not bundle.options.runtimes:
        raise RefusedError(
            "only real loaders can tell which id is free after a sentencepiece model"
        )
    token_id = _next_id(bundle) if known is None else known
    special = is_marker(token) and token not in PARSED_MARKERS
    loaded = stand_in_pipeline(bundle)
    # A word must also match in the letter case that the normalizer gives it.
    folds = not is_marker(token) and loaded is not None and loaded.normalize("A") == "a"
    flags = SPECIAL | {"special": special, "normalized": folds}
    whole_words = would_split_words(bundle, [token])
    kind = "a special token" if special else "an added token"
    return Operation(
        title=f"Add the token {quote(token)}",
        summary=f"Make {quote(token)} {kind} with id {token_id}.",
        edits=list(addition_edits(bundle, {token: token_id}, flags | {"single_word": whole_words})),
        may_change=Aspect.IDS | Aspect.SIZE,
        only_ids={token_id},
        matches={token: None},
        whole_words=whole_words,
        probes=() if is_marker(token) else [text.format(token) for text in _SENTENCES],
        prove=partial(require_ids, bundle, added={token: token_id}),
        reveals=("token-beyond-embeddings",) if will_resize else (),
        notes=[*_row_notes(bundle, token, token_id, will_resize), *_word_notes(token, whole_words)]
        if known is None
        else (),
    )


def _word_notes(token: str, whole_words: bool) -> Iterator[str]:
    if whole_words:
        yield f"{quote(token)} matches only as a whole word, so that longer words stay whole"
    elif not is_marker(token):
        yield f"{quote(token)} also matches inside longer words, which then get other ids"


def _next_id(bundle: Bundle) -> int:
    """A class may put tokens of its own after a sentencepiece model, as T5 does its sentinels."""
    table = token_table(bundle)
    runtimes = bundle.options.runtimes if is_sentencepiece(table.base.file) else ()
    sizes = (observe(bundle, runtime, ()).traits.get("len(tokenizer)", 0) for runtime in runtimes)
    return max([table.max_id + 1, *map(int, sizes)])


def _row_notes(bundle: Bundle, token: str, token_id: int, will_resize: bool) -> Iterator[str]:
    """Raises RefusedError if the id has no embedding row and nobody will make one."""
    rows, source = row_count(bundle) or (None, "")
    if (
        rows is None
        and is_adapter(bundle)
        and bundle.origin
        and bundle.origin.reason
        and not will_resize
    ):
        raise RefusedError(
            f"the base may have no embedding row for id {token_id}, and cannot be asked: "
            f"{bundle.origin.reason}. If you will see to that row, add {option('will_resize')}"
        )
    if rows is None:
        yield f"no file gives the model's size: it needs {counted(token_id + 1, 'embedding row')}"
    elif token_id < rows:
        yield f"the embedding row of {quote(token)} is untrained; tune the model before using it"
    elif will_resize:
        yield f"resize the embeddings to at least {token_id + 1:,} rows before using the model"
    else:
        resize = f"if you will resize the embeddings, add {option('will_resize')}"
        raise RefusedError(
            f"{quote(token)} would get id {token_id}, but {source}. {_reserved(bundle)}; {resize}"
        )


def _reserved(bundle: Bundle) -> str:
    ids = token_table(bundle).all_ids()
    spare = sorted(filter(is_reserved, ids), key=ids.__getitem__)
    if not spare:
        return "There is no reserved token to rename"
    examples = listed([quote(token) for token in spare[:_OFFERED]])
    return f"`tokmend rename` can reuse {counted(len(spare), 'reserved token')}, such as {examples}"
