"""One limited process, and the retries that turn its death into a verdict."""

import mmap
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable

import msgspec

from tokmend.core.findings import Status
from tokmend.core.folders import Folder
from tokmend.core.limits import MB, Limits
from tokmend.core.loaders import Runtime
from tokmend.loaders import on_demand
from tokmend.processes.child import ChildProcess, Process, ProcessLostError, child_environment
from tokmend.processes.forking import ForkServers
from tokmend.workers.protocol import PROGRESS, STEP_BYTES, Answer, Order, read_step, write_step

_MOST_ATTEMPTS = 6
# A process keeps much of the memory that a large file took, so it is replaced afterwards.
_LARGE_INPUT = 24 * MB


class Worker(ChildProcess):
    def __init__(
        self, servers: ForkServers, on_progress: Callable[[int, int], None] | None = None
    ) -> None:
        super().__init__()
        self._servers, self._on_progress = servers, on_progress
        self._step_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._step_file.truncate(STEP_BYTES)
        self._step = mmap.mmap(self._step_file.fileno(), STEP_BYTES)
        self._abandoned = False
        self._installed: dict[str, Runtime | str] = {}

    def launch(self) -> Process:
        variables, descriptors = self._servers.for_child()
        # The current directory may be a repo, whose modules must never be imported.
        search_path = [path for path in sys.path if path and path != os.getcwd()]  # noqa: PTH109
        step = self._step_file.fileno()
        # In a session of its own, the child is spared the terminal's Ctrl-C.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "tokmend.workers.child", str(step), str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env=child_environment(variables | {"PYTHONPATH": os.pathsep.join(search_path)}),
            pass_fds=[step, *descriptors],
            start_new_session=True,
        )

    def take_note(self, frame: bytes) -> bool:
        if (is_progress := frame.startswith(b"\0")) and self._on_progress:
            self._on_progress(*PROGRESS.unpack(frame))
        return is_progress

    def run(self, job: str, folder: Folder, request: bytes) -> Answer:
        size = folder.size()
        # A request can hold texts to encode, which cost far more than their bytes in a file.
        limits = Limits.for_input(size + 30 * len(request))
        order = Order(job, folder, request, limits, fatal_steps={}, installed=self._installed)
        try:
            while (answer := self._run(order)).needs:
                self._installed[answer.needs] = on_demand.install(answer.needs)
            return answer
        finally:
            if size > _LARGE_INPUT:
                self.stop()

    def _run(self, order: Order) -> Answer:
        reason, lost_before = "was stopped", False
        for _ in range(_MOST_ATTEMPTS):
            if self._abandoned:
                break
            write_step(self._step, "", "")
            try:
                frame = self.request(msgspec.msgpack.encode(order), order.limits.wall_seconds)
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
        self.kill()

    def close(self) -> None:
        super().close()
        self._step.close()
        self._step_file.close()
