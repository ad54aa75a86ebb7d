"""Turn a target's GGUF files into tokenizer folders, reading nothing but their headers."""

import asyncio
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tokmend import __version__
from tokmend.core.findings import Skipped, Status
from tokmend.core.folders import GGUF, Base, FileRef, Folder, blob_id
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.tasks import gather_or_cancel
from tokmend.hub.ranges import read_range, unreadable
from tokmend.store.file_cache import FileCache
from tokmend.tokenizer.formats.gguf.extract import NO_TOKENIZER, read_extract
from tokmend.tokenizer.formats.gguf.header import OverLimitError, UnsupportedError, Value

if TYPE_CHECKING:
    from tokmend.hub.reader import HubReader

MAX_FILES = 500
# Each takes a few times its size in memory.
_HEADERS_AT_ONCE = 4
_FIRST_RULE = "invalid-gguf"
_NOT_READ = {
    r".*-(?!00001)\d{5}-of-\d{5}\.gguf": "later shards hold no tokenizer, and are not read",
    r"(.*[^a-z])?mmproj([^a-z].*)": "mmproj files hold no tokenizer, and are not read",
}


class GgufReader:
    """One for a session. A file's extract is kept in the cache, so it is read only once."""

    def __init__(self, cache: FileCache) -> None:
        self._cache = cache
        self._turn = asyncio.Semaphore(_HEADERS_AT_ONCE)
        # The next header is most likely another quant's, with the same long arrays.
        self._latest: dict[str, Value] = {}

    async def attach(
        self, snapshot: Snapshot, reader: "HubReader | None", held: ExitStack
    ) -> Snapshot:
        """Add a folder for each distinct tokenizer. `held` keeps their files from eviction."""
        reasons = {path: _why_not_read(path) for path in snapshot.ggufs}
        skipped = [Skipped(_FIRST_RULE, path, why) for path, why in reasons.items() if why]
        paths = sorted(path for path, why in reasons.items() if not why)
        unread = list(snapshot.unread)
        if len(paths) > MAX_FILES:
            reason = f"there are {len(paths):,} GGUF files, and only the first {MAX_FILES} are read"
            unread.append((Status.TOO_LARGE, reason))
        extracts: dict[str, FileRef] = {}

        async def read(path: str) -> None:
            try:
                extracts[path] = await self._extract(snapshot, path, reader)
                held.callback(self._cache.hold([extracts[path].content_id]))
            except NotCheckedError as error:
                skipped.append(Skipped(_FIRST_RULE, path, str(error)))
                failure = unreadable(path, error)
                unread.append((failure.status, str(failure)))

        await gather_or_cancel(map(read, paths[:MAX_FILES]))
        alike = defaultdict(list)
        for path, extract in sorted(extracts.items()):
            if extract.content_id == blob_id(NO_TOKENIZER):
                skipped.append(Skipped(_FIRST_RULE, path, "a GGUF file holds no tokenizer"))
            else:
                alike[extract].append(path)
        beside = {folder.prefix: folder for folder in snapshot.folders}
        found = [_folder(extract, each, beside) for extract, each in alike.items()]
        return replace(
            snapshot,
            folders=(*(() if snapshot.only_file else snapshot.folders), *found),
            skipped=tuple(sorted(skipped, key=lambda each: each.folder)),
            unread=tuple(unread),
        )

    async def _extract(self, snapshot: Snapshot, path: str, reader: "HubReader | None") -> FileRef:
        file = snapshot.ggufs[path]
        if reader and snapshot.repo and snapshot.revision and not file.content_id:
            file = await reader.identify(snapshot.repo, snapshot.revision, path)
        where = f"{snapshot.repo or file.path} {snapshot.revision} {path} {file.stamp}"
        key = f"{__version__} gguf {file.content_id or where}"
        if known := self._cache.recall(key):
            return known
        async with self._turn:
            read = partial(read_range, snapshot, reader, path)
            try:
                content = await read_extract(read, file.size, self._latest)
            except UnsupportedError as error:
                status = Status.TOO_LARGE if isinstance(error, OverLimitError) else Status.ERROR
                raise NotCheckedError(status, str(error)) from None
        return self._cache.remember(key, content)


def _why_not_read(path: str) -> str | None:
    name = posixpath.basename(path).lower()
    return next((why for pattern, why in _NOT_READ.items() if re.fullmatch(pattern, name)), None)


def _folder(extract: FileRef, paths: list[str], beside: Mapping[str, Folder]) -> Folder:
    first, *copies = paths
    # A tokenizer beside the file, or one folder up, is the one that it was converted from.
    directory = posixpath.dirname(first)
    source = beside.get(directory) or beside.get(posixpath.dirname(directory))
    base = Base(name=f"./{source.prefix}", relation="quantized", folder=source) if source else None
    return Folder(prefix=first, alias=first, files={GGUF: extract}, copies=tuple(copies), base=base)
