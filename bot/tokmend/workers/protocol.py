"""What a pool and its children say to each other. It is data only, never a pickle."""

import importlib
import mmap
import struct
import typing
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from tokmend.core.corpus import Corpus
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.findings import Status
from tokmend.core.folders import Folder
from tokmend.core.limits import Limits
from tokmend.core.loaders import Runtime
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError

Job = Callable[[Folder, Any], Any]

STEP_BYTES = 1024
# A note of progress: the texts done, and their total. No answer starts with a zero byte.
PROGRESS = struct.Struct("<xQQ")


class Order(msgspec.Struct, frozen=True):
    job: str
    folder: Folder
    request: bytes
    limits: Limits
    fatal_steps: dict[str, tuple[str, str]]
    # The runtimes that jobs have asked for so far, or why one could not be installed.
    installed: dict[str, Runtime | str] = {}


class Answer(msgspec.Struct, frozen=True):
    result: bytes = b""
    # "refused", "wrong use" or a Status.
    failure: str | None = None
    reason: str = ""
    # The spec of a runtime to install, after which the job is to run again.
    needs: str | None = None

    def unwrap(self, job: Job) -> Any:
        if self.failure is None:
            return msgspec.msgpack.decode(self.result, type=job_types(job)[1])
        if self.failure == "refused":
            raise RefusedError(self.reason)
        if self.failure == "wrong use":
            raise TokmendError(self.reason)
        raise NotCheckedError(Status(self.failure), self.reason)

    @classmethod
    def of_error(cls, error: BaseException) -> "Answer":
        reason = str(error).encode(errors="backslashreplace").decode()
        if isinstance(error, NotCheckedError):
            return cls(failure=error.status, reason=reason)
        if isinstance(error, TokmendError):
            failure = "refused" if isinstance(error, RefusedError) else "wrong use"
            return cls(failure=failure, reason=reason)
        return cls(failure=Status.ERROR, reason=f"{type(error).__name__}: {reason[:300]}")


def runtimes_for(folder: Folder, request: object) -> tuple[Runtime, ...]:
    """The real loaders that are worth starting ahead of this job. Few can read a lone file."""
    named = getattr(getattr(request, "options", request), "runtimes", ())
    return () if folder.alias else named


def corpus_of(request: object) -> Corpus | None:
    options = getattr(request, "options", None)
    return options.corpus if isinstance(options, LintOptions) else None


def job_name(job: Job) -> str:
    return f"{job.__module__}:{job.__name__}"


def find_job(name: str) -> Job:
    module, _, function = name.partition(":")
    return typing.cast(Job, getattr(importlib.import_module(module), function))


@cache
def job_types(job: Job) -> tuple[Any, Any]:
    """The types of a job's request and result."""
    _, request, result = typing.get_type_hints(job).values()
    return request, result


def write_step(shared: mmap.mmap, step: str, detail: str) -> None:
    note = f"{step}\0{detail[:200]}".encode(errors="backslashreplace")[: STEP_BYTES - 2]
    shared[: len(note) + 2] = len(note).to_bytes(2) + note


def read_step(shared: mmap.mmap) -> tuple[str, str]:
    note = shared[2 : 2 + int.from_bytes(shared[:2])].decode(errors="ignore")
    step, _, detail = note.partition("\0")
    return step, detail
