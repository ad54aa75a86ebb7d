"""Run jobs in limited processes."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from queue import LifoQueue
from threading import Semaphore
from typing import Any, Protocol, Self, TypeVar

import msgspec

from tokmend.core.folders import Folder
from tokmend.core.limits import MB
from tokmend.core.loaders import Runtime
from tokmend.loaders.backends import backend_of
from tokmend.processes.forking import ForkServers
from tokmend.workers.progress import CorpusProgress
from tokmend.workers.protocol import Job, job_name, runtimes_for
from tokmend.workers.worker import Worker

Request = TypeVar("Request")
Result = TypeVar("Result")

_MOST_BY_DEFAULT = 8
# Such a tokenizer takes 2 GB or so in a worker and its loaders, and keeps two cores busy.
_LARGE_INPUT = 20 * MB


class Workers(Protocol):
    """A job is a module-level function whose request and result msgspec can encode.

    Its future raises the TokmendError that the job raised, or NotCheckedError if the job was lost.
    """

    size: int

    def submit(
        self, job: Callable[[Folder, Request], Result], folder: Folder, request: Request
    ) -> Future[Result]: ...

    def warm_up(self, runtimes: Sequence[Runtime]) -> None:
        """Start what the coming jobs need, without waiting for it."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...


class LocalWorkers:
    """Processes on this machine. They start when they are first needed, and stay warm."""

    def __init__(self, size: int | None = None) -> None:
        self.size = size or min(_cores(), _MOST_BY_DEFAULT)
        self._servers = ForkServers()
        self._warm: set[Runtime] = set()
        progress = CorpusProgress()
        self._workers = [Worker(self._servers, progress) for _ in range(self.size)]
        # The worker that was used last is the likeliest to have the next job's files parsed.
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._large_jobs = Semaphore(max(1, self.size // 2))
        self._threads = ThreadPoolExecutor(self.size, thread_name_prefix="tokmend-worker")

    def submit(
        self, job: Callable[[Folder, Request], Result], folder: Folder, request: Request
    ) -> Future[Result]:
        self.warm_up(runtimes_for(folder, request))
        return self._threads.submit(self._run, job, folder, msgspec.msgpack.encode(request))

    def warm_up(self, runtimes: Sequence[Runtime]) -> None:
        for runtime in set(runtimes) - self._warm:
            self._warm.add(runtime)
            backend_of(runtime).warm_up(runtime, self._servers)

    def _run(self, job: Job, folder: Folder, request: bytes) -> Any:
        with self._large_jobs if folder.size() > _LARGE_INPUT else nullcontext():
            worker = self._idle.get()
            try:
                return worker.run(job_name(job), folder, request).unwrap(job)
            finally:
                self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.abandon()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()
        self._servers.close()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
