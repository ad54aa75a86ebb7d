"""How far a scan is, and how long it will take."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tokmend.core.arguments import on_command_line
from tokmend.hub.quota import Quota

_LOG_EVERY_SECONDS = 30
_ENOUGH_TO_ESTIMATE = 10


@dataclass
class Progress:
    quota: Quota
    # Repos that needed no request and no analysis.
    skipped: int = 0
    queued: int = 0
    finished: int = 0
    # While true, more repos may come.
    listing: bool = True
    started: float = field(default_factory=time.monotonic)

    @property
    def done(self) -> int:
        return self.skipped + self.finished

    @property
    def total(self) -> int:
        return self.skipped + self.queued

    def seconds_left(self) -> float | None:
        """Estimate the time left at the pace so far, or at the quota's pace if that is slower."""
        if self.finished < _ENOUGH_TO_ESTIMATE:
            return None
        share = (self.queued - self.finished) / self.finished
        by_quota = (b.seconds_for(b.sent * share) for b in (self.quota.api, self.quota.resolvers))
        return max((time.monotonic() - self.started) * share, *by_quota)

    def describe(self) -> str:
        text = f"{self.done:,} of {self.total:,}{'+' if self.listing else ''} repos"
        if seconds := self.seconds_left():
            text += f", {'at least' if self.listing else 'about'} {duration(seconds)} left"
        return text


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """Show a bar to a command on a terminal; otherwise log a line now and then."""
    if not (on_command_line.get() and sys.stderr.isatty()):
        yield _Lines()
        return
    from rich import console, progress

    columns = ("Scanning", progress.BarColumn(), "{task.description}")
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=terminal, transient=True, refresh_per_second=4, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda now: bar.update(
            task, description=now.describe(), completed=now.done, total=now.total or None
        )


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, progress: Progress) -> None:
        if time.monotonic() - self._last >= _LOG_EVERY_SECONDS:
            self._last = time.monotonic()
            logging.getLogger(__name__).info("Scanning: %s", progress.describe())
