"""The child's side of a ChildProcess. Probes import it, so it uses the standard library alone."""

import ctypes
import math
import mmap
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO, NoReturn

from tokmend.processes.child import read_frame, write_frame

_PR_SET_PDEATHSIG = 1
# Looked up now, because loading a library between fork and exec can deadlock.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def serve(
    answer: Callable[[bytes], bytes | None], tidy: Callable[[], None] = lambda: None
) -> NoReturn:
    """Answer each request on the standard input, until it ends."""
    answers = _answers()
    _set_limit(resource.RLIMIT_CORE, 0)
    while request := read_frame(sys.stdin.buffer):
        if (reply := answer(request)) is not None:
            write_frame(answers, reply)
        tidy()
    # Freeing every parsed file would only delay the exit.
    os._exit(0)


def send_note(frame: bytes) -> None:
    """Send the parent a frame ahead of the answer, for `ChildProcess.take_note`."""
    write_frame(_answers(), frame)


@cache
def _answers() -> BinaryIO:
    # Whatever a library prints must not get mixed up with the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return answers


def allow_cpu(seconds: int) -> None:
    """From now on. The kernel enforces it, so it also ends a child whose parent was killed."""
    _set_limit(resource.RLIMIT_CPU, math.ceil(time.process_time()) + seconds)


def allow_memory(size: int) -> None:
    """Beyond what earlier requests left behind, which must not count against this one."""
    used = 0
    with suppress(OSError):
        used = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    _set_limit(resource.RLIMIT_AS, used + size)


def end_with_parent(parent: int | None = None) -> None:
    """Have the kernel end this process when the thread that started it ends, where it can.

    Given the id of the `parent` process, this also notices that it has died already.
    """
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if parent not in (None, os.getppid()):
        os._exit(1)


def _set_limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    # macOS refuses to limit the address space.
    with suppress(ValueError, OSError):
        capped = value if hard == resource.RLIM_INFINITY else min(value, hard)
        resource.setrlimit(kind, (capped, hard))
