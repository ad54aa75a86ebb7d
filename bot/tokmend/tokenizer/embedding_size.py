"""What config.json and the weights say about the size of the embedding table."""

import re

from tokmend.core.embeddings import EmbeddingTable
from tokmend.core.text import counted, quote
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import class_name
from tokmend.tokenizer.model_config import config_value

MODALITY = re.compile(r"vision|visual|image|img|video|audio|speech|(?<![a-z])[be]o[ia](?![a-z])")


def embedding_table(bundle: Bundle) -> EmbeddingTable | None:
    return bundle.embeddings.table if bundle.embeddings else None


def declared_size(bundle: Bundle) -> tuple[JsonPath, int] | None:
    """The setting of config.json that sizes the text's embedding table."""
    config = bundle.config
    path, _ = config_value(bundle, "vocab_size")
    # Beside a text_config, a `vocab_size` at the top is a leftover that models do not read.
    own = [] if len(path) == 1 and isinstance(config.get("text_config"), dict) else [path]
    # A speech model's `vocab_size` may count its audio codes.
    choices: list[list[JsonPath]] = [
        [("text_vocab_size",)],
        own,
        [("encoder", "vocab_size"), ("decoder", "vocab_size")],
    ]
    for paths in choices:
        sizes = [(each, size) for each in paths if is_id(size := config.get(*each)) and size > 0]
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


def is_multimodal(bundle: Bundle) -> bool:
    return any(map(MODALITY.search, bundle.config.keys()))
