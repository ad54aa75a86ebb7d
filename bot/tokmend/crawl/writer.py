"""The scan's one writer: outcomes go to the database in batches, each with its checkpoint."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from tokmend.core.findings import Status
from tokmend.core.repos import KnownRepo, RepoOutcome
from tokmend.crawl.sources import Position
from tokmend.store.recording import ScanRecorder

_BACKLOG = 1000


@dataclass
class BatchCount:
    """The progress of one batch."""

    size: int
    position: Position | None
    done: int = 0
    errors: int = 0


class BatchWriter:
    def __init__(self, recorder: ScanRecorder) -> None:
        self._recorder = recorder
        self._outcomes: list[RepoOutcome] = []
        self._open: deque[BatchCount] = deque()
        self._stuck = False
        self._write: asyncio.Future[None] | None = None

    def start_position(self, fingerprint: str) -> Position:
        try:
            stored = msgspec.json.decode(self._recorder.checkpoint or "", type=Position)
        except msgspec.DecodeError:
            return Position(fingerprint)
        return stored if stored.fingerprint == fingerprint else Position(fingerprint)

    async def known(self, names: Sequence[str]) -> dict[str, KnownRepo]:
        return await asyncio.to_thread(self._recorder.known, names) if names else {}

    def open(self, size: int, position: Position | None) -> BatchCount:
        self._open.append(count := BatchCount(size, position))
        return count

    def add(self, count: BatchCount, outcome: RepoOutcome) -> None:
        self._outcomes.append(outcome)
        count.done += 1
        count.errors += bool(outcome.result and outcome.result.status is Status.ERROR)

    async def keep_up(self) -> None:
        """Hold the caller back while the database is behind."""
        if len(self._outcomes) >= _BACKLOG:
            await self.flush()

    async def flush(self) -> None:
        """Store what has finished. Once a write has failed, every call raises its error."""
        while self._write and not self._write.done():
            await asyncio.wait([self._write])
        if self._write:
            self._write.result()
        outcomes, self._outcomes = self._outcomes, []
        checkpoint = self._advance()
        if outcomes or checkpoint:
            loop = asyncio.get_running_loop()
            self._write = loop.run_in_executor(None, self._recorder.record, outcomes, checkpoint)
            # A cancelled caller must not let the next write overtake this one.
            await asyncio.shield(self._write)

    def _advance(self) -> str | None:
        position = None
        while self._open and self._open[0].done == self._open[0].size:
            count = self._open.popleft()
            # A page that mostly failed met an outage, so a resumed scan starts there again.
            self._stuck |= count.errors * 2 > count.size
            if count.position and not self._stuck:
                position = count.position
        return msgspec.json.encode(position).decode() if position else None
