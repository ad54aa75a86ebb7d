"""The publisher's reads of the Hub: one at a time, and cut short by a request to stop."""

import logging
import threading
from collections.abc import Callable
from typing import Self

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub import discussions, environment
from tokmend.hub.threads import Account, Thread
from tokmend.settings import Settings
from tokmend.targets.session import open_session
from tokmend.workers.pool import Workers

_log = logging.getLogger(__name__)


class HubSession:
    """A context manager. A repo that cannot be read raises NotCheckedError."""

    def __init__(self, stop: threading.Event | None = None, workers: Workers | None = None) -> None:
        self._opened = open_session(Settings(), workers, stop)

    def __enter__(self) -> Self:
        self.session = session = self._opened.__enter__()
        self.stop, self.run, self.reader = session.stop, session.run, session.reader
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.__exit__(None, None, None)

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

    def info(self, repo: str, branch: str | None = None) -> RepoInfo:
        return self.run(self.reader.repo_info(repo, branch))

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
