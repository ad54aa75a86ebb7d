"""A warm child process that answers framed requests, without the parent's secrets.

multiprocessing and the pools built on it hand the whole environment to their children and
import the caller's main module again, so neither can be used here.
"""

import os
import re
import select
import signal
import struct
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, BinaryIO, Protocol

_LENGTH = struct.Struct("<Q")
_INHERITED = re.compile(
    r"PATH|LANG|LC_\w+|TMPDIR|(DY)?LD_LIBRARY_PATH|PYTHONHOME|XDG_CACHE_HOME|SSL_CERT_(FILE|DIR)"
)
_FIXED = {
    "HF_HUB_OFFLINE": "1",
    # tiktoken would keep each table under its relative path, and give it to the next repo.
    "TIKTOKEN_CACHE_DIR": "",
    "TOKENIZERS_PARALLELISM": "false",
    "RUST_BACKTRACE": "0",
    "PYTHONHASHSEED": "0",
    # Memory that glibc hands back after one tokenizer would be faulted in again for the next.
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    # Each thread's stack and arena would count against the memory limit.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
}
_OWN_FAULTS = {
    signal.SIGABRT: "aborts the process",
    signal.SIGSEGV: "crashes the process",
    signal.SIGBUS: "crashes the process",
    signal.SIGILL: "crashes the process",
    signal.SIGXCPU: "does not finish within the CPU limit",
}


class ProcessLostError(Exception):
    """The child ended before it answered."""

    def __init__(self, reason: str, *, own_fault: bool) -> None:
        super().__init__(reason)
        # False when the cause may lie outside the input: a kill, or a stalled machine.
        self.own_fault = own_fault


def write_frame(stream: BinaryIO, payload: bytes) -> None:
    """A frame is the payload's length, as 8 little-endian bytes, and then the payload."""
    stream.write(_LENGTH.pack(len(payload)))
    stream.write(payload)
    stream.flush()


def read_frame(stream: BinaryIO) -> bytes | None:
    header = stream.read(_LENGTH.size)
    return stream.read(_LENGTH.unpack(header)[0]) if len(header) == _LENGTH.size else None


def child_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The variables that a child gets. No token is among them."""
    inherited = {key: value for key, value in os.environ.items() if _INHERITED.fullmatch(key)}
    return {**inherited, **_FIXED, **(extra or {})}


def own_fault(exit_code: int) -> str | None:
    """How a child ended, if its input must have caused that."""
    return next((fault for number, fault in _OWN_FAULTS.items() if exit_code == -number), None)


class Process(Protocol):
    """What is used of `subprocess.Popen`."""

    stdin: Any
    stdout: Any
    returncode: Any

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...

    def kill(self) -> None: ...

    def __enter__(self) -> object: ...

    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> None: ...


class ChildProcess(ABC):
    """Starts on first use, and again after it is lost. The child sets its own limits."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._answered = False
        # It was told something, and has not answered since.
        self.is_behind = False
        self.errors = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115

    def start(self) -> Process:
        if self._process and self._process.poll() is not None:
            self.stop()
        if self._process is None:
            self._answered = False
            self.errors.truncate(0)
            self._process = self.launch()
        return self._process

    @abstractmethod
    def launch(self) -> Process:
        """Start the child, with `errors` as its standard error."""

    def take_note(self, frame: bytes) -> bool:
        """Handle a frame that comes ahead of the answer. Return False if it is the answer."""
        return False

    def tell(self, payload: bytes) -> None:
        """Send a request that gets no answer."""
        write_frame(self.start().stdin, payload)
        self.is_behind = True

    def request(self, payload: bytes, wall_seconds: float) -> bytes:
        process = self.start()
        try:
            answer = self._exchange(process, payload, wall_seconds)
        except ProcessLostError as loss:
            if not (loss.own_fault and self._answered) or process.returncode == -signal.SIGXCPU:
                raise
            # Freeing an earlier input can crash too, so only a new process can blame this one.
            answer = self._exchange(self.start(), payload, wall_seconds)
        self._answered, self.is_behind = True, False
        self.errors.truncate(0)
        return answer

    def _exchange(self, process: Process, payload: bytes, wall_seconds: float) -> bytes:
        try:
            write_frame(process.stdin, payload)
            while True:
                deadline = time.monotonic() + wall_seconds
                (length,) = _LENGTH.unpack(_read(process.stdout.fileno(), _LENGTH.size, deadline))
                if not self.take_note(frame := _read(process.stdout.fileno(), length, deadline)):
                    return frame
        except TimeoutError:
            self.stop()
            reason = f"gives no answer within {wall_seconds:.0f} s"
            raise ProcessLostError(reason, own_fault=False) from None
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=5)
            self.stop()
            raise self._loss(process.returncode) from None
        except BaseException:
            # An answer that is still on its way would be taken for the next request's.
            self.stop()
            raise

    def kill(self) -> None:
        """End the child from any thread; a request under way raises ProcessLostError."""
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        if process := self._process:
            self._process, self.is_behind = None, False
            process.kill()
            with suppress(BrokenPipeError), process:
                pass

    def close(self) -> None:
        self.stop()
        self.errors.close()

    def _loss(self, code: int) -> ProcessLostError:
        self.errors.seek(max(0, self.errors.seek(0, os.SEEK_END) - 2000))
        last_words = self.errors.read().decode(errors="replace").strip()
        if "memory allocation" in last_words or "MemoryError" in last_words:
            return ProcessLostError("needs more memory than the limit", own_fault=True)
        if fault := own_fault(code):
            return ProcessLostError(fault, own_fault=True)
        ending = f"is killed by signal {-code}" if code < 0 else f"exits with code {code}"
        last_line = last_words.rpartition("\n")[2][:200]
        return ProcessLostError(f"{ending}: {last_line}" if last_line else ending, own_fault=False)


def _read(descriptor: int, length: int, deadline: float) -> bytes:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    chunks = []
    while length:
        if not poller.poll(max(0.0, deadline - time.monotonic()) * 1000):
            raise TimeoutError
        if not (chunk := os.read(descriptor, min(length, 1 << 20))):
            raise EOFError
        chunks.append(chunk)
        length -= len(chunk)
    return b"".join(chunks)
