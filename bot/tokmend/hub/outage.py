"""Back off as a whole while the Hub fails every request, and give up if it stays so."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError

_log = logging.getLogger(__name__)

# Fewer repos that fail in a row may each have a fault of their own.
_FAILING_REPOS = 16
_PROBES = 7


class Outage:
    """A circuit breaker. While it is open, one request at a time goes, after ever longer waits."""

    def __init__(self, backoff: Callable[[int], float]) -> None:
        # Set once tokmend has given up; no request is sent from then on.
        self.reason: str | None = None
        self._backoff = backoff
        self._failing: set[str] = set()
        self._latest = ""
        self._probes = 0
        self._probing = asyncio.Lock()

    @property
    def is_on(self) -> bool:
        return len(self._failing) >= _FAILING_REPOS

    def note_answer(self) -> None:
        self._failing.clear()
        self._probes = 0

    def note_failure(self, repo: str, reason: str) -> None:
        self._failing.add(repo)
        self._latest = reason

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait until one attempt may be made, or raise NotCheckedError."""
        async with self._probing:
            if self.is_on and self._probes >= _PROBES:
                self.reason = f"the Hub is down ({self._latest})"
            if self.reason:
                raise NotCheckedError(Status.ERROR, self.reason)
            if self.is_on:
                if not self._probes:
                    _log.warning("Every request fails (%s); waiting for the Hub.", self._latest)
                self._probes += 1
                await asyncio.sleep(self._backoff(self._probes - 1))
                yield
                return
        yield
