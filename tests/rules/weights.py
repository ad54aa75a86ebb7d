"""Tiny safetensors files, and folders with their embeddings read."""

import asyncio
import json
import random
import struct
from concurrent.futures import Future
from pathlib import Path

from msgspec.structs import replace

from tokmend.hub.weights import read_embeddings
from tokmend.targets.embedding_rows import wanted_rows
from tokmend.targets.local import local_snapshot

TABLE = "model.embed_tokens.weight"
HEAD = "lm_head.weight"


def random_rows(count, width=8):
    generator = random.Random(0)
    return [[generator.gauss(0, 1) for _ in range(width)] for _ in range(count)]


def pack(row, dtype):
    if dtype == "BF16":
        return b"".join(struct.pack("<f", value)[2:] for value in row)
    if dtype in ("U8", "F8_E4M3"):
        return bytes(len(row))
    return struct.pack(f"<{len(row)}{ {'F64': 'd', 'F32': 'f', 'F16': 'e'}[dtype] }", *row)


def with_header(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def safetensors(matrices, dtype="F16"):
    """A file's bytes, from each matrix's rows by its name."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, rows in matrices.items():
        content = b"".join(pack(row, dtype) for row in rows)
        offsets = [len(data), len(data) + len(content)]
        header[name] = {"dtype": dtype, "shape": [len(rows), len(rows[0])], "data_offsets": offsets}
        data += content
    return with_header(header, data)


def chooser(choose):
    """Choose rows in this process, in place of a worker."""

    def submit(folder, rows):
        future = Future()
        future.set_result(choose(folder, rows))
        return future

    return submit


def with_embeddings(directory, choose=wanted_rows):
    snapshot = local_snapshot(Path(directory))
    (folder,) = snapshot.folders
    found = asyncio.run(read_embeddings(snapshot, folder, None, chooser(choose)))
    return replace(folder, embeddings=found)
