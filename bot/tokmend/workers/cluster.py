"""Run jobs on the workers of an existing Dask cluster."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

import msgspec

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.folders import Folder
from tokmend.core.loaders import Runtime
from tokmend.core.snapshots import NotCheckedError
from tokmend.workers import cluster_node
from tokmend.workers.cluster_files import ShippedFiles
from tokmend.workers.pool import Request, Result
from tokmend.workers.protocol import Answer, Job, corpus_of, job_name, job_types

# How long the scheduler may take to answer, and a cluster may be without workers.
PATIENCE_SECONDS = 20.0
_POLL_SECONDS = 2.0
_ATTEMPTS = 4
_MOST_THREADS = 2048


class ClusterWorkers:
    """Each thread of each Dask worker runs one limited process, as LocalWorkers would."""

    def __init__(self, address: str) -> None:
        self._address = address.strip()
        self._closing = threading.Event()
        self._client = _connect(self._address)
        try:
            self.size = self._await_workers()
            self._require_same_build()
        except BaseException:
            self._client.close()
            raise
        self._files = ShippedFiles(self._client, self.size)
        # Two to a slot, so that the next job is already there when one ends.
        threads = min(2 * self.size, _MOST_THREADS)
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="tokmend-cluster")

    def submit(
        self, job: Callable[[Folder, Request], Result], folder: Folder, request: Request
    ) -> Future[Result]:
        return self._threads.submit(self._run, job, folder, msgspec.msgpack.encode(request))

    def warm_up(self, runtimes: Sequence[Runtime]) -> None:
        """Each node starts its loaders with its first job."""

    def install_defaults(self, runtimes: Sequence[Runtime]) -> str | None:
        """Have every worker install them. Says which cannot, and why."""
        encoded = msgspec.msgpack.encode(runtimes)
        said = self._client.run(cluster_node.install_defaults, encoded, on_error="ignore")
        return next((f"on the Dask worker {at}: {why}" for at, why in said.items() if why), None)

    def _run(self, job: Job, folder: Folder, request: bytes) -> Any:
        for _ in range(_ATTEMPTS):
            try:
                answer = self._attempt(job, folder, request)
            except TokmendError:
                raise
            except Exception as error:
                # Dask moves a dead worker's tasks by itself, but not the files that it held.
                reason = f"{type(error).__name__}: {str(error)[:200]}"
                self._await_workers()
            else:
                return answer.unwrap(job)
        raise NotCheckedError(Status.ERROR, f"the cluster lost the job ({reason})")

    def _attempt(self, job: Job, folder: Folder, request: bytes) -> Answer:
        corpus = corpus_of(msgspec.msgpack.decode(request, type=job_types(job)[0]))
        with self._files.pack(folder, corpus) as (portable, contents):
            order = cluster_node.Shipment(cluster_node.build(), job_name(job), portable, request)
            task = self._client.submit(
                cluster_node.run, msgspec.msgpack.encode(order), contents, pure=False
            )
            while True:
                with suppress(TimeoutError):
                    return msgspec.msgpack.decode(task.result(_POLL_SECONDS), type=Answer)
                if task.status == "error":
                    raise task.exception()
                self._await_workers()

    def _await_workers(self) -> int:
        """The number of jobs that the cluster runs at once."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._closing.is_set():
            try:
                if slots := sum(self._ask(self._client.nthreads).values()):
                    return int(slots)
                problem = f"the Dask cluster at {self._address} has no workers"
            except Exception:
                problem = f"the Dask scheduler at {self._address} no longer answers"
            if time.monotonic() > deadline:
                raise TokmendError(problem)
            self._closing.wait(0.2)
        raise NotCheckedError(Status.ERROR, "the job was stopped")

    def _require_same_build(self) -> None:
        try:
            # The scheduler runs no job, but it has to find the function.
            self._client.run_on_scheduler(cluster_node.build)
            builds = self._client.run(cluster_node.build, on_error="return")
        except Exception as error:
            raise _cannot_run(f"scheduler {self._address}", error) from None
        for address, build in builds.items():
            if isinstance(build, str):
                cluster_node.require_build(address, build, cluster_node.build())
            # A worker that has just left is no reason to fail.
            elif not isinstance(build, OSError):
                raise _cannot_run(f"worker {address}", build)

    def _ask(self, method: Callable[..., Any], *arguments: object) -> Any:
        """Call the client, but do not wait for ever on a scheduler that hangs."""

        async def call() -> Any:
            return await method(*arguments)

        return self._client.sync(call, callback_timeout=PATIENCE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        with suppress(Exception):
            self._ask(self._client.run, cluster_node.release)
        with suppress(Exception):
            self._client.close()
        self._threads.shutdown()


def _cannot_run(node: str, error: BaseException) -> TokmendError:
    return TokmendError(f"the Dask {node} cannot run tokmend ({error}); install it there")


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise TokmendError("a Dask cluster needs an extra: install tokmend[cluster]") from None
    hint = "Give the address that `dask scheduler` prints, such as tcp://scheduler:8786."
    if not address:
        raise TokmendError(f"the cluster's address is empty. {hint}")
    try:
        return Client(
            address, timeout=PATIENCE_SECONDS, set_as_default=False, direct_to_workers=False
        )
    except Exception as error:
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise TokmendError(
            f"cannot reach a Dask scheduler at {address}: {reason}. {hint}"
        ) from None
