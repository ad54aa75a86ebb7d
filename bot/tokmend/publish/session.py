"""The publisher's reads of the Hub: one at a time, and cut short by a request to stop."""

import logging
import threading
from typing import Self

from cachetools import LRUCache
from msgspec.structs import replace

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.options import LintOptions
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.hub import discussions, environment
from tokmend.hub.manifest import Manifest
from tokmend.hub.threads import Account, Thread
from tokmend.publish.lifecycle import requests_to_stop
from tokmend.settings import Settings
from tokmend.store.pull_records import owner_of
from tokmend.targets.session import open_session
from tokmend.workers.pool import Workers

_log = logging.getLogger(__name__)


class HubSession:
    """A context manager. A repo that cannot be read raises NotCheckedError."""

    def __init__(self, stop: threading.Event | None = None, workers: Workers | None = None) -> None:
        self._opened = open_session(Settings(), workers, stop)
        # The file lists that came with the last few answers, by repo and commit.
        self._manifests = LRUCache[tuple[str, str | None], Manifest | None](64)
        self._members: dict[str, set[str]] = {}

    def __enter__(self) -> Self:
        self.session = session = self._opened.__enter__()
        self.stop, self.run, self.reader = session.stop, session.run, session.reader
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.__exit__(None, None, None)

    @property
    def requests(self) -> int:
        return self.reader.transport.sent

    def account(self, *, to_write: bool) -> Account | None:
        """Check the token's rights, and return its account. Reading needs no token."""
        if environment.read_token() is None:
            if to_write and environment.token():
                raise TokmendError(f"{environment.why_no_token()}; unset it to write to the Hub")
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
        info, manifest = self.run(self.reader.describe(repo, branch))
        if info.paths is None and info.revision:
            # An answer without a usable file list must not hide an opt-out file.
            manifest = self.run(self.reader.list_files(info))
            info = replace(info, paths=manifest.paths)
        self._manifests[info.name, info.revision] = manifest
        return info

    def snapshot(
        self, info: RepoInfo, options: LintOptions | None, manifest: Manifest | None = None
    ) -> Snapshot:
        """Fetch the repo's files at `info.revision`, unless they are in the cache."""
        manifest = manifest or self._manifests.get((info.name, info.revision))

        async def fetch() -> Snapshot:
            async with self.session.checkout(info, manifest, options) as (snapshot, _):
                return snapshot

        if (snapshot := self.run(fetch())).unread:
            raise NotCheckedError(*snapshot.unread[0])
        return snapshot

    def listing(self, repo: str) -> list[Thread]:
        """Return a repo's pull requests, without their events."""
        return self.run(discussions.list_threads(self.reader.transport, repo))

    def listed_thread(self, repo: str, number: int) -> Thread:
        if (thread := self.thread(repo, number)) is None:
            raise NotCheckedError(Status.ERROR, f"the Hub lists #{number} but does not show it")
        return thread

    def thread(self, repo: str, number: int) -> Thread | None:
        thread = self.run(discussions.read_thread(self.reader.transport, repo, number))
        return thread and self._with_members(repo, thread)

    def threads_by_number(self, repo: str) -> list[Thread]:
        """Read every pull request without the listing, at a request for each discussion."""
        threads = self.run(discussions.count_up_threads(self.reader.transport, repo))
        return [self._with_members(repo, thread) for thread in threads]

    def _with_members(self, repo: str, thread: Thread) -> Thread:
        """Look up who asks to stop, unless the Hub has said that they speak for the owner."""
        if not (unsure := [reply for reply in requests_to_stop(thread) if not reply.by_owner]):
            return thread
        if (owner := owner_of(repo)) not in self._members:
            spelling = repo.partition("/")[0]
            listing = discussions.list_members(self.reader.transport, spelling)
            self._members[owner] = self.run(listing)
        members = self._members[owner]
        events = (
            replace(event, by_owner=event.author.lower() in members) if event in unsure else event
            for event in thread.events
        )
        return replace(thread, events=tuple(events))
