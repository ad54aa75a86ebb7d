"""What config.json and the weights say about the size of the embedding table."""

import re
import sys
from collections.abc import Container

from tokmend.core.embeddings import EmbeddingTable
from tokmend.core.folders import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from tokmend.core.text import counted, quote
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import class_name
from tokmend.tokenizer.model_config import config_value, is_adapter, model_config, shown_name

MODALITY = re.compile(r"vision|visual|image|img|video|audio|speech|(?<![a-z])[be]o[ia](?![a-z])")
_EMBEDDING_MODULE = re.compile(
    r"embed_tokens|embed_in|\b(wte|shared|embed|embeddings?)\b|(word|tok|token)_emb|tokens_embed"
)


def embedding_table(bundle: Bundle) -> EmbeddingTable | None:
    return bundle.embeddings.table if bundle.embeddings else None


def declared_size(bundle: Bundle) -> tuple[JsonPath, int] | None:
    """The setting of config.json that sizes the text's embedding table."""
    config = model_config(bundle)
    path, _ = config_value(bundle, "vocab_size")
    # Beside a text_config, a `vocab_size` at the top is a leftover that models do not read.
    own = [] if len(path) == 1 and isinstance(config.get("text_config"), dict) else [path]
    # The decoder of a model that makes sound, like MusicGen, counts audio codes.
    has_codes = config.has("audio_encoder") or config.has("decoder", "num_codebooks")
    halves = ("encoder",) if has_codes else ("encoder", "decoder")
    # In order of trust: a speech model's own `vocab_size` may count its audio codes too.
    choices: list[list[JsonPath]] = [
        [("text_vocab_size",)],
        [("text_encoder", "vocab_size")],
        own,
        [("thinker_config", "text_config", "vocab_size")],
        [(half, "vocab_size") for half in halves],
    ]
    for paths in choices:
        sizes = [(path, size) for path in paths if is_id(size := config.get(*path)) and size > 0]
        if sizes:
            return max(sizes, key=lambda found: found[1])
    return None


def padded_sizes(bundle: Bundle, declared: int) -> set[int]:
    """The row counts that other settings make out of `vocab_size`."""

    def number(key: str) -> int:
        value = config_value(bundle, key)[1]
        return value if is_id(value) and value > 0 else 0

    steps = filter(None, map(number, ("pad_vocab_size_multiple", "make_vocab_size_divisible_by")))
    return {
        declared + number("additional_vocab_size"),
        number("padded_vocab_size"),
        # ALBERT and ELECTRA use this key for the width, which is far below any row count.
        number("embedding_size") if number("embedding_size") < 2 * declared else 0,
        *(declared + -declared % step for step in steps),
    }


def row_count(bundle: Bundle) -> tuple[int, str] | None:
    """The number of embedding rows, and a clause that says where it is from."""
    table, adapter = embedding_table(bundle), is_adapter(bundle)
    model = bundle.base if adapter else bundle
    if table:
        rows = table.rows
        source = f"{quote(table.tensor)} in {table.file} has {counted(rows, 'row')}"
    elif model and (declared := declared_size(model)) and not _is_ctc(bundle):
        rows = max(padded_sizes(model, declared[1]))
        config = shown_name(model_config(model))
        source = f"{config} gives the model {counted(rows, 'embedding row')} ({_caveat(bundle)})"
    else:
        return None
    is_saved = table is not None and table.file == ADAPTER_WEIGHTS
    return None if adapter and not is_saved and _trains_rows(bundle, rows) else (rows, source)


def _caveat(bundle: Bundle) -> str:
    if is_adapter(bundle):
        return "the adapter is not seen to save its own"
    if bundle.options.weights:
        return "the weights were not read"
    return "--weights reads the real count"


def _is_ctc(bundle: Bundle) -> bool:
    return "CTC" in f"{model_config(bundle).get('architectures')} {class_name(bundle)}"


def rows_trained_by_adapter(bundle: Bundle) -> Container[int]:
    """Return the ids whose embedding, or output row, an adapter's config says that it trains."""
    if not is_adapter(bundle):
        return ()
    modules = _trained_modules(bundle)
    is_whole = _EMBEDDING_MODULE.search(modules) or "lm_head" in modules
    return range(sys.maxsize) if is_whole else _trained_ids(bundle)


def _trains_rows(bundle: Bundle, rows: int) -> bool:
    """Whether an adapter's config says that it brings embeddings beyond its base's `rows`."""
    is_whole = _EMBEDDING_MODULE.search(_trained_modules(bundle)) is not None
    return is_whole or any(token_id >= rows for token_id in _trained_ids(bundle))


def _trained_modules(bundle: Bundle) -> str:
    config = bundle.json(ADAPTER_CONFIG)
    return f"{config.get('modules_to_save')} {config.get('target_modules')}"


def _trained_ids(bundle: Bundle) -> set[int]:
    config = bundle.json(ADAPTER_CONFIG)
    trained = config.get("trainable_token_indices") or config.get("token_indices")
    lists = trained.values() if isinstance(trained, dict) else [trained]
    return {item for listed in lists if isinstance(listed, list) for item in listed if is_id(item)}


def is_multimodal(bundle: Bundle) -> bool:
    return any(map(MODALITY.search, model_config(bundle).keys()))
