"""One limited process, and the retries that turn its death into a verdict."""

import mmap
import os
import sys
import tempfile

import msgspec

from tokmend.core.findings import Status
from tokmend.core.folders import Folder
from tokmend.core.limits import MB, Limits
from tokmend.processes.child import ChildProcess, ProcessLostError
from tokmend.workers.protocol import STEP_BYTES, Answer, Order, read_step, write_step

_MOST_ATTEMPTS = 6
# A process keeps much of the memory that a large file took, so it is replaced afterwards.
_LARGE_INPUT = 24 * MB


class Worker:
    def __init__(self) -> None:
        self._step_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._step_file.truncate(STEP_BYTES)
        descriptor = self._step_file.fileno()
        self._step = mmap.mmap(descriptor, STEP_BYTES)
        self._abandoned = False
        # The current directory may be a repo, whose modules must never be imported.
        search_path = [path for path in sys.path if path and path != os.getcwd()]  # noqa: PTH109
        self._child = ChildProcess(
            [sys.executable, "-P", "-m", "tokmend.workers.child", str(descriptor)],
            {"PYTHONPATH": os.pathsep.join(search_path)},
            pass_fds=[descriptor],
        )

    def run(self, job: str, folder: Folder, request: bytes) -> Answer:
        size = folder.size()
        # A request can hold texts to encode, which cost far more than their bytes in a file.
        limits = Limits.for_input(size + 30 * len(request))
        try:
            return self._run(Order(job, folder, request, limits, fatal_steps={}))
        finally:
            if size > _LARGE_INPUT:
                self._child.stop()

    def _run(self, order: Order) -> Answer:
        reason, lost_before = "was stopped", False
        for _ in range(_MOST_ATTEMPTS):
            if self._abandoned:
                break
            write_step(self._step, "", "")
            try:
                frame = self._child.request(
                    msgspec.msgpack.encode(order), order.limits.wall_seconds
                )
                return msgspec.msgpack.decode(frame, type=Answer)
            except ProcessLostError as loss:
                reason = str(loss)
                step, detail = read_step(self._step)
                if loss.own_fault and step:
                    order.fatal_steps[step] = (reason, detail)
                elif lost_before:
                    break
                else:
                    lost_before = True
        return Answer(failure=Status.ERROR, reason=f"the job {reason}")

    def abandon(self) -> None:
        """End the job under way, from any thread, and take no more."""
        self._abandoned = True
        self._child.kill()

    def close(self) -> None:
        self._child.close()
        self._step.close()
        self._step_file.close()
