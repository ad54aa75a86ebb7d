"""Turn a review's targets into repos, and list their pull requests."""

from collections.abc import Sequence

from tokmend.core.findings import Status
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.tasks import gather_or_cancel
from tokmend.crawl.scope import Scope
from tokmend.crawl.sources import Position, Sources
from tokmend.hub.discussions import DiscussionsOffError, list_threads
from tokmend.hub.threads import Thread
from tokmend.publish.session import HubSession
from tokmend.reviews.payloads import HubEvent
from tokmend.reviews.targets import ReviewTarget
from tokmend.settings import Settings


def within_targets(
    event: HubEvent, targets: Sequence[ReviewTarget], settings: Settings
) -> HubEvent:
    """Keep the part of an event that the targets cover."""

    def is_covered(number: int | None) -> bool:
        return any(
            target.covers(event.repo, number)
            and (not target.is_owner or Scope([target.name], settings).admits(event.repo))
            for target in targets
        )

    pulls = tuple(filter(is_covered, event.pulls))
    return HubEvent(event.repo, pulls, event.push if is_covered(None) else None)


def why_ignored(event: HubEvent, targets: Sequence[ReviewTarget], settings: Settings) -> str | None:
    if not (event.pulls or event.push):
        return "the event is about no pull request, and no push to main"
    covered = within_targets(event, targets, settings)
    if not (covered.pulls or covered.push):
        return f"the event, in {event.repo}, is not among the targets"
    return None


class RepoFinder:
    """Asks the Hub for each listing once. The `[scan]` filters narrow an owner's repos."""

    def __init__(self, hub: HubSession, settings: Settings) -> None:
        # Why an owner or a repo could not be read, by its name.
        self.failures: dict[str, NotCheckedError] = {}
        self._hub = hub
        self._settings = settings
        self._owners: dict[str, list[RepoInfo]] = {}
        self._pulls: dict[str, list[Thread]] = {}

    def describe(self, name: str) -> RepoInfo | None:
        try:
            return self._hub.info(name)
        except NotCheckedError as error:
            self.failures[name] = error
            return None

    def repos_of(self, owner: str) -> list[RepoInfo]:
        """Return an owner's repos, the most downloaded first."""
        if owner.lower() not in self._owners:
            repos = self._hub.run(self._list_repos(owner))
            self._owners[owner.lower()] = sorted(repos, key=lambda repo: -(repo.downloads or 0))
        return self._owners[owner.lower()]

    def pulls_of(self, repos: Sequence[RepoInfo]) -> list[tuple[RepoInfo, list[Thread]]]:
        """Return each repo that can be listed with its pull requests, which lack their events."""
        tried = self._pulls.keys() | self.failures.keys()
        listings = (self._list_pulls(repo.name) for repo in repos if repo.name not in tried)
        self._hub.run(gather_or_cancel(listings))
        return [(repo, self._pulls[repo.name]) for repo in repos if repo.name in self._pulls]

    async def _list_repos(self, owner: str) -> list[RepoInfo]:
        reader = self._hub.reader
        sources = Sources(Scope([owner], self._settings), reader, Position(""))
        repos: list[RepoInfo] = []
        try:
            async for batch in sources.batches():
                repos += (repo for repo in batch.listed if not repo.disabled)
                # The word was no owner, but an old repo id such as gpt2.
                repos += [await reader.repo_info(old.name) for old in batch.named]
        except NotCheckedError as error:
            self.failures[owner] = error
        for problem in sources.problems:
            self.failures[owner] = NotCheckedError(Status.ERROR, problem)
        return repos

    async def _list_pulls(self, repo: str) -> None:
        try:
            self._pulls[repo] = await list_threads(self._hub.reader.transport, repo)
        except DiscussionsOffError:
            self._pulls[repo] = []
        except NotCheckedError as error:
            reason = f"cannot list its pull requests: {error}"
            self.failures[repo] = NotCheckedError(error.status, reason)
