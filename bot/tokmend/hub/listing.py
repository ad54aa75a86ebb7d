"""Page through the Hub's list of model repos."""

from collections.abc import AsyncIterator
from urllib.parse import parse_qsl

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
_WELCOME = ("private", "downloads", "lastModified", "tags", "baseModels")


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
    followed = {cursor}
    while True:
        if cursor:
            url = URL(f"{transport.url('/api/models')}?{cursor}", encoded=True)
            models, following = await transport.get_json(url, list[Model])
        else:
            models, following = await _first_page(transport, query)
        cursor = following.raw_query_string if following else None
        if following and (not parse_qsl(cursor) or cursor in followed):
            raise NotCheckedError(Status.ERROR, "the Hub's listing leads in a circle")
        followed.add(cursor)
        page = Page([info for model in models if (info := model.info()).name], cursor)
        del models
        yield page
        if not cursor:
            return


async def _first_page(transport: Transport, query: Query) -> tuple[list[Model], URL | None]:
    try:
        return await transport.get_json(_url(transport, query, _NEEDED + _WELCOME), list[Model])
    except HubRefusalError as refused:
        # A server that lacks one of the fields, or the steady order, refuses the whole request.
        if refused.http_status not in (400, 422):
            raise
    plain = replace(query, sort=None) if query.sort == STEADY_ORDER else query
    return await transport.get_json(_url(transport, plain, _NEEDED), list[Model])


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
