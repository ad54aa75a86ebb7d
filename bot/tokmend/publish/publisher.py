"""One run of the publisher: what opening, syncing and withdrawing share."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from tokmend.core.arguments import choose, option
from tokmend.core.errors import TokmendError
from tokmend.core.findings import FixLevel
from tokmend.core.targets import parse_hub_target
from tokmend.hub.threads import Account
from tokmend.hub.writer import Failure, WriteError
from tokmend.lint.selection import LintPlan, rule_names
from tokmend.publish.repairing import Repairer
from tokmend.publish.session import HubSession
from tokmend.publish.writing import LoggedWriter
from tokmend.settings.publish import PublishSettings
from tokmend.store.database import Store
from tokmend.store.pull_records import History, ScannedRepo, owner_of
from tokmend.store.pulls import PullStore, open_pull_store
from tokmend.targets.session import StoppedError
from tokmend.workers.pool import Workers

_MOST_FAILURES_IN_A_ROW = 10


@dataclass
class Publisher:
    database: Store
    settings: PublishSettings
    plan: LintPlan
    hub: HubSession
    repairer: Repairer
    clock: Callable[[], datetime]
    account: Account | None
    # None in a preview.
    writer: LoggedWriter | None
    # Submissions of this run that landed, or may have, or that a preview would have made.
    submitted: int = 0
    # The owner of each pull request that a preview would have opened.
    previewed: list[str] = field(default_factory=list)
    previewed_comments: int = 0
    # The name of each repo, by id, that may hold pull requests which the database lacks.
    unlisted: dict[int, str] = field(default_factory=dict)
    # The ids of the repos whose pull requests this run has read.
    refreshed: set[int] = field(default_factory=set)
    # Why this run leaves the Hub alone from now on.
    halted: str | None = None
    failures_in_a_row: int = 0
    # What `history` remembers until the next write.
    _with_pulls: set[int | str] | None = None
    _owner_histories: dict[str, History] = field(default_factory=dict)

    @property
    def requests(self) -> int:
        """Return how many requests this run has sent to the Hub."""
        return self.hub.requests + (self.writer.sent if self.writer else 0)

    def records(self, *, write: bool = False) -> AbstractContextManager[PullStore]:
        if write:
            self._with_pulls, self._owner_histories = None, {}
        return open_pull_store(self.database, self.clock(), write=write)

    def history(self, repo: ScannedRepo) -> History:
        """Return the repo's history, without a query for each of the many repos that have none.

        Another publisher may have added to it, so a submission reads it anew.
        """
        if self._with_pulls is None:
            with self.records() as records:
                self._with_pulls = records.repos_with_pulls()
        owner, is_blank = (
            owner_of(repo.name),
            self._with_pulls.isdisjoint((repo.id, repo.name.lower(), repo.hub_id)),
        )
        if is_blank and owner in self._owner_histories:
            return self._owner_histories[owner]
        with self.records() as records:
            history = records.history(repo)
        self._owner_histories[owner] = replace(history, pulls=[], stops=[])
        return history

    def note_failure(self, error: TokmendError) -> None:
        self.failures_in_a_row += 1
        if isinstance(error, WriteError) and error.failure is Failure.RATE_LIMITED:
            self.halted = "the Hub limits the rate; the next run carries on"
        elif self.failures_in_a_row >= _MOST_FAILURES_IN_A_ROW:
            self.halted = f"{self.failures_in_a_row} repos in a row failed; the next run carries on"


@contextmanager
def start_publisher(
    database: Store,
    settings: PublishSettings,
    plan: LintPlan,
    workers: Workers | None = None,
    *,
    submit: bool,
    account: Account | None = None,
    stop: threading.Event | None = None,
    clock: Callable[[], datetime] = lambda: datetime.now(UTC),
) -> Iterator[Publisher]:
    """Start a run. Check the token, unless `account` is the result of such a check.

    Once `stop` is set, a write under way ends and nothing else begins. The cap of a run covers
    everything that is done with one Publisher.
    """
    settings = tidy_settings(settings)
    with HubSession(stop, workers) as hub:
        with suppress(StoppedError):
            account = account or hub.account(to_write=submit)
        writer = None
        if submit and account:
            writer = LoggedWriter(database, account, clock, settings.timeout_seconds)
        repairer = Repairer(hub, database)
        yield Publisher(database, settings, plan, hub, repairer, clock, account, writer)


def tidy_settings(settings: PublishSettings) -> PublishSettings:
    """Spell names as the policy compares them. A misspelt one is an error."""
    patterns = (
        word if set(word) & set("*?[") else _hub_name(word) for word in _words(settings.deny)
    )
    return replace(
        settings,
        allow=tuple(map(_hub_name, _words(settings.allow))),
        deny=tuple(patterns),
        fixes=choose(option("fixes"), settings.fixes, FixLevel),
        unsafe_rules=rule_names(settings.unsafe_rules),
    )


def _words(typed: Iterable[str]) -> list[str]:
    return " ".join(typed).replace(",", " ").lower().split()


def _hub_name(typed: str) -> str:
    return parse_hub_target(typed).name
