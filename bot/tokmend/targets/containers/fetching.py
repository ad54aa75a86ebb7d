"""Turn a target's model files into tokenizer folders, without reading their weights."""

import asyncio
import posixpath
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tokmend import __version__
from tokmend.core.findings import Skipped, Status
from tokmend.core.folders import Base, FileRef, Folder, blob_id
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.tasks import gather_or_cancel
from tokmend.hub.ranges import read_range, unreadable
from tokmend.store.file_cache import FileCache
from tokmend.targets.containers import container_of
from tokmend.targets.containers.base import Container

if TYPE_CHECKING:
    from tokmend.hub.reader import HubReader

MAX_FILES = 500
# A header takes a few times its size in memory.
_FILES_AT_ONCE = 4


class Extractor:
    """Reads one kind of model file for a session. Extracts are cached, so each is read once."""

    def __init__(self, container: Container, cache: FileCache) -> None:
        self._container = container
        self._cache = cache
        self._turn = asyncio.Semaphore(_FILES_AT_ONCE)

    async def attach(
        self, snapshot: Snapshot, reader: "HubReader | None", held: ExitStack
    ) -> Snapshot:
        """Add a folder for each distinct tokenizer. `held` keeps their files from eviction."""
        kind = type(self._container)
        skipped, unread = list(snapshot.skipped), list(snapshot.unread)
        files = snapshot.model_files
        own = [path for path in sorted(files) if container_of(path, files[path].path) is kind]
        paths = []
        for path in own:
            if reason := kind.why_not_read(path):
                skipped.append(Skipped(kind.first_rule, path, reason))
            else:
                paths.append(path)
        if len(paths) > MAX_FILES:
            reason = f"there are {len(paths):,} {kind.name} files"
            unread.append((Status.TOO_LARGE, f"{reason}, and only the first {MAX_FILES} are read"))
        extracts: dict[str, FileRef] = {}

        async def read(path: str) -> None:
            try:
                extracts[path] = await self._extract(snapshot, path, reader)
                held.callback(self._cache.hold([extracts[path].content_id]))
            except NotCheckedError as error:
                skipped.append(Skipped(kind.first_rule, path, str(error)))
                failure = unreadable(path, error)
                unread.append((failure.status, str(failure)))

        await gather_or_cancel(map(read, paths[:MAX_FILES]))
        sharing = defaultdict(list)
        for path, extract in sorted(extracts.items()):
            if extract.content_id == blob_id(kind.no_tokenizer):
                reason = f"a {kind.name} file holds no tokenizer"
                skipped.append(Skipped(kind.first_rule, path, reason))
            else:
                sharing[extract].append(path)
        beside = {folder.prefix: folder for folder in snapshot.folders}
        found = [self._folder(extract, group, beside) for extract, group in sharing.items()]
        # The folder around a model file that was named alone is only its source.
        is_alone = snapshot.only_file in own
        return replace(
            snapshot,
            folders=(*(() if is_alone else snapshot.folders), *found),
            skipped=tuple(sorted(skipped, key=lambda skip: skip.folder)),
            unread=tuple(unread),
        )

    async def _extract(self, snapshot: Snapshot, path: str, reader: "HubReader | None") -> FileRef:
        file = snapshot.model_files[path]
        if reader and snapshot.repo and snapshot.revision and not file.content_id:
            file = await reader.identify(snapshot.repo, snapshot.revision, path)
        where = f"{snapshot.repo or file.path} {snapshot.revision} {path} {file.stamp}"
        key = f"{__version__} {self._container.name} {file.content_id or where}"
        if known := self._cache.recall(key):
            return known
        async with self._turn:
            read = partial(read_range, snapshot, reader, path)
            return self._cache.remember(key, await self._container.extract(read, file.size))

    def _folder(self, extract: FileRef, paths: list[str], beside: Mapping[str, Folder]) -> Folder:
        first, *copies = paths
        directory, name = posixpath.split(first)
        # A tokenizer beside the file, or one folder up, is the one that it was converted from.
        source = beside.get(directory) or beside.get(posixpath.dirname(directory))
        base = None
        if source:
            base = Base(name=f"./{source.prefix}", relation="quantized", folder=source)
        return Folder(
            prefix=first,
            files={name: extract},
            alias=first,
            container=self._container.name,
            copies=tuple(copies),
            base=base,
        )
