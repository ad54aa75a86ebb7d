"""What was read of a model's embedding table."""

from msgspec import Struct, field


class Embeddings(Struct, frozen=True, kw_only=True):
    # The safetensors file, relative to the tokenizer's folder, and the tensor in it.
    file: str
    tensor: str
    rows: int
    width: int
    dtype: str
    # Rows of the output head, when the weights hold a separate one.
    head_rows: int | None = None
    # The raw bytes of the rows that were asked for, by token id.
    sampled: dict[int, bytes] = field(default_factory=dict)
