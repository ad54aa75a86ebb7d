"""Parse and write the header of a GGUF file: its keys and its table of tensors."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from tokmend.core.limits import MB
from tokmend.core.text import quote

MAGIC = b"GGUF"
MAX_HEADER_BYTES = 100 * MB
MAX_KEYS = 16_384
MAX_TENSORS = 131_072
# In all the arrays of one header. A vocabulary of 262,144 tokens has 800,000 with its merges.
MAX_STRINGS = 4_000_000
_MAX_NAME_BYTES = 65_535
_MAX_DIMENSIONS = 4
_ALIGNMENT = "general.alignment"

# For each ggml type: how many weights a block holds, and its size in bytes.
_BLOCKS = {
    **{kind: (1, size) for kind, size in {0: 4, 1: 2, 24: 1, 25: 2, 26: 4, 27: 8, 28: 8}.items()},
    **{kind: (32, size) for kind, size in {2: 18, 3: 20, 6: 22, 7: 24, 8: 34, 20: 18}.items()},
    **{kind: (256, size) for kind, size in enumerate((84, 110, 144, 176, 210, 292, 66), start=10)},
    **{kind: (256, size) for kind, size in {17: 74, 18: 98, 19: 50, 21: 110, 22: 82}.items()},
    **{kind: (256, size) for kind, size in {23: 136, 29: 56, 34: 54, 35: 66}.items()},
    30: (1, 2),
    39: (32, 17),
    40: (64, 36),
    41: (128, 18),
}

_U32, _U64 = struct.Struct("<I"), struct.Struct("<Q")
_ARRAY_HEAD = struct.Struct("<IQ")
# Bytes that are not UTF-8 become private-use characters, so unequal tokens stay unequal.
_STRAY_BYTES = {0xDC00 + byte: 0x10FF00 + byte for byte in range(0x80, 0x100)}


class Type(IntEnum):
    U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64 = range(13)


_CODES = dict(zip(Type, "BbHhIif?  Qqd", strict=True))


class HeaderError(Exception):
    """The bytes are no GGUF header. The message is a clause that says why."""


class UnsupportedError(HeaderError):
    """The header may be sound, but tokmend does not parse it."""


class OverLimitError(UnsupportedError):
    """A count or a length fits the file, but is past one of the limits."""


class IncompleteError(Exception):
    """More of the file is needed; the header has at least `needed` bytes."""

    def __init__(self, needed: int) -> None:
        self.needed = needed
        # The values that are complete, which the next attempt need not parse again.
        self.values: dict[str, Value] = {}


@dataclass(frozen=True, slots=True)
class Value:
    """A key's value as it is stored, so that writing it back changes no byte."""

    type: Type
    raw: bytes

    @classmethod
    def of(cls, value: Any) -> "Value":
        """Store a value with the type that llama.cpp asks of a tokenizer key."""
        if isinstance(value, bytes):
            return cls(Type.ARRAY, _ARRAY_HEAD.pack(Type.U8, len(value)) + value)
        if isinstance(value, list):
            item = {int: Type.I32, float: Type.F32}.get(type(value and value[0]), Type.STRING)
            items = b"".join(_pack(item, element) for element in value)
            return cls(Type.ARRAY, _ARRAY_HEAD.pack(item, len(value)) + items)
        kind = {bool: Type.BOOL, int: Type.U32, str: Type.STRING}[type(value)]
        return cls(kind, _pack(kind, value))

    @property
    def type_name(self) -> str:
        """Such as `u32` or `string[]`."""
        if self.type is Type.ARRAY:
            return f"{Type(self.raw[0]).name.lower()}[]"
        return self.type.name.lower()

    def decode(self) -> Any:
        """A number, a bool, a string or a list of them; an array of single bytes gives bytes."""
        if self.type is Type.STRING:
            return _strings(self.raw, 0, 1)[0]
        if self.type is not Type.ARRAY:
            return struct.unpack(f"<{_CODES[self.type]}", self.raw)[0]
        item, count = _ARRAY_HEAD.unpack_from(self.raw)
        if item == Type.STRING:
            return _strings(self.raw, _ARRAY_HEAD.size, count)
        if item in (Type.U8, Type.I8):
            return self.raw[_ARRAY_HEAD.size :]
        return list(struct.unpack_from(f"<{count}{_CODES[item]}", self.raw, _ARRAY_HEAD.size))

    def with_items(self, items: Mapping[int, Any]) -> "Value":
        """The array with some items replaced; the index just past its end appends one."""
        item, count = _ARRAY_HEAD.unpack_from(self.raw)
        cursor = _Cursor(self.raw, len(self.raw), _ARRAY_HEAD.size)
        pieces, index = [], 0
        for place, value in sorted(items.items()):
            pieces += [cursor.items(item, place - index), _pack(Type(item), value)]
            cursor.items(item, int(place < count))
            index = place + 1
        head = _ARRAY_HEAD.pack(item, max(count, index))
        return Value(Type.ARRAY, b"".join([head, *pieces, self.raw[cursor.at :]]))


@dataclass(frozen=True)
class Header:
    values: dict[str, Value]
    # Each tensor's dimensions, the fastest-changing first.
    shapes: dict[str, tuple[int, ...]]
    # The table of tensors as it is stored. Its offsets count from the start of the data.
    tensor_table: bytes
    version: int
    size: int
    # The length of the tensor data, as far as the table tells it.
    data_size: int

    @property
    def alignment(self) -> int:
        return int(self.values[_ALIGNMENT].decode()) if _ALIGNMENT in self.values else 32

    @property
    def data_offset(self) -> int:
        return self.size + -self.size % self.alignment

    @property
    def file_size(self) -> int:
        """The least length of the whole file."""
        return self.data_offset + self.data_size if self.data_size else self.size

    def rewritten(self, values: Mapping[str, Value]) -> bytes:
        """The bytes that go before the same tensor data, when the keys are `values`."""
        content = write_header(values, self.version, len(self.shapes)) + self.tensor_table
        return content + bytes(-len(content) % self.alignment)


def write_header(values: Mapping[str, Value], version: int = 3, tensors: int = 0) -> bytes:
    """A header up to its table of tensors. Without tensors, it is a whole GGUF file."""
    pieces = [MAGIC, struct.pack("<IQQ", version, tensors, len(values))]
    for key, value in values.items():
        pieces += [_pack(Type.STRING, key), _U32.pack(value.type), value.raw]
    return b"".join(pieces)


def parse_header(
    content: bytes, file_size: int | None = None, likely: Mapping[str, Value] | None = None
) -> Header:
    """Parse the start of a file of `file_size` bytes. Raises HeaderError or IncompleteError.

    A value that is in `likely` is recognised by its bytes, which is far quicker than parsing it.
    """
    cursor = _Cursor(content, len(content) if file_size is None else file_size)
    if cursor.take(min(len(MAGIC), cursor.file_size)) != MAGIC:
        raise HeaderError("it does not start with GGUF" if content else "it is empty")
    version = cursor.number(_U32)
    if version not in (2, 3):
        if version in (2 << 24, 3 << 24):
            raise UnsupportedError("it is big-endian")
        error = UnsupportedError if 3 < version < 100 else HeaderError
        raise error(f"it has version {version}, and llama.cpp reads 2 and 3")
    tensors = cursor.count("tensors", MAX_TENSORS, each=24)
    keys = cursor.count("keys", MAX_KEYS, each=13)
    values: dict[str, Value] = {}
    shapes: dict[str, tuple[int, ...]] = {}
    data_size = 0
    try:
        for _ in range(keys):
            key = cursor.name(values, "key")
            values[key] = cursor.value(likely.get(key) if likely else None)
        start = cursor.at
        for _ in range(tensors):
            name = cursor.name(shapes, "tensor")
            shapes[name], end = cursor.tensor()
            data_size = max(data_size, end)
    except IncompleteError as error:
        error.values = values
        raise
    header = Header(values, shapes, content[start : cursor.at], version, cursor.at, data_size)
    if _ALIGNMENT in values and (
        values[_ALIGNMENT].type is not Type.U32
        or header.alignment.bit_count() != 1
        or header.alignment > MB
    ):
        raise HeaderError(f"{_ALIGNMENT} is not a u32 and a power of two up to {MB:,}")
    return header


class _Cursor:
    """Reads forward, and checks every count and length before it uses it."""

    def __init__(self, content: bytes, file_size: int, at: int = 0) -> None:
        self.content = content
        self.file_size = file_size
        self.at = at
        self._place = "the header"
        self._strings_left = MAX_STRINGS

    def take(self, length: int) -> bytes:
        self._require(self.at + length)
        self.at += length
        return self.content[self.at - length : self.at]

    def number(self, layout: struct.Struct) -> int:
        return int(layout.unpack(self.take(layout.size))[0])

    def count(self, things: str, most: int, *, each: int) -> int:
        """A count of things that take at least `each` bytes."""
        count = self.number(_U64)
        if self.at + count * each > self.file_size:
            raise HeaderError(f"{self._place} counts {count:,} {things}, more than the file holds")
        if count > most:
            raise OverLimitError(f"it has {count:,} {things}; the limit is {most:,}")
        return count

    def name(self, earlier: Mapping[str, object], kind: str) -> str:
        self._place = "the header"
        length = self.number(_U64)
        if not 0 < length <= _MAX_NAME_BYTES:
            raise HeaderError(f"the name of a {kind} has {length:,} bytes")
        try:
            name = self.take(length).decode()
        except UnicodeDecodeError:
            raise HeaderError(f"the name of a {kind} is not UTF-8") from None
        if name in earlier:
            raise HeaderError(f"the {kind} {quote(name)} is there twice")
        self._place = quote(name) if kind == "key" else "the table of tensors"
        return name

    def value(self, likely: Value | None) -> Value:
        kind, start = self._type(), self.at
        if likely and likely.type is kind and self._starts_like(likely.raw):
            self._require(min(start + len(likely.raw), len(self.content) + 1))
            self.at += len(likely.raw)
            if likely.type_name == "string[]":
                self._count_strings(_ARRAY_HEAD.unpack_from(likely.raw)[1], start)
            return likely
        item, count = kind, 1
        if kind is Type.ARRAY:
            item = self._type()
            if item is Type.ARRAY:
                raise HeaderError(f"{self._place} is an array of arrays, which llama.cpp refuses")
            count = self.count("items", MAX_HEADER_BYTES, each=1)
        return Value(kind, self.content[start : self.at] + self.items(item, count))

    def tensor(self) -> tuple[tuple[int, ...], int]:
        """Read a tensor's shape, and work out where its data ends."""
        rank = self.number(_U32)
        if rank > _MAX_DIMENSIONS:
            raise HeaderError(f"a tensor has {rank:,} dimensions")
        *shape, kind, offset = struct.unpack(f"<{rank}QIQ", self.take(8 * rank + 12))
        weights = math.prod(shape)
        # Of a type that is newer than this table, only the first byte is known to exist.
        per_block, block_size = _BLOCKS.get(kind, (weights or 1, 1))
        return tuple(shape), offset + weights // per_block * block_size

    def items(self, item: int, count: int) -> bytes:
        if item != Type.STRING:
            return self.take(count * struct.calcsize(f"<{_CODES[Type(item)]}"))
        content, end, length_at, left = self.content, self.at, _U64.unpack_from, count
        self._count_strings(count, end)
        self._require(end + 8 * count)
        try:
            for left in range(count, 0, -1):  # noqa: B007
                end += 8 + length_at(content, end)[0]
        except (struct.error, OverflowError):
            end += 8 * left
        return self.take(end - self.at)

    def _count_strings(self, count: int, start: int) -> None:
        self._strings_left -= count
        if self._strings_left < 0 and start + 8 * count <= self.file_size:
            raise OverLimitError(f"it has more strings than the limit of {MAX_STRINGS:,}")

    def _starts_like(self, raw: bytes) -> bool:
        return raw.startswith(memoryview(self.content)[self.at : self.at + len(raw)])

    def _type(self) -> Type:
        number = self.number(_U32)
        if number >= len(Type):
            raise HeaderError(f"{self._place} has the unknown type {number}")
        return Type(number)

    def _require(self, end: int) -> None:
        if end > self.file_size:
            raise HeaderError(f"{self._place} runs past the end of the file")
        if end > MAX_HEADER_BYTES:
            raise OverLimitError(f"its header is over the limit of {MAX_HEADER_BYTES // MB} MB")
        if end > len(self.content):
            raise IncompleteError(end)


def _pack(kind: Type, value: Any) -> bytes:
    if kind is Type.STRING:
        encoded: bytes = value.encode()
        return _U64.pack(len(encoded)) + encoded
    return struct.pack(f"<{_CODES[kind]}", value)


def _strings(raw: bytes, end: int, count: int) -> list[str]:
    strings, length_at = [], _U64.unpack_from
    for _ in range(count):
        start = end + 8
        end = start + length_at(raw, end)[0]
        try:
            strings.append(raw[start:end].decode())
        except UnicodeDecodeError:
            strings.append(raw[start:end].decode(errors="surrogateescape").translate(_STRAY_BYTES))
    return strings
