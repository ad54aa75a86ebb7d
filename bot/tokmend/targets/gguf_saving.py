"""Give GGUF files an edited tokenizer: a new header, and then their own tensor bytes."""

import mmap
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from tokmend.core.arguments import option
from tokmend.core.errors import RefusedError
from tokmend.core.limits import MB
from tokmend.core.snapshots import Snapshot
from tokmend.targets.writing import Content
from tokmend.tokenizer.formats.gguf.extract import graft
from tokmend.tokenizer.formats.gguf.header import HeaderError, parse_header

_CHUNK_BYTES = 4 * MB
_HASH_NAME = re.compile(r"(sha256[-:])?[0-9a-f]{64}")


def gguf_contents(
    snapshot: Snapshot, extracts: Mapping[str, bytes], destination: Path
) -> dict[str, Content]:
    """The new content of each file that shares one of the edited extracts, by its path.

    Raises RefusedError unless the disk has room for all of them beside the old ones.
    """
    edited = {
        path: extracts[folder.prefix]
        for folder in snapshot.folders
        if folder.prefix in extracts
        for path in (folder.prefix, *folder.copies)
    }
    if edited and snapshot.root is None:
        raise RefusedError(
            f"{next(iter(edited))} is on the Hub, where tokmend reads only its header. "
            "Download it, and fix the copy."
        )
    files = {path: snapshot.ggufs[path] for path in edited}
    for path, file in files.items():
        if _HASH_NAME.fullmatch(Path(path).name) and destination / path == Path(
            snapshot.root or "", path
        ):
            raise RefusedError(
                f"{file.path} is named by its hash, which a fix would change. "
                f"Use {option('output')} to save a changed copy."
            )
    if files:
        _require_room(destination, sum(files[path].size + len(edited[path]) for path in files))
    return {path: _grafted(Path(files[path].path), edited[path]) for path in edited}


def _require_room(destination: Path, needed: int) -> None:
    folder = next(each for each in (destination, *destination.absolute().parents) if each.exists())
    if (free := shutil.disk_usage(folder).free) < needed:
        raise RefusedError(
            f"writing the GGUF beside the old one needs {needed / MB:,.0f} MB, and {folder} has "
            f"{free / MB:,.0f} MB free. Make room, or use {option('output')} on another disk."
        )


def _grafted(source: Path, extract: bytes) -> Iterator[bytes]:
    with source.open("rb") as stream:
        try:
            # Mapping the file reads only the pages that the header is on.
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                header = parse_header(mapped)  # type: ignore[arg-type]
        except (HeaderError, ValueError):
            raise RefusedError(f"{source} was changed by someone else meanwhile") from None
        yield graft(header, extract)
        stream.seek(header.data_offset)
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk
