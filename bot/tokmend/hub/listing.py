"""Page through the Hub's list of model repos."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from cachetools import FIFOCache
from msgspec import Struct
from msgspec.structs import replace
from yarl import URL

from tokmend.core.findings import Status
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.payloads import Model
from tokmend.hub.refusals import HubRefusalError
from tokmend.hub.transport import Transport

PAGE_SIZE = 1000
# The default order, by trend, shifts between pages and would lose repos.
STEADY_ORDER = "createdAt"
_NEEDED = ("sha", "siblings", "gated", "disabled")
_WELCOME = ("private", "downloads", "lastModified", "tags")
_OPTIONAL = "baseModels"
# Several times what the largest owner has, and the whole Hub: pages and repos.
_MOST_FOR_OWNER, _MOST_FOR_HUB = (1_000, 300_000), (30_000, 30_000_000)
_MOST_IDLE_PAGES = 20


class Query(Struct, frozen=True, kw_only=True):
    # None stands for the whole Hub.
    owner: str | None = None
    search: str | None = None
    tags: tuple[str, ...] = ()
    sort: str | None = STEADY_ORDER
    page_size: int = PAGE_SIZE


class Page(Struct, frozen=True):
    repos: list[RepoInfo]
    # Continues the listing after this page; None on the last.
    cursor: str | None


async def pages(transport: Transport, query: Query, cursor: str | None) -> AsyncIterator[Page]:
    progress = _Progress(*(_MOST_FOR_OWNER if query.owner else _MOST_FOR_HUB), {cursor})
    while True:
        if cursor:
            url = URL(f"{transport.url('/api/models')}?{cursor}", encoded=True)
            models, following = await transport.get_json(url, list[Model], lenient=True)
        else:
            models, following = await _first_page(transport, query)
        cursor = following.raw_query_string if following else None
        if following and not parse_qsl(cursor):
            raise NotCheckedError(Status.ERROR, "the Hub's listing leads in a circle")
        page = Page([info for model in models if (info := model.info()).name], cursor)
        del models
        yield page
        if cursor is None:
            return
        progress.require_more(page)


@dataclass
class _Progress:
    """Ends a listing that would not end by itself."""

    pages_left: int
    repos_left: int
    followed: set[str | None]
    idle_pages: int = 0
    recent: FIFOCache[str, None] = field(default_factory=lambda: FIFOCache(10 * PAGE_SIZE))

    def require_more(self, page: Page) -> None:
        fresh = dict.fromkeys(repo.name for repo in page.repos if repo.name not in self.recent)
        self.recent.update(fresh)
        self.idle_pages = 0 if fresh else self.idle_pages + 1
        self.pages_left -= 1
        self.repos_left -= len(page.repos)
        if page.cursor in self.followed or self.idle_pages >= _MOST_IDLE_PAGES:
            raise NotCheckedError(Status.ERROR, "the Hub's listing leads in a circle")
        if min(self.pages_left, self.repos_left) <= 0:
            reason = f"the Hub's listing does not end, after {len(self.followed):,} pages"
            raise NotCheckedError(Status.ERROR, reason)
        self.followed.add(page.cursor)


async def _first_page(transport: Transport, query: Query) -> tuple[list[Model], URL | None]:
    """Fetch the first page, and ask for less if the server lacks a field or the order."""
    plain = replace(query, sort=None) if query.sort == STEADY_ORDER else query
    forms: list[tuple[Query, tuple[str, ...]]] = [(query, (*_NEEDED, *_WELCOME, _OPTIONAL))]
    forms += [(form, fields) for fields in (_NEEDED + _WELCOME, _NEEDED) for form in (query, plain)]
    *urls, last = dict.fromkeys(_url(transport, *form) for form in forms)
    for url in urls:
        try:
            return await transport.get_json(url, list[Model], lenient=True)
        except HubRefusalError as refused:
            if refused.http_status not in (400, 422):
                raise
    return await transport.get_json(last, list[Model], lenient=True)


def _url(transport: Transport, query: Query, fields: tuple[str, ...]) -> URL:
    parameters = [
        ("author", query.owner),
        ("search", query.search),
        *(("filter", tag) for tag in query.tags),
        ("sort", query.sort),
        ("limit", str(query.page_size)),
        *(("expand", name) for name in fields),
    ]
    return transport.url("/api/models", [(key, value) for key, value in parameters if value])
