"""A GGUF file as a container. Only its header is read, and saving copies its tensors."""

import mmap
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from tokmend.core.errors import RefusedError
from tokmend.core.findings import Status
from tokmend.core.limits import MB
from tokmend.core.snapshots import NotCheckedError
from tokmend.targets.containers.base import Container
from tokmend.tokenizer.formats.gguf import header
from tokmend.tokenizer.formats.gguf.adapter import CONTAINER
from tokmend.tokenizer.formats.gguf.extract import NO_TOKENIZER, ReadRange, graft, read_extract

_CHUNK_BYTES = 4 * MB
_NOT_READ = {
    r".*-(?!00001)\d{5}-of-\d{5}\.gguf": "later shards hold no tokenizer, and are not read",
    r"(.*[^a-z])?mmproj([^a-z].*)": "mmproj files hold no tokenizer, and are not read",
}


class GgufFile(Container):
    name, suffix, magic = CONTAINER, ".gguf", header.MAGIC
    first_rule = "invalid-gguf"
    no_tokenizer = NO_TOKENIZER

    def __init__(self) -> None:
        # The next header is most likely another quant's, with the same long arrays.
        self._latest_values: dict[str, header.Value] = {}

    @staticmethod
    def why_not_read(path: str) -> str | None:
        name = posixpath.basename(path).lower()
        return next((why for names, why in _NOT_READ.items() if re.fullmatch(names, name)), None)

    async def extract(self, read: ReadRange, size: int) -> bytes:
        try:
            return await read_extract(read, size, self._latest_values)
        except header.OverLimitError as error:
            raise NotCheckedError(Status.TOO_LARGE, str(error)) from None
        except header.UnsupportedError as error:
            raise NotCheckedError(Status.ERROR, str(error)) from None

    @staticmethod
    def repacked(source: Path, extract: bytes) -> Iterator[bytes]:
        with source.open("rb") as stream:
            try:
                # Mapping the file reads only the pages that the header is on.
                with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                    old = header.parse_header(mapped)  # type: ignore[arg-type]
            except (header.HeaderError, ValueError):
                raise RefusedError(f"{source} was changed by someone else meanwhile") from None
            yield graft(old, extract)
            stream.seek(old.data_offset)
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk
