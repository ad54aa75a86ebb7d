"""Run a step that a repo's content can make panic, hang or kill the process.

A worker notes each step before it starts. If the worker dies, its pool runs the job again with
that step marked as fatal; the step then fails like any other, and the rest of the job goes on.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field


class StepError(Exception):
    """A guarded step raised, panicked or, on an earlier attempt, ended the process."""

    def __init__(self, reason: str, *, fatal: bool = False, detail: str = "") -> None:
        super().__init__(reason)
        # The process died or ran out of memory. The reason then reads "aborts the process".
        self.fatal = fatal
        # What the step was working on.
        self.detail = detail


class Interruption(BaseException):
    """The job cannot go on until its pool has done something. No step is blamed for it."""


@dataclass
class Supervision:
    """A worker's hooks for one job. The defaults suit code that runs outside a worker."""

    note: Callable[[str, str], None] = lambda step, detail: None
    renew: Callable[[], None] = lambda: None
    progress: Callable[[int, int], None] = lambda done, total: None
    # The reason and the detail of each step that ended an earlier attempt.
    fatal_steps: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    steps: list[tuple[str, str]] = field(default_factory=lambda: [("", "")])
    # What the steps work on is private, so no detail of it is noted.
    is_confidential: bool = False
    clean_ups: list[Callable[[], None]] = field(default_factory=list)


_current = Supervision()


@contextmanager
def supervised(supervision: Supervision) -> Iterator[None]:
    global _current
    _current = supervision
    try:
        yield
    finally:
        for clean_up in supervision.clean_ups:
            clean_up()


def at_end_of_job(clean_up: Callable[[], None]) -> None:
    """Have a worker call this before it answers, after which it may be killed."""
    if clean_up not in _current.clean_ups:
        _current.clean_ups.append(clean_up)


def renew_allowance() -> None:
    """Start the CPU limit afresh. A job calls this before another pass over its input."""
    _current.renew()


def report_progress(done: int, total: int) -> None:
    """Say how far a long pass has got. This also restarts the job's wall clock."""
    _current.progress(done, total)


@contextmanager
def confidential() -> Iterator[None]:
    """Keep what the steps in the block work on out of their errors, also after a death."""
    was, _current.is_confidential = _current.is_confidential, True
    try:
        yield
    finally:
        _current.is_confidential = was


@contextmanager
def guarded(step: str, detail: str = "") -> Iterator[None]:
    """Turn any failure of the block into StepError. `step` must be the same on a retry."""
    if step in _current.fatal_steps:
        reason, detail = _current.fatal_steps[step]
        raise StepError(reason, fatal=True, detail=detail)
    detail = "" if _current.is_confidential else detail
    _current.steps.append((step, detail))
    _current.note(step, detail)
    try:
        yield
    # No file can cause an ImportError: it means that tokmend's own environment is damaged.
    except (KeyboardInterrupt, SystemExit, StepError, ImportError, Interruption):
        raise
    except MemoryError as error:
        raise StepError("needs more memory than the limit", fatal=True, detail=detail) from error
    except BaseException as error:  # A Rust panic is not an Exception.
        raise StepError(str(error) or type(error).__name__, detail=detail) from error
    finally:
        _current.steps.pop()
        _current.note(*_current.steps[-1])
