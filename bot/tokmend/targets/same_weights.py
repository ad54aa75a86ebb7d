"""Tell whether two versions of a tokenizer go with the same weight files."""

import asyncio
import filecmp
import hashlib
import os
import posixpath
from pathlib import Path

from tokmend.core.findings import Status
from tokmend.core.folders import FileRef, blob_id
from tokmend.core.lfs import MAX_POINTER_BYTES, parse_pointer
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.weight_files import is_export, weights_for
from tokmend.hub.manifest import Manifest
from tokmend.targets.session import Session

# By path, relative to their tokenizer's folder.
WeightFiles = dict[str, FileRef]

_SHA256_LENGTH = 64


async def weight_files(session: Session, snapshot: Snapshot, prefix: str) -> WeightFiles:
    """Find the weights of the tokenizer in `prefix`. Raises NotCheckedError."""
    if snapshot.root is not None:
        return await asyncio.to_thread(_on_disk, Path(snapshot.root), prefix)
    assert snapshot.repo
    info, manifest = await session.reader.describe(snapshot.repo, snapshot.revision)
    return await listed_weights(
        session, info, manifest or await session.reader.list_files(info), prefix
    )


def are_same_weights(before: WeightFiles, after: WeightFiles) -> bool:
    """Return True unless a file was overwritten or all were replaced.

    Added files do not count, nor do exports beside the weights that they are made from.
    """
    try:
        if shared := sorted(before.keys() & after.keys()):
            trained = [path for path in shared if not is_export(path)]
            return all(_same_content(before[path], after[path]) for path in trained or shared)
        renamed = (_same_content(old, new) for old in before.values() for new in after.values())
        return any(renamed) or not (before or after)
    except OSError as error:
        raise _unreadable(error) from None


def _on_disk(root: Path, prefix: str) -> WeightFiles:
    paths: list[str] = []
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        paths += (Path(directory, name).relative_to(root).as_posix() for name in names)
    try:
        files = {path: _local_file(root / path) for path in weights_for(prefix, paths)}
    except OSError as error:
        raise _unreadable(error) from None
    return _relative_to(prefix, files)


def _local_file(path: Path) -> FileRef:
    size = path.stat().st_size
    if 0 < size <= MAX_POINTER_BYTES and (pointer := parse_pointer(path.read_bytes())):
        return FileRef("", pointer.size, pointer.sha256)
    return FileRef(str(path), size)


async def listed_weights(
    session: Session, info: RepoInfo, manifest: Manifest, prefix: str
) -> WeightFiles:
    """Find them among a Hub repo's files. Only an id that the list lacks costs a request."""
    files = {}
    for path in weights_for(prefix, manifest.paths):
        if (listed := manifest.files.get(path)) and listed.size is not None:
            files[path] = FileRef("", listed.size, listed.content_id)
        else:
            files[path] = await session.reader.identify(info.name, info.revision or "", path)
        if not files[path].content_id:
            raise NotCheckedError(Status.ERROR, f"the Hub gives no checksum of {path}")
    return _relative_to(prefix, files)


def _relative_to(prefix: str, files: dict[str, FileRef]) -> WeightFiles:
    return {posixpath.relpath(f"/{path}", f"/{prefix}"): file for path, file in files.items()}


def _same_content(one: FileRef, other: FileRef) -> bool:
    if one.size != other.size:
        return False
    if one.path and other.path:
        return Path(one.path).samefile(other.path) or filecmp.cmp(one.path, other.path, False)
    if one.path or other.path:
        local, remote = (one, other) if one.path else (other, one)
        return _content_id(Path(local.path), like=remote.content_id) == remote.content_id
    # A file that moves into LFS gets another kind of id, and only its size can be compared.
    return one.content_id == other.content_id or len(one.content_id) != len(other.content_id)


def _content_id(path: Path, like: str) -> str:
    if len(like) != _SHA256_LENGTH:
        return blob_id(path.read_bytes())
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _unreadable(error: OSError) -> NotCheckedError:
    return NotCheckedError(Status.ERROR, f"cannot read {error.filename}: {error.strerror}")
