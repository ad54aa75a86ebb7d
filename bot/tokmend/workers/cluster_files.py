"""Send each large file to a Dask cluster once, and refer to it from then on."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from tokmend.core.corpus import Corpus
from tokmend.core.findings import Status
from tokmend.core.folders import FileRef, Folder, blob_id
from tokmend.core.limits import MB
from tokmend.core.snapshots import NotCheckedError

# A smaller file travels with its job, which costs less than a transfer of its own.
_SHARED_FROM = 32 * 1024
_KEPT_PER_SLOT = 128 * MB


class ShippedFiles:
    """Dask frees a file when the last reference to it goes, so eviction spares jobs under way."""

    def __init__(self, client: Any, slots: int) -> None:
        self._client = client
        # The Dask future and the size, by content id.
        self._kept = LRUCache[str, tuple[Any, int]](slots * _KEPT_PER_SLOT, lambda kept: kept[1])
        self._keeping = threading.Lock()
        self._sending = threading.Lock()

    @contextmanager
    def pack(
        self, folder: Folder, corpus: Corpus | None
    ) -> Iterator[tuple[Folder, dict[str, Any]]]:
        """Yield the folder without this machine's paths, and every content by its id."""
        contents = {}

        def pack(name: str, file: FileRef) -> FileRef:
            content_id = file.content_id or blob_id(_read(name, file))
            small = file.size < _SHARED_FROM
            contents[content_id] = (
                _read(name, file) if small else self._share(content_id, name, file)
            )
            return FileRef("", file.size, content_id)

        packed = folder.map_files(pack)
        if corpus:
            pack("the corpus", corpus.file)
        try:
            yield packed, contents
        except Exception:
            # They may have died with a worker before this client was told.
            self._forget(contents)
            raise

    def _share(self, content_id: str, name: str, file: FileRef) -> Any:
        if known := self._find(content_id):
            return known
        with self._sending:
            if known := self._find(content_id):
                return known
            (sent,) = self._client.scatter([_read(name, file)], hash=False, direct=False)
            with self._keeping, suppress(ValueError):  # It is larger than the whole cache.
                self._kept[content_id] = sent, file.size
            return sent

    def _find(self, content_id: str) -> Any:
        with self._keeping:
            sent, _ = self._kept.get(content_id, (None, 0))
        return sent if sent is not None and sent.status == "finished" else None

    def _forget(self, contents: dict[str, Any]) -> None:
        with self._keeping:
            for content_id, sent in contents.items():
                if content_id in self._kept and self._kept[content_id][0] is sent:
                    del self._kept[content_id]


def _read(name: str, file: FileRef) -> bytes:
    try:
        return Path(file.path).read_bytes()
    except OSError as error:
        raise NotCheckedError(Status.ERROR, f"cannot read {name}: {error.strerror}") from None
