from collections.abc import Iterator

from tokmend.core.embeddings import EmbeddingTable
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import JsonPath
from tokmend.rules import Bundle, Fix, FixLevel, Needs, Problem, Severity, counted, quote, rule
from tokmend.tokenizer.embedding_size import (
    declared_size,
    embedding_table,
    is_multimodal,
    padded_sizes,
)
from tokmend.tokenizer.model_config import is_adapter, own_config

# Models that pad their table round it up to a multiple of at least this.
_PADDING_STEP = 64


@rule(Severity.ERROR, FixLevel.SAFE, needs=Needs.WEIGHTS)
def vocab_size_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """`vocab_size` in config.json is not the size of the weights' embedding table.

    ## What it finds
    With `--weights`, a `vocab_size` that differs from the row count in the safetensors header.
    Rows that a multimodal model or a padding setting adds are allowed, and quantised tables,
    whose shapes mislead, are skipped.

    ## Who is hurt
    Everyone: loading the model fails with a size mismatch.

    ## Example
    ```json
    {"vocab_size": 32000}
    ```
    Two tokens were added for fine-tuning, so `model.embed_tokens.weight` has 32,002 rows.

    ## Fix
    Safe: sets `vocab_size` to the row count. It is offered when the output head agrees with the
    table and the model is one that transformers builds itself.
    """
    table = embedding_table(bundle)
    is_own = own_config(bundle).exists and not is_adapter(bundle)
    if not (table and is_own and (declared := declared_size(bundle))):
        return
    path, size = declared
    if size == table.rows or _is_accounted_for(bundle, table, size):
        return
    message = f"{quote(table.tensor)} in {table.file} has {counted(table.rows, 'row')}"
    if table.head_rows not in (None, table.rows):
        message += f" and the output head has {table.head_rows:,}"
    yield Problem(
        own_config(bundle).name,
        path,
        f"{path[-1]} is {size:,}, but {message}",
        fix=_fix(bundle, table, path, size),
        advice="Make the setting, the embedding table and the output head agree.",
    )


def _is_accounted_for(bundle: Bundle, table: EmbeddingTable, size: int) -> bool:
    if size in table.other_rows or table.rows in padded_sizes(bundle, size):
        return True
    if table.rows < size:
        return False
    if is_multimodal(bundle) and table.head_rows != table.rows:
        return True  # Rows for image or audio tokens, which the head never predicts.
    return _has_own_code(bundle) and table.rows % _PADDING_STEP == 0


def _has_own_code(bundle: Bundle) -> bool:
    auto_map = own_config(bundle).get("auto_map")
    return isinstance(auto_map, dict) and any(key.startswith("AutoModel") for key in auto_map)


def _fix(bundle: Bundle, table: EmbeddingTable, path: JsonPath, size: int) -> Fix | None:
    agreed = table.heads_known and table.head_rows in (None, table.rows) and not table.other_rows
    if not agreed or _has_own_code(bundle):
        return None
    paths = [path]
    if len(path) > 1 and own_config(bundle).get("vocab_size") == size:
        paths.append(("vocab_size",))
    return Fix(
        title="Make the weights load",
        summary=f"Set {path[-1]} to {table.rows}, the size of the weights, so that they load.",
        edits=[SetValue(own_config(bundle).name, place, table.rows) for place in paths],
        level=FixLevel.SAFE,
    )
