"""The worker process: it limits itself, then runs one job after another."""

import gc
import mmap
import sys
import time
from functools import partial

import msgspec

from tokmend.loaders.on_demand import RuntimeNeeded, provided, with_needed_runtimes
from tokmend.processes.guard import Supervision, supervised
from tokmend.processes.serving import allow_cpu, allow_memory, end_with_parent, send_note, serve
from tokmend.tokenizer.bundle import release_bundles
from tokmend.workers.protocol import (
    PROGRESS,
    STEP_BYTES,
    Answer,
    Order,
    find_job,
    job_types,
    write_step,
)

_SECONDS_BETWEEN_COLLECTIONS = 5


def main(step_descriptor: int, parent: int) -> None:
    end_with_parent(parent)
    shared = mmap.mmap(step_descriptor, STEP_BYTES)
    # Parsed files hold millions of objects, which automatic collections would visit in vain.
    gc.disable()
    collected = 0.0

    def tidy() -> None:
        nonlocal collected
        release_bundles()
        if time.process_time() - collected > _SECONDS_BETWEEN_COLLECTIONS:
            gc.collect()
            collected = time.process_time()

    serve(lambda frame: msgspec.msgpack.encode(_run(frame, shared)), tidy)


def _run(frame: bytes, shared: mmap.mmap) -> Answer:
    order = msgspec.msgpack.decode(frame, type=Order)
    renew = partial(allow_cpu, order.limits.cpu_seconds)
    try:
        job = find_job(order.job)
        request = msgspec.msgpack.decode(order.request, type=job_types(job)[0])
        renew()
        allow_memory(order.limits.memory_bytes)
        supervision = Supervision(
            partial(write_step, shared), renew, _send_progress, order.fatal_steps
        )
        with supervised(supervision), provided(order.installed):
            request = with_needed_runtimes(order.folder, request)
            return Answer(msgspec.msgpack.encode(job(order.folder, request)))
    except RuntimeNeeded as need:
        return Answer(needs=str(need))
    except BaseException as error:
        return Answer.of_error(error)


def _send_progress(done: int, total: int) -> None:
    send_note(PROGRESS.pack(done, total))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
