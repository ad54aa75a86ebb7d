"""What was read of a model's embedding table."""

import struct

from msgspec import Struct, field

# Bytes for each value, of the safetensors types in which a table's shape is its true shape.
FLOAT_SIZES = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2, "F8_E4M3": 1, "F8_E5M2": 1}
_STRUCT_CODES = {"F64": "d", "F32": "f", "F16": "e", "BF16": "f"}


class EmbeddingTable(Struct, frozen=True, kw_only=True):
    # The safetensors file, relative to the tokenizer's folder, and the tensor in it.
    file: str
    tensor: str
    rows: int
    width: int
    dtype: str
    # Rows of the output head, when the weights hold a separate one.
    head_rows: int | None = None
    # Rows of other token tables of another size, such as a decoder's.
    other_rows: tuple[int, ...] = ()
    # False when the weights may hold a head whose size is not known.
    heads_known: bool = True
    # The raw bytes of the rows that were read, by token id.
    sampled: dict[int, bytes] = field(default_factory=dict)

    @property
    def has_plain_values(self) -> bool:
        """8-bit values mean nothing without scales that are kept elsewhere."""
        return self.dtype in _STRUCT_CODES

    def row(self, token_id: int) -> tuple[float, ...]:
        """Return the values of a sampled row."""
        raw = self.sampled[token_id]
        if self.dtype == "BF16":
            # These are the upper halves of 32-bit floats.
            widened = bytearray(2 * len(raw))
            widened[2::4], widened[3::4] = raw[::2], raw[1::2]
            raw = bytes(widened)
        return struct.unpack(f"<{self.width}{_STRUCT_CODES[self.dtype]}", raw)


class Embeddings(Struct, frozen=True, kw_only=True):
    """The table, or else why the weights give none."""

    table: EmbeddingTable | None = None
    reason: str = ""
