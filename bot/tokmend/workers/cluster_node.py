"""What runs on a Dask worker: it puts a job's files on disk and hands it to a limited process."""

import asyncio
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from tokmend import __version__
from tokmend.core.errors import TokmendError
from tokmend.core.folders import Folder
from tokmend.core.loaders import Runtime
from tokmend.core.options import LintOptions
from tokmend.lint.selection import fingerprint
from tokmend.loaders.backends import backend_of
from tokmend.loaders.environments import prepare_like
from tokmend.processes.forking import ForkServers
from tokmend.workers.protocol import Answer, corpus_of, find_job, job_types, runtimes_for
from tokmend.workers.worker import Worker


class Shipment(msgspec.Struct, frozen=True):
    # The coordinator's. Every job has it, because a worker may join at any time.
    build: str
    job: str
    folder: Folder
    request: bytes


class _Slot:
    """A limited process, with the files of its last job, which the next one often needs too."""

    def __init__(self, scratch: Path, servers: ForkServers) -> None:
        scratch.mkdir(mode=0o700, exist_ok=True)
        self.worker = Worker(servers)
        self._directory = Path(tempfile.mkdtemp(dir=scratch))

    def unpack(self, folder: Folder, contents: Mapping[str, bytes]) -> Folder:
        present = {path.name for path in self._directory.iterdir()}
        for name in present - contents.keys():
            (self._directory / name).unlink()
        for name in contents.keys() - present:
            partial = self._directory / "partial"
            partial.write_bytes(contents[name])
            partial.replace(self._directory / name)
        return folder.map_files(lambda _, f: replace(f, path=str(self._directory / f.content_id)))

    def with_corpus(self, request: Any) -> Any:
        """Return the request with the unpacked copy of its corpus, if it has one."""
        if not (corpus := corpus_of(request)):
            return request
        file = replace(corpus.file, path=str(self._directory / corpus.file.content_id), stamp="")
        return replace(request, options=replace(request.options, corpus=replace(corpus, file=file)))


class _Node:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._servers = ForkServers()
        self._idle: list[_Slot] = []
        self._busy = 0
        self._released = False
        self._scratch: Path | None = None

    @contextmanager
    def slot(self, runtimes: Sequence[Runtime]) -> Iterator[_Slot]:
        with self._lock:
            self._scratch = _scratch()
            for runtime in runtimes:
                backend_of(runtime).warm_up(runtime, self._servers)
            slot = self._idle.pop() if self._idle else _Slot(self._scratch, self._servers)
            self._busy += 1
            self._released = False
        try:
            yield slot
        finally:
            with self._lock:
                self._busy -= 1
                self._idle.append(slot)
                self._tidy()

    def release(self) -> None:
        """End the processes and delete the files, as soon as no job is under way."""
        with self._lock:
            self._released = True
            self._tidy()

    def _tidy(self) -> None:
        if self._released and self._scratch and not self._busy:
            while self._idle:
                self._idle.pop().worker.close()
            self._servers.close()
            shutil.rmtree(self._scratch, ignore_errors=True)


_node = _Node()


@cache
def build() -> str:
    """Equal on two machines when they give the same findings."""
    library = metadata.version("tokenizers")
    return f"tokmend {__version__} (tokenizers {library}, rules {fingerprint(LintOptions())[:12]})"


def require_build(worker: str, found: str, wanted: str) -> None:
    if found != wanted:
        raise TokmendError(
            f"the Dask worker {worker} has {found}, but the coordinator has {wanted}. "
            "Install the same versions on both, and restart the worker."
        )


def run(shipment: bytes, contents: Mapping[str, bytes]) -> bytes:
    """Returns an encoded Answer."""
    order = msgspec.msgpack.decode(shipment, type=Shipment)
    try:
        require_build(_dask_worker().address, build(), order.build)
        request = msgspec.msgpack.decode(order.request, type=job_types(find_job(order.job))[0])
        request = _localised(request)
        with _node.slot(runtimes_for(order.folder, request)) as slot:
            folder = slot.unpack(order.folder, contents)
            request = slot.with_corpus(request)
            answer = slot.worker.run(order.job, folder, msgspec.msgpack.encode(request))
    except (TokmendError, OSError) as error:
        answer = Answer.of_error(error)
    return msgspec.msgpack.encode(answer)


async def install_defaults(runtimes: bytes) -> str | None:
    """Why the default runtimes cannot be had on this machine, if they cannot."""
    try:
        for runtime in msgspec.msgpack.decode(runtimes, type=list[Runtime]):
            await asyncio.to_thread(prepare_like, runtime, is_default=True)
    except TokmendError as error:
        return str(error)
    return None


def release() -> None:
    _node.release()


def _localised(value: Any) -> Any:
    """A request, with this machine's paths in place of the coordinator's."""
    match value:
        case Runtime():
            return _installed_here(value)
        case msgspec.Struct():
            fields = {name: _localised(field) for name, field in asdict(value).items()}
            if fields.get("memo_dir"):
                fields["memo_dir"] = str(_scratch() / "results")
            return replace(value, **fields)
        case tuple():
            return tuple(map(_localised, value))
    return value


@cache
def _installed_here(runtime: Runtime) -> Runtime:
    """Installs it if need be, which must not count against a job's limits."""
    try:
        return prepare_like(runtime)
    except TokmendError as error:
        raise TokmendError(f"on the Dask worker {_dask_worker().address}: {error}") from None


def _scratch() -> Path:
    """Inside the worker's own folder, which Dask clears even after a kill."""
    return Path(_dask_worker().local_directory, "tokmend")


def _dask_worker() -> Any:
    from distributed import get_worker

    return get_worker()
