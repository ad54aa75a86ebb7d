"""What commands that read targets share: settings, workers, and files on this machine."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.targets import HubTarget, parse_target
from tokmend.core.text import printable
from tokmend.settings import Settings, load_settings
from tokmend.settings.loading import find_settings
from tokmend.targets.local import local_snapshot
from tokmend.workers.pool import LocalWorkers, Workers

if TYPE_CHECKING:
    from tokmend.hub.reader import HubReader

T = TypeVar("T")

_log = logging.getLogger(__name__)

StrPath = str | PathLike[str]


class Session:
    def __init__(self, workers: Workers, stack: AsyncExitStack) -> None:
        self.workers = workers
        # Set by the first Hub target; a local check never loads the network code.
        self.reader: HubReader | None = None
        self._stack = stack
        self._opening = asyncio.Lock()

    async def snapshot(self, target: StrPath, *, in_part: bool = False) -> Snapshot:
        """Raises NotCheckedError; with `in_part`, not for a part of a folder tree.

        A path object is never taken for a repo's name.
        """
        parsed = parse_target(target) if isinstance(target, str) else Path(target)
        if isinstance(parsed, Path):
            snapshot = local_snapshot(parsed)
            if snapshot.unread and not in_part:
                raise NotCheckedError(*snapshot.unread[0])
            return snapshot
        try:
            return await self._hub_snapshot(parsed)
        except NotCheckedError as error:
            if "://" in fspath(target) or error.status is not Status.NOT_FOUND:
                raise
            # The user may have meant a folder, and mistyped it.
            reason = f"there is no such file or folder, and on the Hub: {error}"
            raise NotCheckedError(error.status, reason) from None

    async def _hub_snapshot(self, target: HubTarget) -> Snapshot:
        from tokmend.hub.reader import HubReader
        from tokmend.store.file_cache import FileCache

        async with self._opening:
            if self.reader is None:
                self.reader = await self._stack.enter_async_context(HubReader(FileCache()))
        return await self.reader.snapshot(target)


@asynccontextmanager
async def open_session(settings: Settings) -> AsyncIterator[Session]:
    async with AsyncExitStack() as stack:
        yield Session(stack.enter_context(LocalWorkers(settings.workers)), stack)


def settings_for(target: StrPath, config: StrPath | None) -> Settings:
    """The named file; else the nearest above a local target; else the nearest above here."""
    if config is not None:
        return load_settings(Path(config))
    parsed = parse_target(target) if isinstance(target, str) else Path(target)
    found = find_settings(parsed) if isinstance(parsed, Path) else None
    settings = load_settings(found)
    if found is None or Path.cwd().is_relative_to(found.parent.resolve()):
        return settings
    # The file may have come with a download, which must not install loaders or read other files.
    if settings.lint.runtimes or settings.lint.corpus:
        _log.warning(
            "Ignoring runtimes and corpus in %s; --config accepts them.", printable(str(found))
        )
    return replace(settings, workers=None, lint=replace(settings.lint, runtimes=(), corpus=None))


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Also works where an event loop is already running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
