"""The worker's side of a probe: a child of the fork server that has imported one library."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tokmend.core.findings import Status
from tokmend.core.limits import MB, Limits
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders.integrity import require_whole
from tokmend.loaders.probe import ADDONS, DRIVER, Json
from tokmend.processes.child import ChildProcess, Process, ProcessLostError
from tokmend.processes.forking import Forked, ForkServers
from tokmend.processes.guard import at_end_of_job

# Makes tokmend importable, and nothing else that is installed beside it.
_BOOT = (
    "import sys, types; sys.modules['tokmend'] = package = types.ModuleType('tokmend'); "
    "package.__path__ = sys.argv[1:2]; import tokmend.loaders.probe as probe; probe.main()"
)
_ENVIRONMENT = {
    # Otherwise huggingface_hub finds the user's stored token and cached repos.
    "HF_HOME": os.devnull,
    "HF_TOKEN_PATH": os.devnull,
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_OFFLINE": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "PYTHONUTF8": "1",
}
# How much stays loaded, counted in file bytes: a few consumers, before and after an edit.
_HELD_BYTES, _MOST_HELD = 36 * MB, 6
# A process keeps much of the memory that a larger tokenizer took, so it is replaced afterwards.
_LARGE_INPUT = 12 * MB


@dataclass(frozen=True)
class Server:
    """How to start the fork server of one library."""

    library: str
    python: str
    # The source of its `Driver`.
    driver: str
    addons: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join((self.library, self.python, *self.addons))

    @property
    def launch(self) -> tuple[str, list[str], dict[str, str]]:
        """The name, command and environment for `ForkServers.start`."""
        command = [self.python, "-P", "-s", "-c", _BOOT, str(Path(__file__).parents[1])]
        own = {DRIVER: self.driver, ADDONS: json.dumps(self.addons)}
        return self.name, command, _ENVIRONMENT | own


@dataclass(frozen=True)
class Files:
    """What a probe is to open."""

    # Equal for the same bytes under the same names and options.
    key: Hashable
    # Writes them into a directory, and gives their size.
    write: Callable[[Path], int]
    # The arguments of the driver.
    options: Json


@cache
def _servers() -> ForkServers:
    return ForkServers(inherit=True)


class Probe(ChildProcess):
    """A process that keeps the last few tokenizers loaded, until the end of the job."""

    def __init__(self, server: Server, cpu_factor: int, servers: ForkServers | None = None) -> None:
        super().__init__()
        self._server, self._cpu_factor, self._servers = server, cpu_factor, servers or _servers()
        self._held: dict[Hashable, tuple[tempfile.TemporaryDirectory[str], int]] = {}
        self._is_vetted = False

    def launch(self) -> Process:
        self._require_whole_environment(every_file=not self._is_vetted)
        self._is_vetted = True
        return Forked(self._servers.start(*self._server.launch, self.errors), self.errors)

    def preload(self, files: Files) -> None:
        """Have it load the files while this process does something else."""
        if files.key in self._held:
            return
        where, size = self._lay_out(files)
        with suppress(OSError):
            self.tell(self._request("preload", where, size)[0])

    def ask_about(self, files: Files, operation: str, arguments: Json) -> bytes:
        where, size = self._lay_out(files)
        return self.ask(operation, where | arguments, size)

    def ask(self, operation: str, arguments: Json, size: int = 0) -> bytes:
        """Return the answer, or a failure if the files end the process. `size` sets the limits."""
        answer = self._answer(self._request(operation, arguments, size))
        if answer.startswith(b'{"failure"'):
            self._require_whole_environment(every_file=False)
        return answer

    def _require_whole_environment(self, *, every_file: bool) -> None:
        if self._server.python != sys.executable:
            require_whole(Path(self._server.python).parents[1], every_file=every_file)

    def _answer(self, request: tuple[bytes, float]) -> bytes:
        for _ in range(2):
            try:
                return self.request(*request)
            except ProcessLostError as loss:
                if loss.own_fault:
                    return json.dumps({"failure": {"reason": str(loss)}}).encode()
                reason = f"its probe {loss}"
            except OSError as error:
                reason = str(error)
        library, python = self._server.library, self._server.python
        raise NotCheckedError(Status.ERROR, f"{library} does not run under {python}: {reason}")

    def _request(self, operation: str, arguments: Json, size: int) -> tuple[bytes, float]:
        limits = Limits.for_input(size + 100 * sum(map(len, arguments.get("texts", ()))))
        allowance = limits.cpu_seconds * self._cpu_factor, limits.memory_bytes
        return json.dumps([operation, arguments, *allowance]).encode(), limits.wall_seconds

    def _lay_out(self, files: Files) -> tuple[Json, int]:
        """Write copies, since the files may be cache blobs or edits in memory."""
        if not (held := self._held.pop(files.key, None)):
            at_end_of_job(self._release)
            try:
                directory = tempfile.TemporaryDirectory(prefix="tokmend-")
                held = directory, files.write(Path(directory.name))
            except OSError as error:
                reason = f"cannot lay the files out for {self._server.library}: {error.strerror}"
                raise NotCheckedError(Status.ERROR, reason) from None
            self._release(keep=_HELD_BYTES - held[1])
        directory, size = self._held[files.key] = held
        return {"directory": directory.name, "options": files.options}, size

    def _release(self, keep: int = 0) -> None:
        """Drop the tokenizers that were used longest ago, down to this size."""
        for key in list(self._held):
            if len(self._held) < _MOST_HELD and sum(size for _, size in self._held.values()) < keep:
                break
            directory, size = self._held.pop(key)
            # One that has not answered may still be loading what nobody wants any more.
            if size > _LARGE_INPUT or self.is_behind:
                self.stop()
            directory.cleanup()
