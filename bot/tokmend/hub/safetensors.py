"""Read parts of safetensors files. Nothing that a header or an index says is trusted."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, TypeVar

import msgspec

from tokmend.core.embeddings import FLOAT_SIZES
from tokmend.core.folders import is_plain_path
from tokmend.core.limits import MB
from tokmend.core.text import quote

T = TypeVar("T")

# Takes a file's name, a start and a length. The result is short at the end of the file.
ReadRange = Callable[[str, int, int], Awaitable[bytes]]

_MAX_HEADER_BYTES = 25 * MB
_MAX_INDEX_BYTES = 32 * MB
_INDEX_START_BYTES = MB // 4
_LENGTH_BYTES = 8

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**48)]


class BadWeightsError(Exception):
    """The weights give no embedding table, and reading them again would not help."""


class _Entry(msgspec.Struct, frozen=True):
    dtype: str
    shape: tuple[_Count, ...]
    data_offsets: tuple[_Count, _Count]


class _Index(msgspec.Struct, frozen=True):
    weight_map: dict[str, str]


@dataclass(frozen=True)
class Matrix:
    """A tensor of two dimensions, and where its bytes lie."""

    file: str
    name: str
    dtype: str
    rows: int
    width: int
    start: int

    @property
    def is_packed(self) -> bool:
        """Whether a quantiser put several values in one element, so that the shape misleads."""
        return self.dtype not in FLOAT_SIZES or self.width == 1

    @property
    def row_bytes(self) -> int:
        return self.width * FLOAT_SIZES[self.dtype]


async def read_matrices(read: ReadRange, file: str, wanted: Callable[[str], bool]) -> list[Matrix]:
    """Return the matrices in a file whose names are wanted. Only the header is read."""
    prefix = await _read_exactly(read, file, 0, _LENGTH_BYTES)
    if prefix == b"version ":
        raise BadWeightsError(f"{file} is a Git LFS pointer")
    length = int.from_bytes(prefix, "little")
    if length > _MAX_HEADER_BYTES:
        limit = _MAX_HEADER_BYTES // MB
        raise BadWeightsError(
            f"{file} claims a header of {length:,} bytes; the limit is {limit} MB"
        )
    content = await _read_exactly(read, file, _LENGTH_BYTES, length)
    header = _decode(content, dict[str, msgspec.Raw], f"the header of {file}")
    matrices = []
    for name in filter(wanted, header):
        entry = _decode(header[name], _Entry, f"the entry of {quote(name)} in {file}")
        if len(entry.shape) != 2 or 0 in entry.shape:
            continue
        (rows, width), (start, end) = entry.shape, entry.data_offsets
        matrix = Matrix(file, name, entry.dtype, rows, width, _LENGTH_BYTES + length + start)
        if not matrix.is_packed and end - start != rows * matrix.row_bytes:
            raise BadWeightsError(f"the offsets of {quote(name)} in {file} do not fit its shape")
        matrices.append(matrix)
    return matrices


async def read_index(
    read: ReadRange, file: str, wanted: Callable[[str], bool]
) -> tuple[dict[str, str], bool]:
    """Return the shard of each tensor, and whether that is the whole index.

    A mixture of experts has megabytes of index, so its start will do if a wanted name is there.
    """
    content = await read(file, 0, _INDEX_START_BYTES)
    if len(content) == _INDEX_START_BYTES:
        with suppress(BadWeightsError):
            shards = _decode(content.rpartition(b'",')[0] + b'"}}', _Index, file).weight_map
            if any(map(wanted, shards)):
                return shards, False
        content += await read(file, len(content), _MAX_INDEX_BYTES + 1 - len(content))
    if len(content) > _MAX_INDEX_BYTES:
        raise BadWeightsError(f"{file} is over the limit of {_MAX_INDEX_BYTES // MB} MB")
    return _decode(content, _Index, file).weight_map, True


def require_shard_name(index: str, shard: str) -> None:
    if not (is_plain_path(shard) and shard.isprintable() and shard.endswith(".safetensors")):
        raise BadWeightsError(f"{index} names {quote(shard)}, which is no shard in its folder")


async def read_rows(read: ReadRange, matrix: Matrix, ids: Iterable[int]) -> dict[int, bytes]:
    """Neighbouring rows are read with one request."""
    runs: list[list[int]] = []
    for row in sorted(set(ids)):
        if runs and runs[-1][-1] == row - 1:
            runs[-1].append(row)
        else:
            runs.append([row])
    size = matrix.row_bytes
    reads = (
        _read_exactly(read, matrix.file, matrix.start + run[0] * size, len(run) * size)
        for run in runs
    )
    rows: dict[int, bytes] = {}
    # Every read ends before a failure is raised, so that none outlives the connection.
    for run, content in zip(
        runs, await asyncio.gather(*reads, return_exceptions=True), strict=True
    ):
        if isinstance(content, BaseException):
            raise content
        rows |= {row: content[n * size : (n + 1) * size] for n, row in enumerate(run)}
    return rows


async def _read_exactly(read: ReadRange, file: str, start: int, length: int) -> bytes:
    content = await read(file, start, length)
    if len(content) != length:
        raise BadWeightsError(f"{file} is cut short")
    return content


def _decode(content: bytes | msgspec.Raw, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(content, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise BadWeightsError(f"{what} is malformed") from None
