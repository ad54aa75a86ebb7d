"""The publisher's reads of the Hub: one at a time, and cut short by a request to stop."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, closing
from typing import Any, Self, TypeVar

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub import discussions, environment
from tokmend.hub.reader import HubReader
from tokmend.hub.threads import Account, Thread
from tokmend.store.file_cache import FileCache

T = TypeVar("T")

_log = logging.getLogger(__name__)

_STOP_POLL_SECONDS = 0.2


class StoppedError(Exception):
    """The run was asked to stop. Nothing is half done."""


class HubSession:
    """A context manager. A repo that cannot be read raises NotCheckedError."""

    def __init__(self, stop: threading.Event | None = None) -> None:
        self.stop = stop or threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._runner = stack.enter_context(asyncio.Runner())
            self.reader = HubReader(stack.enter_context(closing(FileCache())))
            self._runner.run(self.reader.__aenter__())
            stack.callback(lambda: self._runner.run(self.reader.__aexit__()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, step: Coroutine[Any, Any, T]) -> T:
        return self._runner.run(self._unless_stopped(step))

    def account(self, *, to_write: bool) -> Account | None:
        """The token's account, after checking its rights. Reading needs no token."""
        if environment.read_token() is None:
            if to_write:
                raise TokmendError(
                    "writing to the Hub needs a token; set HF_TOKEN, or run `hf auth login`"
                )
            return None
        try:
            account = self.run(discussions.whoami(self.reader.transport))
        except NotCheckedError as error:
            # A mirror tells nobody who they are, and still serves a preview.
            if not to_write:
                if error.status is Status.ERROR:
                    _log.warning("Previewing without knowing whose token this is: %s", error)
                return None
            raise TokmendError(f"cannot learn whose token this is: {error}") from None
        if to_write and not account.may_open_pulls:
            raise TokmendError(
                f"this token of {account.name} cannot open pull requests. Use a write token, or a "
                "fine-grained one that may interact with discussions and open pull requests."
            )
        return account

    def info(self, repo: str) -> RepoInfo:
        return self.run(self.reader.repo_info(repo))

    def threads(self, repo: str, wanted: Callable[[Thread], bool]) -> list[Thread]:
        """The wanted pull requests, with their events."""
        listed = self.run(discussions.list_threads(self.reader.transport, repo))
        return [self.listed_thread(repo, thread.number) for thread in filter(wanted, listed)]

    def listed_thread(self, repo: str, number: int) -> Thread:
        if (thread := self.thread(repo, number)) is None:
            raise NotCheckedError(Status.ERROR, f"the Hub lists #{number} but does not show it")
        return thread

    def thread(self, repo: str, number: int) -> Thread | None:
        return self.run(discussions.read_thread(self.reader.transport, repo, number))

    async def _unless_stopped(self, step: Coroutine[Any, Any, T]) -> T:
        task = asyncio.ensure_future(step)
        try:
            while not self.stop.is_set():
                if (await asyncio.wait([task], timeout=_STOP_POLL_SECONDS))[0]:
                    return task.result()
            raise StoppedError
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
