"""Turn a scope into a stream of repos, batch by batch."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import TypeVar

from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.findings import Status
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.targets import HubTarget, parse_hub_target
from tokmend.crawl.scope import Scope
from tokmend.hub.listing import PAGE_SIZE, STEADY_ORDER, Page, Query
from tokmend.hub.reader import HubReader
from tokmend.hub.refusals import HubRefusalError

Repo = TypeVar("Repo", RepoInfo, HubTarget)

_NAMED_BATCH = 20
_SEARCHED_PAGES = 3


class Position(Struct, frozen=True):
    """How far a scan has come. Owners are listed afresh, which costs a request a thousand repos."""

    # Of the rules and settings; under others, nothing that was done counts.
    fingerprint: str
    named: int = 0
    # In the whole Hub's listing.
    cursor: str | None = None


class Batch(Struct, frozen=True, kw_only=True):
    listed: list[RepoInfo] = []
    named: list[HubTarget] = []
    # An earlier run of this scan came past these.
    revisited: bool = False
    # Where to resume once this batch and all before it are stored.
    position: Position | None = None


class Sources:
    def __init__(self, scope: Scope, reader: HubReader, start: Position) -> None:
        # Owners whose listing was read to its end, as the Hub spells them.
        self.listed_owners: list[str] = []
        # Why a listing failed or held nothing.
        self.problems: list[str] = []
        # False while the whole Hub's listing has pages left.
        self.exhausted = not scope.whole_hub
        # Of the repos that were named one by one, those not yet handed out.
        self.named_left = len(scope.repos)
        self._owners_done = 0
        self._scope = scope
        self._reader = reader
        self._start = start
        # A repo that comes again after this many others is found unchanged in the database.
        self._seen = LRUCache[str, None](50_000)

    @property
    def listed_all(self) -> bool:
        return self.exhausted and self._owners_done == len(self._scope.owners)

    @property
    def outage(self) -> str | None:
        return self._reader.transport.outage

    async def batches(self) -> AsyncIterator[Batch]:
        if self._scope.whole_hub or self._scope.owners:
            query = await self._query()
            listings = [self._owner(replace(query, owner=owner)) for owner in self._scope.owners]
            for listing in listings or [self._whole_hub(query)]:
                async for batch in listing:
                    yield batch
        repos = self._scope.repos
        for first in range(0, len(repos), _NAMED_BATCH):
            end = first + _NAMED_BATCH
            self.named_left = max(0, len(repos) - end)
            yield Batch(
                named=self._admit(repos[first:end]),
                revisited=end <= self._start.named,
                position=replace(self._start, named=max(end, self._start.named)),
            )

    async def _query(self) -> Query:
        filters = self._scope.settings
        tags = tuple(tag.strip() for tag in filters.tags)
        if filters.base_model:
            base = parse_hub_target(filters.base_model).name
            # Tags hold the name as the Hub spells it. A base that is gone keeps its tags.
            with suppress(HubRefusalError):
                base = (await self._reader.repo_info(base)).name
            tags += (f"base_model:{base}",)
        sort = "downloads" if filters.top else STEADY_ORDER
        thinned = filters.include or filters.exclude
        size = min(filters.top, PAGE_SIZE) if filters.top and not thinned else PAGE_SIZE
        return Query(search=filters.search, tags=tags, sort=sort, page_size=size)

    async def _whole_hub(self, query: Query) -> AsyncIterator[Batch]:
        try:
            async for page in self._admitted(self._resumed(query)):
                resumable = page.cursor and not self._scope.settings.top
                position = replace(self._start, cursor=page.cursor) if resumable else None
                yield Batch(listed=page.repos, position=position)
            self.exhausted = True
        except NotCheckedError as error:
            self.problems.append(f"cannot list the Hub: {error}")

    async def _resumed(self, query: Query) -> AsyncIterator[Page]:
        pages = self._reader.pages(query, self._start.cursor)
        try:
            yield await anext(pages)
        except HubRefusalError:
            if not self._start.cursor:
                raise
            # The cursor has expired. Finished repos are skipped on the way back to it.
            pages = self._reader.pages(query)
        async for page in pages:
            yield page

    async def _owner(self, query: Query) -> AsyncIterator[Batch]:
        owner = query.owner or ""
        try:
            async for page in self._admitted(self._owner_pages(query)):
                yield Batch(listed=page.repos)
        except _NoReposError:
            problem = f"{owner} has no model repos that are visible here; check the name and token"
        except NotCheckedError as error:
            problem = f"cannot list the repos of {owner}: {error}"
            if not isinstance(error, HubRefusalError):
                self.problems.append(problem)
                return
        else:
            self.listed_owners.append(owner)
            self._owners_done += 1
            return
        try:
            # One word may also be an old repo id, such as gpt2.
            old = await self._reader.repo_info(owner)
        except NotCheckedError:
            self.problems.append(problem)
        else:
            self._owners_done += 1
            yield Batch(named=self._admit([HubTarget(old.name)]))

    async def _owner_pages(self, query: Query) -> AsyncIterator[Page]:
        owner = query.owner or ""
        pages = self._reader.pages(query)
        page = await anext(pages)
        if not page.repos and not page.cursor:
            spelling = await self._spelling(query)
            if spelling != owner:
                pages = self._reader.pages(replace(query, owner=spelling))
                page = await anext(pages)
        count = 0
        while True:
            # A server that ignores `author` must not widen the scan.
            own = [repo for repo in page.repos if _same(_owner_of(repo), owner)]
            count += len(own)
            yield Page(own, page.cursor)
            if not page.cursor:
                break
            page = await anext(pages)
        if not (count or query.search or query.tags):
            raise NotCheckedError(Status.ERROR, "the Hub's listing is empty")

    async def _spelling(self, query: Query) -> str:
        """Find how the Hub spells an owner's name.

        The Hub may match `author` by letter case, but its search does not.
        """
        owner = query.owner or ""
        probes = [Query(search=f"{owner}/")]
        if query.search or query.tags:
            probes.insert(0, Query(owner=owner, page_size=1))
        for probe in probes:
            pages = self._reader.pages(probe)
            for _ in range(_SEARCHED_PAGES):
                page = await anext(pages, Page([], None))
                for found in map(_owner_of, page.repos):
                    if _same(found, owner):
                        return found
        raise _NoReposError

    async def _admitted(self, pages: AsyncIterator[Page]) -> AsyncIterator[Page]:
        left = self._scope.settings.top
        async for page in pages:
            repos = self._admit(page.repos, left)
            yield Page(repos, page.cursor)
            if left is not None and (left := left - len(repos)) <= 0:
                return

    def _admit(self, repos: Iterable[Repo], most: int | None = None) -> list[Repo]:
        admitted: list[Repo] = []
        for repo in repos:
            key = (repo.label if isinstance(repo, HubTarget) else repo.name).lower()
            if len(admitted) != most and key not in self._seen and self._scope.admits(repo.name):
                self._seen[key] = None
                admitted.append(repo)
        return admitted


class _NoReposError(Exception):
    pass


def _owner_of(repo: RepoInfo) -> str:
    return repo.name.partition("/")[0]


def _same(one: str, other: str) -> bool:
    return one.lower() == other.lower()
