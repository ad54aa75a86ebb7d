"""List, visit and store at once, with a bound on every stage."""

import asyncio
import threading
from collections.abc import Callable

from tokmend.core.findings import TargetResult
from tokmend.core.repos import KnownRepo, RepoInfo, RepoOutcome
from tokmend.core.targets import HubTarget
from tokmend.crawl.progress import Progress
from tokmend.crawl.sources import Batch, Sources
from tokmend.crawl.visits import Visitor
from tokmend.crawl.writer import BatchCount, BatchWriter
from tokmend.store.file_cache import FileCache

_TICK_SECONDS = 0.25
# Listing ahead gives the time estimate a total, and keeps work at hand while the API waits.
_LISTED_AHEAD = 4000
_FAILURES_KEPT = 10

_Work = tuple[RepoInfo | HubTarget, KnownRepo | None, BatchCount]


class Crawler:
    def __init__(
        self,
        sources: Sources,
        visitor: Visitor,
        writer: BatchWriter,
        progress: Progress,
        width: int,
    ) -> None:
        """`width` is how many repos may be under way at once."""
        # The first few repos that could not be checked.
        self.failures: list[TargetResult] = []
        self._sources = sources
        self._visitor = visitor
        self._writer = writer
        self._progress = progress
        self._width = width
        self._queue: asyncio.Queue[_Work] = asyncio.Queue(_LISTED_AHEAD)

    async def run(
        self,
        stop: threading.Event,
        show: Callable[[Progress], None],
        cache: FileCache,
        cache_bytes: int,
    ) -> bool:
        """Whether the scan came to its end. What has finished is stored in any case."""
        feeding = asyncio.create_task(self._feed())
        chores = (self._store(), _trim(cache, cache_bytes), self._watch(stop, show))
        lanes = (self._work() for _ in range(self._width))
        tasks = [feeding, *map(asyncio.create_task, (*chores, *lanes))]
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                task.result()
            return feeding in ended
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._writer.flush()

    async def _feed(self) -> None:
        async for batch in self._sources.batches():
            await self._take(batch)
            await self._writer.keep_up()
            # What is queued then fails without a request, and is recorded as not checked.
            if self._sources.outage:
                break
        self._progress.listing = False
        await self._queue.join()

    async def _take(self, batch: Batch) -> None:
        names = [info.name for info in batch.listed]
        known = await self._writer.known(
            [*names, *(target.label for target in batch.named if batch.revisited)]
        )
        named = [
            target
            for target in batch.named
            if not self._visitor.is_current(known.get(target.label.lower()))
        ]
        self._progress.skipped += len(batch.named) - len(named)
        count = self._writer.open(len(batch.listed) + len(named), batch.position)
        work: list[_Work] = [(target, None, count) for target in named]
        self._visitor.note_listed(batch.listed)
        for info in batch.listed:
            stored = known.get(info.name.lower())
            if outcome := self._visitor.settle(info, stored):
                self._writer.add(count, outcome)
                self._progress.skipped += 1
            else:
                work.append((info, stored, count))
        self._progress.queued += len(work)
        for item in work:
            await self._queue.put(item)

    async def _work(self) -> None:
        while True:
            repo, known, count = await self._queue.get()
            self._note(count, await self._visitor.visit(repo, known))
            await self._writer.keep_up()
            self._queue.task_done()

    def _note(self, count: BatchCount, outcome: RepoOutcome) -> None:
        self._writer.add(count, outcome)
        self._progress.finished += 1
        self.keep_failure(outcome)

    def keep_failure(self, outcome: RepoOutcome) -> None:
        result = outcome.result
        if result and not result.status.is_verdict and len(self.failures) < _FAILURES_KEPT:
            self.failures.append(result)

    async def _store(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            await self._writer.flush()

    async def _watch(self, stop: threading.Event, show: Callable[[Progress], None]) -> None:
        while not stop.is_set():
            show(self._progress)
            await asyncio.sleep(_TICK_SECONDS)


async def _trim(cache: FileCache, max_bytes: int) -> None:
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        # A trim looks at every file, so it makes room for a good many more.
        if cache.added_bytes > max_bytes / 10:
            await asyncio.to_thread(cache.trim, max_bytes * 9 // 10)
