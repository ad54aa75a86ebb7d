"""Fetched files, kept by content, with a cap on the space that they take."""

import fcntl
import hashlib
import math
import os
import re
import tempfile
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from cachetools import LRUCache

from tokmend.core.errors import TokmendError
from tokmend.core.folders import FileRef
from tokmend.core.paths import cache_dir

_CONTENT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_BLOCK = 4096
# Another process may still need what it touched this recently.
_GRACE_SECONDS = 3600


class FileCache:
    """Safe to share between processes. A file's modification time is that of its last use."""

    def __init__(self, directory: Path | None = None) -> None:
        directory = directory or cache_dir()
        self.results_dir = directory / "results"
        # The space taken by files added since the last trim.
        self.added_bytes = 0
        self._directory, self._files = directory, directory / "files"
        self._verified = LRUCache[str, tuple[int, int]](20_000)
        self._held: Counter[str] = Counter()
        self._holding = threading.Lock()
        with _writing(self._files):
            self._files.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._in_use = os.open(directory / "files.lock", os.O_RDWR | os.O_CREAT, 0o600)
        self.close = weakref.finalize(self, os.close, self._in_use)
        with suppress(OSError):
            fcntl.flock(self._in_use, fcntl.LOCK_SH)

    @contextmanager
    def turn(self, purpose: str) -> Iterator[None]:
        """Wait until no other process or thread that shares this cache is at that work."""
        with _writing(self._directory):
            lock = (self._directory / f"{purpose}.lock").open("a")
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def find(self, content_id: str) -> FileRef | None:
        """Return the cached file. One that has been damaged on disk counts as absent."""
        if not _CONTENT_ID.fullmatch(content_id):
            return None
        path = self._path(content_id)
        try:
            status = os.stat(path)  # noqa: PTH116
            with self._holding:
                verified = self._verified.get(content_id)
            if verified != (status.st_size, status.st_mtime_ns):
                with open(path, "rb") as stream:  # noqa: PTH123
                    if not has_content_id(stream, status.st_size, content_id):
                        return None
            return self._mark_used(content_id, status.st_size)
        except OSError:
            return None

    @contextmanager
    def receive(self) -> Iterator["Incoming"]:
        with _writing(self._files):
            descriptor, name = tempfile.mkstemp(suffix=".tmp", dir=self._files)
        try:
            with os.fdopen(descriptor, "r+b", buffering=0) as stream:
                yield Incoming(stream, Path(name), self._admit)
        finally:
            Path(name).unlink(missing_ok=True)

    def remember(self, key: str, content: bytes) -> FileRef:
        """Store what was worked out from a file that is not in the cache, for `recall`."""
        with self.receive() as incoming:
            incoming.write(content)
            file = incoming.keep("")
        assert file
        with _writing(self.results_dir):
            self._note(key).parent.mkdir(parents=True, exist_ok=True)
            self._note(key).write_text(file.content_id)
        return file

    def recall(self, key: str) -> FileRef | None:
        with suppress(OSError, UnicodeDecodeError):
            os.utime(self._note(key))
            return self.find(self._note(key).read_text())
        return None

    def _note(self, key: str) -> Path:
        name = hashlib.sha256(os.fsencode(key)).hexdigest()
        return self.results_dir / name[:2] / name

    def hold(self, content_ids: Iterable[str]) -> Callable[[], None]:
        """Keep these from eviction until the result is called."""
        held = Counter(content_ids)
        with self._holding:
            self._held.update(held)

        def release() -> None:
            with self._holding:
                for content_id, count in held.items():
                    self._held[content_id] -= count
                    if not self._held[content_id]:
                        del self._held[content_id]

        return release

    def trim(self, max_bytes: int) -> int:
        """Evict the least recently used files and rule results; returns the bytes freed.

        A cache may hold millions of files, so they are counted by age instead of being sorted.
        """
        self.added_bytes = 0
        now = time.time()
        with self._alone() as alone:

            def may_go(entry: os.DirEntry[str], status: os.stat_result) -> bool:
                if alone and not entry.name.endswith(".tmp"):
                    return entry.name not in self._held
                return entry.name not in self._held and now - status.st_mtime > _GRACE_SECONDS

            excess = -max_bytes
            by_age: Counter[int] = Counter()
            for entry, status in self._entries():
                excess += _space(status)
                by_age[_age_class(now, status)] += _space(status) * may_go(entry, status)
            shares = _oldest(by_age, excess)
            freed = 0
            for entry, status in self._entries() if shares else ():
                with self._holding, suppress(OSError):
                    if shares[age := _age_class(now, status)] > 0 and may_go(entry, status):
                        Path(entry).unlink()
                        shares[age] -= _space(status)
                        freed += _space(status)
        return freed

    @contextmanager
    def _alone(self) -> Iterator[bool]:
        """Whether no other process has the cache open; none can open it inside the block."""
        try:
            fcntl.flock(self._in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            alone = True
        except OSError:
            alone = False
        try:
            yield alone
        finally:
            with suppress(OSError):
                fcntl.flock(self._in_use, fcntl.LOCK_SH)

    def _entries(self) -> Iterator[tuple[os.DirEntry[str], os.stat_result]]:
        folders = [str(self._files), str(self.results_dir)]
        while folders:
            with suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                        continue
                    with suppress(FileNotFoundError):
                        yield entry, entry.stat(follow_symlinks=False)

    def _admit(self, temporary: Path, content_id: str, size: int) -> FileRef:
        path = Path(self._path(content_id))
        path.parent.mkdir(exist_ok=True)
        # No fsync: what a power cut damages fails its hash, and is fetched again.
        temporary.replace(path)
        self.added_bytes += max(size, _BLOCK)
        return self._mark_used(content_id, size)

    def _mark_used(self, content_id: str, size: int) -> FileRef:
        path, now = self._path(content_id), time.time_ns()
        os.utime(path, ns=(now, now))
        with self._holding:
            self._verified[content_id] = (size, now)
        return FileRef(path, size, content_id)

    def _path(self, content_id: str) -> str:
        return f"{self._files}/{content_id[:2]}/{content_id}"


class Incoming:
    """A download on its way into the cache."""

    def __init__(
        self, stream: IO[bytes], path: Path, admit: Callable[[Path, str, int], FileRef]
    ) -> None:
        self._stream = stream
        self._path = path
        self._admit = admit

    def write(self, chunk: bytes) -> None:
        with _writing(self._path.parent):
            rest = memoryview(chunk)
            while rest:
                rest = rest[self._stream.write(rest) :]

    def keep(self, content_id: str) -> FileRef | None:
        """Store the content unless the id names other bytes. An empty id is worked out."""
        with _writing(self._path.parent):
            size = self._stream.tell()
            if content_id and not has_content_id(self._stream, size, content_id):
                return None
            content_id = content_id or _digest(self._stream, "sha1", b"blob %d\0" % size)
            return self._admit(self._path, content_id, size)


def has_content_id(stream: IO[bytes], size: int, content_id: str) -> bool:
    header = b"blob %d\0" % size
    if len(content_id) == 40:
        return _digest(stream, "sha1", header) == content_id
    # An LFS hash, or a blob id in a repo whose git uses SHA-256.
    return any(_digest(stream, "sha256", prefix) == content_id for prefix in (b"", header))


def _digest(stream: IO[bytes], algorithm: str, prefix: bytes) -> str:
    digest = hashlib.new(algorithm, prefix, usedforsecurity=False)
    stream.seek(0)
    while chunk := stream.read(1 << 16):
        digest.update(chunk)
    return digest.hexdigest()


def _age_class(now: float, status: os.stat_result) -> int:
    """Put an age in a class, within which ages differ by at most 2%."""
    return int(50 * math.log(max(now - status.st_mtime, 0.001)))


def _oldest(by_age: Counter[int], excess: int) -> Counter[int]:
    """Return how many bytes each age class has to give up, the oldest first."""
    shares: Counter[int] = Counter()
    for age in sorted(by_age, reverse=True):
        shares[age] = min(excess, by_age[age])
        excess -= shares[age]
    return +shares


def _space(status: os.stat_result) -> int:
    return math.ceil(status.st_size / _BLOCK) * _BLOCK


@contextmanager
def _writing(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TokmendError(
            f"cannot write to the file cache in {directory}: {error.strerror}. "
            "XDG_CACHE_HOME moves the cache, and `tokmend prune` shrinks it."
        ) from None
