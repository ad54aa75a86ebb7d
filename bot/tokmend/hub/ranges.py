"""Read parts of a snapshot's large files, from the Hub or from disk."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError, Snapshot

if TYPE_CHECKING:
    from tokmend.hub.reader import HubReader


async def read_range(
    snapshot: Snapshot, reader: "HubReader | None", path: str, start: int, length: int
) -> bytes:
    """Read a range of a file, or less at its end. A local snapshot needs no reader."""
    if snapshot.root is not None:
        return await asyncio.to_thread(_read_disk, Path(snapshot.root, path), start, length)
    assert reader and snapshot.repo and snapshot.revision
    return await reader.read_range(snapshot.repo, snapshot.revision, path, start, length)


def unreadable(path: str, error: NotCheckedError) -> NotCheckedError:
    """Word a failed read. The target itself is there, so only a refusal keeps its status."""
    kept = error.status in (Status.DENIED, Status.TOO_LARGE)
    return NotCheckedError(error.status if kept else Status.ERROR, f"cannot read {path}: {error}")


def _read_disk(path: Path, start: int, length: int) -> bytes:
    try:
        if not path.is_file():
            raise NotCheckedError(Status.NOT_FOUND, "it is no regular file")
        if start >= path.stat().st_size:
            return b""
        with path.open("rb", buffering=0) as file:
            file.seek(start)
            return file.read(length)
    except OSError as error:
        status = Status.DENIED if isinstance(error, PermissionError) else Status.ERROR
        raise NotCheckedError(status, str(error.strerror)) from None
