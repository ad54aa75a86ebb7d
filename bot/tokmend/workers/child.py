"""The worker process: it limits itself, then runs one job after another."""

import gc
import math
import mmap
import os
import resource
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from tokmend.processes.child import read_frame, write_frame
from tokmend.processes.guard import Supervision, supervise
from tokmend.tokenizer.bundle import release_bundles
from tokmend.workers.protocol import STEP_BYTES, Answer, Order, find_job, job_types, write_step

_SECONDS_BETWEEN_COLLECTIONS = 5


def main(step_descriptor: int) -> None:
    shared = mmap.mmap(step_descriptor, STEP_BYTES)
    # Whatever a library prints must not get mixed up with the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _set_limit(resource.RLIMIT_CORE, 0)
    # Parsed files hold millions of objects, which automatic collections would visit in vain.
    gc.disable()
    collected = 0.0
    while frame := read_frame(sys.stdin.buffer):
        order = msgspec.msgpack.decode(frame, type=Order)
        write_frame(answers, msgspec.msgpack.encode(_run(order, shared)))
        release_bundles()
        if time.process_time() - collected > _SECONDS_BETWEEN_COLLECTIONS:
            gc.collect()
            collected = time.process_time()
    # Freeing every parsed file would only delay the exit.
    os._exit(0)


def _run(order: Order, shared: mmap.mmap) -> Answer:
    def renew() -> None:
        # The kernel enforces this, so it also ends a stuck worker whose parent was killed.
        _set_limit(resource.RLIMIT_CPU, math.ceil(time.process_time()) + order.limits.cpu_seconds)

    try:
        job = find_job(order.job)
        request = msgspec.msgpack.decode(order.request, type=job_types(job)[0])
        renew()
        _set_limit(resource.RLIMIT_AS, _address_space() + order.limits.memory_bytes)
        supervise(Supervision(partial(write_step, shared), renew, order.fatal_steps))
        return Answer(msgspec.msgpack.encode(job(order.folder, request)))
    except BaseException as error:
        return Answer.of_error(error)


def _set_limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    # macOS refuses to limit the address space.
    with suppress(ValueError, OSError):
        capped = value if hard == resource.RLIM_INFINITY else min(value, hard)
        resource.setrlimit(kind, (capped, hard))


def _address_space() -> int:
    """What earlier jobs left behind, which must not count against this one."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    except OSError:
        return 0


if __name__ == "__main__":
    main(int(sys.argv[1]))
