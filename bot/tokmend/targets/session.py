"""The one way from a target to its files, and from them to a job on each tokenizer."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from functools import cached_property, lru_cache, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from tokmend.core.arguments import StrPath
from tokmend.core.findings import Status
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.targets import HubTarget, parse_target
from tokmend.hub.manifest import Manifest
from tokmend.rules.base import Needs
from tokmend.rules.registry import all_rules
from tokmend.settings import Settings
from tokmend.store.file_cache import FileCache
from tokmend.targets.bases import Bases, withhold_confidential
from tokmend.targets.containers import CONTAINERS
from tokmend.targets.containers.fetching import Extractor
from tokmend.targets.embedding_rows import Tables
from tokmend.targets.local import local_snapshot
from tokmend.workers.pool import LocalWorkers, Workers

if TYPE_CHECKING:
    from tokmend.hub.reader import HubReader

T = TypeVar("T")
Request = TypeVar("Request")

_STOP_POLL_SECONDS = 0.2


class StoppedError(Exception):
    """The session was asked to stop. Nothing is half done."""


class Session:
    """Workers, the Hub and the file cache, around an event loop in a thread of its own.

    So `read`, `map` and `run` block, and work in any thread and in a notebook's running loop.
    The coroutines are for use inside `run`, to work on many targets at once.
    """

    def __init__(
        self, settings: Settings, workers: Workers, stop: threading.Event, stack: ExitStack
    ) -> None:
        self.workers = workers
        self.stop = stop
        self._settings = settings
        self._stack = stack
        self.bases = Bases(lambda: self.reader)
        self._tables = Tables(workers, lambda: self.reader)
        self._thread = stack.enter_context(ThreadPoolExecutor(1, "tokmend-session"))
        self._runner = asyncio.Runner()
        self._loop = self._thread.submit(self._runner.get_loop).result()
        stack.callback(self._thread.submit, self._runner.close)

    @cached_property
    def cache(self) -> FileCache:
        return self._stack.enter_context(closing(FileCache()))

    @cached_property
    def reader(self) -> "HubReader":
        # A local check never loads the network code.
        from tokmend.hub.reader import HubReader

        scan = self._settings.scan
        reader = HubReader(self.cache, concurrency=scan.concurrency, reserve=scan.quota_reserve)
        self._stack.callback(self._thread.submit, self._runner.run, reader.transport.close())
        return reader

    @cached_property
    def _extractors(self) -> list[Extractor]:
        return [Extractor(kind(), self.cache) for kind in CONTAINERS]

    def run(self, step: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine to its end. `stop` and Ctrl-C cancel it, and wait for its clean-up."""
        task = self._loop.create_task(step)
        running = self._thread.submit(self._loop.run_until_complete, task)
        try:
            while not self.stop.is_set():
                if wait([running], _STOP_POLL_SECONDS).done:
                    return running.result()
            raise StoppedError
        finally:
            self._loop.call_soon_threadsafe(task.cancel)
            wait([running])

    def read(self, target: StrPath | HubTarget, options: LintOptions | None = None) -> Snapshot:
        """Fetch a whole target, with what the rules in `options` need, or raise NotCheckedError.

        A change may start here, so the result holds nothing that the target's readers may not see.
        """
        snapshot = self.run(self.fetch(target, options))
        if snapshot.unread:
            raise NotCheckedError(*snapshot.unread[0])
        return replace(snapshot, folders=tuple(map(withhold_confidential, snapshot.folders)))

    def map(
        self, job: Callable[[Folder, Request], T], folders: Iterable[Folder], request: Request
    ) -> list[T]:
        """Run a job on each folder in the workers, and raise the first folder's failure."""
        return [done.result() for done in self.run(self.attempt(job, folders, request))]

    async def attempt(
        self, job: Callable[[Folder, Request], T], folders: Iterable[Folder], request: Request
    ) -> list[asyncio.Future[T]]:
        """Run a job on each folder. Each finished future holds a result or a failure."""
        jobs = [
            asyncio.wrap_future(self.workers.submit(job, folder, request)) for folder in folders
        ]
        await asyncio.gather(*jobs, return_exceptions=True)
        return jobs

    async def fetch(self, target: StrPath | HubTarget, options: LintOptions | None) -> Snapshot:
        """Fetch a target as `read` does, but list a part that cannot be read in `unread`."""
        parsed = target if isinstance(target, HubTarget) else parse_target(target)
        if isinstance(parsed, Path):
            with ExitStack() as held:
                snapshot = local_snapshot(parsed, options.exclude_paths if options else ())
                return await self._complete(snapshot, None, options, held)
        self._warm_up(options)
        try:
            info, manifest = await self.reader.describe(parsed.name, parsed.revision)
            async with self.checkout(info, manifest, options, parsed) as (snapshot, _):
                return snapshot
        except NotCheckedError as error:
            if error.status is Status.NOT_FOUND and isinstance(target, str) and "://" not in target:
                # The user may have meant a folder, and mistyped it.
                reason = f"there is no such file or folder, and on the Hub: {error}"
                raise NotCheckedError(error.status, reason) from None
            raise

    @asynccontextmanager
    async def checkout(
        self,
        info: RepoInfo,
        manifest: Manifest | None,
        options: LintOptions | None,
        target: HubTarget | None = None,
    ) -> AsyncIterator[tuple[Snapshot, Manifest]]:
        """Fetch a listed repo, and keep its files from eviction inside the block."""
        self._warm_up(options)
        if options and not (target and target.path):
            target = replace(target or HubTarget(info.name), excluded=options.exclude_paths)
        async with self.reader.checkout(info, manifest, target) as (snapshot, manifest):
            with ExitStack() as held:
                snapshot = await self._complete(snapshot, info, options, held)
                yield snapshot, replace(manifest, bases=snapshot.bases)

    def _warm_up(self, options: LintOptions | None) -> None:
        """Start the loaders while the files download."""
        self.workers.warm_up(options.runtimes if options else ())

    async def _complete(
        self,
        snapshot: Snapshot,
        info: RepoInfo | None,
        options: LintOptions | None,
        held: ExitStack,
    ) -> Snapshot:
        """Attach what the rules need besides a tokenizer's files. Every snapshot passes here."""
        for extractor in self._extractors if snapshot.model_files else ():
            snapshot = await extractor.attach(snapshot, self.reader if info else None, held)
        needs = _needs_of(options.select, options.ignore) if options else Needs.NOTHING
        if needs & (Needs.BASE | Needs.ADAPTED_MODEL):
            only_adapters = Needs.BASE not in needs
            snapshot = await self.bases.attach(snapshot, info, held, only_adapters=only_adapters)
        try:
            if options and Needs.WEIGHTS in needs:
                snapshot = await self._tables.attach(snapshot, options)
        except NotCheckedError as error:
            snapshot = replace(snapshot, unread=((error.status, str(error)), *snapshot.unread))
        return snapshot


@lru_cache(maxsize=16)
def _needs_of(select: tuple[str, ...] | None, ignore: tuple[str, ...]) -> Needs:
    """Collect what the selected rules can make use of, such as a base or weights."""
    if select is None and not ignore:
        return ~Needs.NOTHING  # A check that the cache answers then imports no rule.
    names = {*(all_rules() if select is None else select)} - {*ignore}
    rules = (all_rules()[name] for name in names)
    return reduce(or_, (rule.reads for rule in rules), Needs.NOTHING)


@contextmanager
def open_session(
    settings: Settings, workers: Workers | None = None, stop: threading.Event | None = None
) -> Iterator[Session]:
    """Start a session, with local workers unless the caller has its own."""
    with ExitStack() as stack:
        workers = workers or stack.enter_context(LocalWorkers(settings.workers))
        yield Session(settings, workers, stop or threading.Event(), stack)
