from collections.abc import Iterator

from tokmend.jsonedit.pointers import is_id
from tokmend.rules import Bundle, Evidence, Needs, Problem, Severity, counted, quote, rule
from tokmend.rules.weights._sizes import (
    MODALITY,
    declared_size,
    embedding_table,
    is_multimodal,
    padded_sizes,
)
from tokmend.tokenizer.classes import class_name
from tokmend.tokenizer.entries import TokenEntry, token_entry
from tokmend.tokenizer.formats import base_vocabulary, working_pipeline
from tokmend.tokenizer.model_config import is_adapter
from tokmend.tokenizer.tokens import (
    TokenTable,
    assigned_ids,
    config_added_tokens,
    legacy_added_tokens,
    place_of,
    token_table,
)


@rule(Severity.ERROR, uses=Needs.WEIGHTS)
def token_beyond_embeddings(bundle: Bundle) -> Iterator[Problem]:
    """A token's id has no row in the model's embedding table.

    ## What it finds
    Ids at or above the table's row count: that of the safetensors header with `--weights`, or
    else `vocab_size` in config.json. More rows than tokens is normal padding. Image and audio
    placeholders, adapters and CTC models, which embed no tokens, are left out.

    ## Who is hurt
    Anyone whose text holds such a token gets an index error, or a device-side assert on a GPU.
    Converters to GGUF and CTranslate2 may refuse the model.

    ## Example
    `<mask>` has id 50264 and the table has 50,264 rows, so its last row is 50263.

    ## Fix
    None: remove the tokens, or resize the embeddings and train the new rows. Raising `vocab_size`
    alone only causes `vocab-size-mismatch`.
    """
    if is_adapter(bundle):
        return
    if (limit := _row_count(bundle)) and base_vocabulary(bundle):
        rows, source = limit
        if token_table(bundle).max_id >= rows and (beyond := _beyond(bundle, rows)):
            yield _problem(bundle, beyond, rows, source)


def _row_count(bundle: Bundle) -> tuple[int, str] | None:
    """The count, and a clause that says where it is from."""
    if table := embedding_table(bundle):
        return table.rows, f"{quote(table.tensor)} in {table.file} has {counted(table.rows, 'row')}"
    declared = declared_size(bundle)
    if declared is None or _is_ctc(bundle):
        return None
    rows = max(padded_sizes(bundle, declared[1]))
    hint = (
        "the weights were not read" if bundle.options.weights else "--weights reads the real count"
    )
    return rows, f"config.json gives the model {counted(rows, 'embedding row')} ({hint})"


def _is_ctc(bundle: Bundle) -> bool:
    return "CTC" in f"{bundle.config.get('architectures')} {class_name(bundle)}"


def _beyond(bundle: Bundle, rows: int) -> dict[str, int]:
    table = token_table(bundle)
    found = {token: i for token, i in table.added.items() if i >= rows}
    if table.base.max_id >= rows:
        found |= {token: i for token, i in table.base.ids.items() if i >= rows}
    # A second name for a taken id lands at the end; token-name-conflict reports that.
    known = assigned_ids(bundle).keys() | (found.keys() & table.base.ids.keys())
    renamed = {
        entry.content
        for entry in _declared(bundle)
        if entry.content not in known and entry.id != found.get(entry.content)
    }
    excused = renamed | _placeholders(bundle, table, found)
    return {token: i for token, i in found.items() if token not in excused}


def _declared(bundle: Bundle) -> list[TokenEntry]:
    return config_added_tokens(bundle) or legacy_added_tokens(bundle)


def _placeholders(bundle: Bundle, table: TokenTable, found: dict[str, int]) -> set[str]:
    """Tokens that the model swaps for image or audio features before it embeds the text."""
    config = bundle.tokenizer_config
    named = config.get("extra_special_tokens")
    values = [config.get(key) for key in filter(MODALITY.search, config.keys())]
    if isinstance(named, dict):
        values += [named[key] for key in filter(MODALITY.search, named)]
    tokens = {entry.content for value in values if (entry := token_entry(value, config.name, ()))}
    if bundle.config.readable and is_multimodal(bundle):
        keys = filter(MODALITY.search, bundle.config.keys())
        ids = [bundle.config.get(key) for key in keys if "token" in key]
        tokens |= {table.added_by_id.get(i, "") for i in ids if is_id(i)}
        tokens |= {each for each in found.keys() & table.added if MODALITY.search(each.lower())}
    return tokens


def _problem(bundle: Bundle, beyond: dict[str, int], rows: int, source: str) -> Problem:
    token = min(beyond, key=beyond.__getitem__)
    subject = f"{quote(token)} has id {beyond[token]}"
    if len(beyond) > 1:
        subject = f"{len(beyond):,} tokens, from {quote(token)} on, have ids {beyond[token]} and up"
    loaded = working_pipeline(bundle)
    shown = loaded.encode(token, special=False) if loaded else ()
    ids = shown if beyond[token] in shown else (beyond[token],)
    return Problem(
        *place_of(bundle, token),
        f"{subject}, but {source}",
        count=len(beyond),
        evidence=[Evidence(token, ids, f"ids below {rows}")],
        advice="Remove the tokens, or resize the model's embeddings and train the new rows.",
    )
