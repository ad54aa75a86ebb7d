"""Find a model's embedding table and read a few of its rows, from the Hub or from disk."""

import asyncio
import posixpath
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tokmend.core.embeddings import Embeddings, EmbeddingTable
from tokmend.core.findings import Status
from tokmend.core.folders import Folder
from tokmend.core.limits import MB
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.text import quote
from tokmend.hub import safetensors
from tokmend.hub.ranges import read_range, unreadable
from tokmend.hub.safetensors import BadWeightsError, Matrix, ReadRange

if TYPE_CHECKING:
    from tokmend.hub.reader import HubReader

# Given a folder and its table's row count: the ids of the rows to read, the most needed first.
ChooseRows = Callable[[Folder, int], Future[tuple[int, ...]]]

_ROW_BUDGET_BYTES = MB // 2
_MOST_SHARDS = 4

# In the order in which loaders prefer them. A variant, such as fp16, has the same shapes.
_WEIGHT_FILES = (
    r"model\.safetensors",
    r"model\.safetensors\.index\.json",
    r"(model\.\w+|consolidated)\.safetensors",
    r"(model|consolidated)\.safetensors\.index(\.\w+)?\.json",
    r"adapter_model\.safetensors",
)
_TABLE = re.compile(
    r"(.*\.)?(embed_tokens|embed_in|wte|shared|tokens_embed|(word|tok|token)_emb(eddings?)?)"
    r"(\.base_layer|\.modules_to_save(\.default)?)?\.weight"
    r"|((model|backbone|transformer|rwkv)\.)?(embed|embeddings?)\.weight"
)
_HEAD = re.compile(
    r"(.*\.)?(lm_head|embed_out|proj_out|output_layer|output_projection|vocab_projector"
    r"|(lm_head|predictions)\.decoder)\.weight|(output|decoder|head)\.weight"
)
# Other modalities, and single layers, have tensors of the same names.
_NOT_TEXT = re.compile(r"vision|visual|image|audio|speech|codec|talker|depth_|\.\d+\.")
_LONGEST_NAME = 200


async def read_embeddings(
    snapshot: Snapshot, folder: Folder, reader: "HubReader | None", choose_rows: ChooseRows | None
) -> Embeddings:
    """Find the embedding table of a folder's model, and read the chosen rows.

    Absent or malformed weights give a reason in place of a table. A read that fails, and so might
    work another time, raises NotCheckedError. A local snapshot needs no reader.
    """
    try:
        read = _source(snapshot, folder, reader)
        return Embeddings(table=await _read_table(read, folder, choose_rows))
    except BadWeightsError as error:
        return Embeddings(reason=str(error))


async def _read_table(
    read: ReadRange, folder: Folder, choose_rows: ChooseRows | None
) -> EmbeddingTable:
    matrices, complete = await _find_matrices(read, _weights_file(folder))
    tables = [matrix for matrix in matrices if _is_table(matrix.name)]
    if not tables:
        raise BadWeightsError("the weights hold no token embedding table that tokmend knows")
    if packed := next((table for table in tables if table.is_packed), None):
        raise BadWeightsError(f"{quote(packed.name)} is quantised, so its shape may mislead")
    chosen = max(tables, key=lambda table: table.rows)
    heads = [matrix for matrix in matrices if matrix not in tables]
    head_rows = {head.rows for head in heads if not head.is_packed}
    table = EmbeddingTable(
        file=chosen.file,
        tensor=chosen.name,
        rows=chosen.rows,
        width=chosen.width,
        dtype=chosen.dtype,
        # Of several heads, one that disagrees with the table is the one that matters.
        head_rows=max(head_rows - {chosen.rows} or head_rows, default=None),
        other_rows=tuple(sorted({table.rows for table in tables} - {chosen.rows})),
        heads_known=not any(head.is_packed for head in heads) and (complete or bool(heads)),
    )
    wanted = await asyncio.wrap_future(choose_rows(folder, chosen.rows)) if choose_rows else ()
    sampled = await safetensors.read_rows(read, chosen, _affordable(chosen, wanted))
    return replace(table, sampled=sampled)


def _affordable(matrix: Matrix, wanted: Sequence[int]) -> list[int]:
    # The last row shows that the file holds as many as its header claims.
    ids = dict.fromkeys(row for row in (matrix.rows - 1, *wanted) if 0 <= row < matrix.rows)
    return list(ids)[: _ROW_BUDGET_BYTES // matrix.row_bytes]


def _weights_file(folder: Folder) -> str:
    for pattern in _WEIGHT_FILES:
        if found := next(
            filter(re.compile(rf"(\.\./[^/]+/)?{pattern}").fullmatch, folder.others), None
        ):
            return found
    raise BadWeightsError("there are no safetensors weights of a whole model beside the tokenizer")


async def _find_matrices(read: ReadRange, file: str) -> tuple[list[Matrix], bool]:
    """Return the tables and heads, and whether they are all that the model has."""
    if not file.endswith(".json"):
        return await safetensors.read_matrices(read, file, _is_table_or_head), True
    index, complete = await safetensors.read_index(read, file, _is_table)
    names = sorted(filter(_is_table_or_head, index), key=_is_table, reverse=True)
    shards = list(dict.fromkeys(index[name] for name in names))
    matrices = []
    for shard in shards[:_MOST_SHARDS]:
        safetensors.require_shard_name(file, shard)
        beside = posixpath.join(posixpath.dirname(file), shard)
        matrices += await safetensors.read_matrices(read, beside, _is_table_or_head)
    return matrices, complete and len(shards) <= _MOST_SHARDS


def _is_table(name: str) -> bool:
    return _is_named(_TABLE, name)


def _is_table_or_head(name: str) -> bool:
    return _is_table(name) or _is_named(_HEAD, name)


def _is_named(pattern: re.Pattern[str], name: str) -> bool:
    return (
        len(name) <= _LONGEST_NAME and not _NOT_TEXT.search(name) and bool(pattern.fullmatch(name))
    )


def _source(snapshot: Snapshot, folder: Folder, reader: "HubReader | None") -> ReadRange:
    async def read(name: str, start: int, length: int) -> bytes:
        path = folder.path_of(name)
        try:
            return await read_range(snapshot, reader, path, start, length)
        except NotCheckedError as error:
            if error.status is Status.NOT_FOUND and name not in folder.others:
                raise BadWeightsError(f"the shard {quote(name)} is missing") from None
            raise unreadable(path, error) from None

    return read
